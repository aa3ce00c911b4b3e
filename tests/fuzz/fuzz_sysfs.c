/* The files of /sys and /proc for one GPU, the host's meters and the kernel's log. A part is the
 * end of a file's name on one line, then its contents. */
#include "base/folder.h"
#include "base/sysfile.h"
#include "device/backend.h"
#include "device/cpu.h"
#include "device/kernel_log.h"
#include "device/meter.h"
#include "fuzz.h"
#include "guardian/amdgpu_clocks.h"

#include <errno.h>
#include <unistd.h>

#define CARD "sys/class/drm/card0/device/"
#define HWMON CARD "hwmon/hwmon0/"
#define KFD "sys/class/kfd/kfd/"
#define RAPL "sys/class/powercap/intel-rapl:0"

static const char *const FILES[] = {CARD "uevent",
                                    CARD "power/runtime_status",
                                    CARD "product_name",
                                    CARD "unique_id",
                                    CARD "serial_number",
                                    CARD "current_compute_partition",
                                    CARD "gpu_metrics",
                                    CARD "gpu_busy_percent",
                                    CARD "mem_info_vram_used",
                                    CARD "pp_dpm_sclk",
                                    CARD "pcie_bw",
                                    CARD "ras/umc_err_count",
                                    CARD "ras/gpu_vram_bad_pages",
                                    CARD "pcie_replay_count",
                                    "dev/kmsg",
                                    "proc/uptime",
                                    CARD "tile0/gt0/freq0/act_freq",
                                    CARD "tile0/gt0/freq0/throttle/status",
                                    CARD "tile0/physical_vram_size_bytes",
                                    HWMON "power1_input",
                                    HWMON "power1_average",
                                    HWMON "power1_cap",
                                    HWMON "energy1_input",
                                    HWMON "temp1_input",
                                    HWMON "temp1_label",
                                    HWMON "pwm1",
                                    KFD "topology/nodes/1/gpu_id",
                                    KFD "topology/nodes/1/properties",
                                    KFD "topology/nodes/2/gpu_id",
                                    KFD "topology/nodes/2/properties",
                                    KFD "proc/7/vram_5",
                                    KFD "proc/7/queues/0/gpuid",
                                    KFD "proc/7/stats_5/cu_occupancy",
                                    "proc/7/fdinfo/3",
                                    "proc/7/fdinfo/4",
                                    RAPL "/name",
                                    RAPL "/energy_uj",
                                    RAPL "/max_energy_range_uj",
                                    "sys/cray/pm_counters/energy"};

static const char *write_part(Slice part)
{
    const char *end = memchr(part.at, '\n', part.length);
    g_autofree char *name = g_strndup(part.at, end ? end - part.at : 0);
    for (size_t i = 0; end && i < G_N_ELEMENTS(FILES); i++) {
        if (!g_str_has_suffix(FILES[i], name))
            continue;
        g_autofree char *inner = g_path_get_dirname(FILES[i]);
        g_autofree char *folder = g_build_filename(fuzz_folder(), inner, NULL);
        g_assert_true(g_file_test(folder, G_FILE_TEST_EXISTS) || folder_make(folder, NULL));
        return fuzz_file(FILES[i], (Slice){end + 1, slice_end(part) - end - 1});
    }
    return NULL;
}

static void check_text(Slice part)
{
    KnobState state = {0};
    if (amdgpu_clocks_parse_range(part.at, part.length, &state))
        g_assert_true(state.now.low <= state.now.high && isfinite(state.most));
    if (amdgpu_clocks_parse_levels(part.at, part.length, &state))
        g_assert_true(state.least < state.most && isfinite(state.most));
    g_autofree char *text = g_strndup(part.at, part.length);
    CpuTimes times = cpu_parse_times(text);
    g_assert_false(times.busy > times.total);
}

static void check_gpu(const Backend *backend, void *state, bool identifies)
{
    GpuInfo info = {.pci_address = {identifies ? '\0' : '0'}};
    Reading reading;
    _Atomic double alive_s;
    reading_init(&reading);
    reading.alive_s = &alive_s;
    /* Rates need two readings. */
    for (int pass = 0; pass < 2; pass++) {
        reading_reset(&reading);
        backend->read(state, 0, METRICS_ALL, &info, &reading);
    }
    if (backend->read_slow)
        backend->read_slow(state, 0, backend->slow, reading.value);
    for (Metric metric = 0; metric < METRIC_COUNT; metric++)
        g_assert_false(isinf(reading.value[metric]));
    for (guint i = 0; i < reading.processes->len; i++) {
        const GpuProcess *process = &g_array_index(reading.processes, GpuProcess, i);
        g_assert_false(isinf(process->mem_mib) || process->mem_mib < 0 || process->util_pct > 100);
    }
    reading_clear(&reading);
}

static void check_backend(const Backend *backend, bool identifies)
{
    Driver driver = {0};
    backend->open(&driver, fuzz_folder());
    g_assert_true(driver.gpu_count > 0 || (driver.problem && driver.fix));
    if (driver.gpu_count > 0)
        check_gpu(backend, driver.state, identifies);
    backend->close(driver.state);
    g_free(driver.version);
    g_free(driver.problem);
    g_free(driver.fix);
}

static int open_meter(const char *path, G_GNUC_UNUSED void *data)
{
    return sysfile_open("%s", path);
}

static void check_kernel_log(void)
{
    g_auto(KernelLog) log = {fuzz_folder(), sysfile_open("%s/dev/kmsg", fuzz_folder()), ENOENT};
    g_autoptr(GError) error = NULL;
    g_autoptr(GArray) xids = kernel_log_read_xids(&log, &error);
    fuzz_outcome(xids != NULL, &error);
    for (guint i = 0; xids && i < xids->len; i++) {
        const LoggedXid *logged = &g_array_index(xids, LoggedXid, i);
        g_assert_false(logged->age_s < 0 || isinf(logged->age_s));
        g_assert_cmpuint(strspn(logged->address, "0123456789abcdef:."), ==,
                         strlen(logged->address));
    }
}

void fuzz_one(Slice input)
{
    g_autoptr(GPtrArray) written = g_ptr_array_new();
    bool is_named = false;
    while (input.length > 0) {
        Slice part = fuzz_part(&input);
        const char *path = write_part(part);
        if (path)
            g_ptr_array_add(written, (char *)path);
        else
            check_text(part);
        is_named |= slice_starts_with(part, "product_name\nA");
    }
    /* A card without a name is looked up in pci.ids, which is slow and is not the input. */
    check_backend(&AMDGPU_BACKEND, is_named);
    check_backend(&INTEL_BACKEND, false);
    check_kernel_log();
    g_autoptr(Meters) meters = meters_open(fuzz_folder(), open_meter, NULL);
    meters_read(meters);
    for (guint i = 0; i < meters->all->len; i++)
        g_assert_false(((const Meter *)meters->all->pdata[i])->energy_j < 0);
    for (guint i = 0; i < written->len; i++)
        unlink(written->pdata[i]);
}
