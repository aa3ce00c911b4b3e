#include "commands/doctor/record_files.h"

#include "base/sysfile.h"
#include "device/drm_card.h"
#include "device/pci.h"

#include <errno.h>
#include <string.h>

/* Old AMD cards take up to five seconds over their power. */
static const double FILE_TIMEOUT_S = 6;

static const char *const CARD_FILES[] = {
    "device/uevent",
    "device/revision",
    "device/product_name",
    "device/power/runtime_status",
    "device/*_busy_percent",
    "device/mem_info_*_used",
    "device/mem_info_*_total",
    "device/gpu_metrics",
    "device/pp_dpm_[sm]clk",
    "device/pp_od_clk_voltage",
    "device/power_dpm_force_performance_level",
    "device/current_*_partition",
    "device/pcie_replay_count",
    "device/ras/*_err_count",
    "device/hwmon/hwmon*/name",
    "device/hwmon/hwmon*/*_label",
    "device/hwmon/hwmon*/*_input",
    "device/hwmon/hwmon*/power?_average",
    "device/hwmon/hwmon*/power?_cap*",
    "device/hwmon/hwmon*/power?_max",
    "device/hwmon/hwmon*/pwm1",
    "gt_*_freq_mhz",
    "lmem_*_bytes",
    "gt/gt?/throttle_reason_*",
    "device/tile?/physical_vram_size_bytes",
    "device/tile?/gt?/freq0/*_freq",
    "device/tile?/gt?/freq0/throttle/*",
    NULL,
};

static const char *const METER_FILES[] = {
    "class/powercap/intel-rapl*:*/name",
    "class/powercap/intel-rapl*:*/energy_uj",
    "class/powercap/intel-rapl*:*/max_energy_range_uj",
    "cray/pm_counters/*energy",
    "cray/pm_counters/*power",
    "cray/pm_counters/raw_scan_hz",
    "class/hwmon/hwmon*/device/power1_average",
    "class/hwmon/hwmon*/device/power1_average_interval",
    "class/hwmon/hwmon*/device/power1_accuracy",
    "class/hwmon/hwmon*/device/power1_oem_info",
    NULL,
};

static json_t *as_hexadecimal(const char *bytes, size_t length)
{
    g_autoptr(GString) digits = g_string_new(NULL);
    for (size_t i = 0; i < length; i++)
        g_string_append_printf(digits, "%02x", (unsigned char)bytes[i]);
    return json_string(digits->str);
}

/* Some of AMD's files have runs of NUL between their sections. */
static json_t *as_text(char *bytes, size_t length)
{
    size_t kept = 0;
    for (size_t i = 0; i < length; i++)
        if (bytes[i])
            bytes[kept++] = bytes[i];
    bytes[kept] = '\0';
    return *g_strchomp(bytes) ? json_text(bytes) : json_string("");
}

static Answer ask_file(const Call *call)
{
    char bytes[4097];
    int fd = sysfile_open("%s/%s", (const char *)call->detail, call->name);
    ssize_t length = fd < 0 ? -1 : sysfile_read(fd, bytes, sizeof bytes);
    sysfile_close(&fd);
    if (length < 0)
        return (Answer){errno, g_strerror(errno), NULL};
    if (g_str_has_suffix(call->name, "gpu_metrics"))
        return (Answer){.value = as_hexadecimal(bytes, (size_t)length)};
    return (Answer){.value = as_text(bytes, (size_t)length)};
}

/* Adds the files below `root`/`found` that match the rest of a pattern, which is split at "/". */
static void add_matches(GPtrArray *calls, const char *root, const char *found, char **rest)
{
    if (!*rest) {
        survey_add(calls, (Call){g_strdup(found), ask_file, .detail = g_intern_string(root),
                                 .timeout_s = FILE_TIMEOUT_S});
        return;
    }
    g_autofree char *folder = g_build_filename(root, found, NULL);
    g_autoptr(GPtrArray) names = sysfile_list(folder, *rest);
    for (guint i = 0; i < names->len; i++) {
        g_autofree char *path = g_build_filename(found, names->pdata[i], NULL);
        if (g_utf8_validate(path, -1, NULL))
            add_matches(calls, root, path, rest + 1);
    }
}

static GPtrArray *find_files(const char *root, const char *const *patterns)
{
    GPtrArray *calls = survey_new();
    for (; *patterns; patterns++) {
        g_auto(GStrv) parts = g_strsplit(*patterns, "/", -1);
        add_matches(calls, root, "", parts);
    }
    return calls;
}

GPtrArray *record_card_files(const Gpu *gpu, const char *sysroot)
{
    unsigned vendor = gpu->backend == &AMDGPU_BACKEND ? PCI_VENDOR_AMD : PCI_VENDOR_INTEL;
    g_autoptr(GPtrArray) cards = drm_card_list(sysroot, vendor);
    const DrmCard *card = drm_card_find(cards, gpu->info.pci_address);
    if (!card)
        return survey_new();
    g_autofree char *folder = g_path_get_dirname(card->path);
    return find_files(folder, CARD_FILES);
}

GPtrArray *record_meter_files(const char *sysroot)
{
    g_autofree char *folder = g_strconcat(sysroot, "/sys", NULL);
    return find_files(folder, METER_FILES);
}
