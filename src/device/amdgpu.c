/* The AMD back end: each card's files in sysfs, then which cards there are. */
#include "base/clock.h"
#include "base/sysfile.h"
#include "device/backend.h"
#include "device/drm_card.h"
#include "device/drm_clients.h"
#include "device/pci.h"
#include "device/reading.h"
#include "device/throttle.h"

#include <errno.h>
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* The binary file gpu_metrics, whose layout changes with each revision. */

/* What the chip does not fill in, and all of a layout that is not known, is NAN. */
typedef struct {
    double energy_j; /* in the documented unit, which some chips do not keep: check it */
    double throttle; /* a mask of Throttle */
} AmdgpuMetrics;

/* Offsets in bytes; 0 where the layout lacks the field. A size of 0 is not checked. */
typedef struct {
    uint8_t format, revision;
    uint16_t size, energy, energy_width, throttle, hotspot;
} Layout;

/* Only throttle flags that mean the same on every chip are listed. */
static const Layout LAYOUTS[] = {
    {1, 0, 80, 36, 4, 0, 0},    {1, 1, 96, 24, 8, 0, 0},   {1, 2, 104, 24, 8, 0, 0},
    {1, 3, 120, 24, 8, 112, 6}, {1, 4, 288, 24, 8, 0, 0},  {1, 5, 360, 88, 8, 0, 0},
    {1, 6, 0, 16, 8, 0, 0},     {2, 2, 128, 0, 0, 120, 0}, {2, 3, 0, 0, 0, 120, 0},
    {2, 4, 0, 0, 0, 120, 0},
};

static const uint64_t POWER_FLAGS = 0xffff, CURRENT_FLAGS = 0xffffULL << 16,
                      HEAT_FLAGS = 0xffffffULL << 32, HOTSPOT_FLAG = 1ULL << 36;
enum { HOT_C = 90 };

/* False for a field that is missing, or all ones, which means that the chip leaves it unfilled. */
static bool field(const uint8_t *bytes, size_t size, size_t offset, size_t width, uint64_t *value)
{
    if (offset == 0 || width == 0 || offset + width > size)
        return false;
    *value = 0;
    for (size_t i = width; i-- > 0;)
        *value = *value << 8 | bytes[offset + i];
    return *value != UINT64_MAX >> (64 - 8 * width);
}

static double throttle_of(const uint8_t *bytes, size_t size, const Layout *layout)
{
    uint64_t flags, hotspot_c;
    if (!field(bytes, size, layout->throttle, 8, &flags))
        return NAN;
    /* Navi 3 and 4 raise the hotspot flag nearly always, even when cold. */
    if (field(bytes, size, layout->hotspot, 2, &hotspot_c) && hotspot_c < HOT_C)
        flags &= ~HOTSPOT_FLAG;
    return (flags & POWER_FLAGS ? THROTTLE_POWER_CAP : 0) |
           (flags & CURRENT_FLAGS ? THROTTLE_CURRENT : 0) |
           (flags & HEAT_FLAGS ? THROTTLE_THERMAL : 0);
}

static AmdgpuMetrics amdgpu_metrics_parse(const uint8_t *bytes, size_t length)
{
    AmdgpuMetrics metrics = {NAN, NAN};
    if (length < 4)
        return metrics;
    size_t size = bytes[0] | (size_t)bytes[1] << 8;
    for (size_t i = 0; i < G_N_ELEMENTS(LAYOUTS) && size <= length; i++) {
        const Layout *layout = &LAYOUTS[i];
        if (bytes[2] != layout->format || bytes[3] != layout->revision ||
            (layout->size && layout->size != size))
            continue;
        uint64_t count;
        if (field(bytes, size, layout->energy, layout->energy_width, &count) && count > 0)
            metrics.energy_j = (double)count / 65536;
        metrics.throttle = throttle_of(bytes, size, layout);
    }
    return metrics;
}

/* One AMD GPU's files in sysfs. */

typedef enum {
    CARD_RUNTIME_STATUS,
    CARD_VRAM_USED,
    CARD_VRAM_TOTAL,
    CARD_GTT_USED,
    CARD_GTT_TOTAL,
    CARD_BUSY,
    CARD_MEM_BUSY,
    CARD_METRICS,
    CARD_SCLK_LEVELS,
    CARD_MCLK_LEVELS,
    CARD_POWER_INPUT,
    CARD_POWER_AVERAGE,
    CARD_POWER_CAP,
    CARD_SCLK,
    CARD_MCLK,
    CARD_FAN_RPM,
    CARD_FAN_PWM,
    CARD_VIDEO_BUSY,
    CARD_TEMP,
    CARD_MEM_TEMP,
    CARD_FILE_COUNT
} CardFile;

typedef struct {
    const DrmCard *drm;
    int fds[CARD_FILE_COUNT]; /* -1 for a file that it lacks */
    const Reading *reading;   /* the one under way */
    bool refused, vanished;   /* of the reading under way: what its errors showed */
} AmdgpuCard;

static const struct {
    const char *name;
    bool in_hwmon;
} FILES[CARD_TEMP] = {
    [CARD_RUNTIME_STATUS] = {"power/runtime_status", false},
    [CARD_VRAM_USED] = {"mem_info_vram_used", false},
    [CARD_VRAM_TOTAL] = {"mem_info_vram_total", false},
    [CARD_GTT_USED] = {"mem_info_gtt_used", false},
    [CARD_GTT_TOTAL] = {"mem_info_gtt_total", false},
    [CARD_BUSY] = {"gpu_busy_percent", false},
    [CARD_MEM_BUSY] = {"mem_busy_percent", false},
    [CARD_METRICS] = {"gpu_metrics", false},
    [CARD_SCLK_LEVELS] = {"pp_dpm_sclk", false},
    [CARD_MCLK_LEVELS] = {"pp_dpm_mclk", false},
    [CARD_POWER_INPUT] = {"power1_input", true},
    [CARD_POWER_AVERAGE] = {"power1_average", true},
    [CARD_POWER_CAP] = {"power1_cap", true},
    [CARD_SCLK] = {"freq1_input", true},
    [CARD_MCLK] = {"freq2_input", true},
    [CARD_FAN_RPM] = {"fan1_input", true},
    [CARD_FAN_PWM] = {"pwm1", true},
    [CARD_VIDEO_BUSY] = {"vcn_busy_percent", false},
};

/* Opens the files, without reading a sensor. */
static void amdgpu_card_open(AmdgpuCard *card)
{
    g_autofree char *hwmon = drm_card_hwmon(card->drm->path, "amdgpu");
    for (CardFile file = 0; file < CARD_TEMP; file++)
        card->fds[file] =
            sysfile_open("%s/%s", FILES[file].in_hwmon ? hwmon : card->drm->path, FILES[file].name);
    int edge = drm_card_open_sensor(hwmon, "temp", "edge");
    card->fds[CARD_TEMP] = edge >= 0 ? edge : drm_card_open_sensor(hwmon, "temp", NULL);
    card->fds[CARD_MEM_TEMP] = drm_card_open_sensor(hwmon, "temp", "mem");
}

static void amdgpu_card_close(AmdgpuCard *card)
{
    for (CardFile file = 0; file < CARD_FILE_COUNT; file++)
        sysfile_close(&card->fds[file]);
}

/* libdrm's list, whose lines are "67DF,\tE7,\tRadeon RX 580 Series". Revisions differ in name. */
static char *marketing_name(const AmdgpuCard *card)
{
    g_autofree char *revision = sysfile_text("%s/revision", card->drm->path);
    g_autofree char *ids = NULL;
    if (!revision || !g_file_get_contents("/usr/share/libdrm/amdgpu.ids", &ids, NULL, NULL))
        return NULL;
    g_autofree char *key =
        g_strdup_printf("\n%04X,\t%02lX,\t", card->drm->device_id, strtoul(revision, NULL, 16));
    const char *line = strstr(ids, key);
    return line ? g_strndup(line + strlen(key), strcspn(line + strlen(key), "\r\n")) : NULL;
}

static void amdgpu_card_identify(const AmdgpuCard *card, GpuInfo *info)
{
    g_strlcpy(info->pci_address, card->drm->pci_address, sizeof info->pci_address);
    g_autofree char *serial = sysfile_text("%s/unique_id", card->drm->path);
    if (serial && serial[strspn(serial, "0")])
        g_snprintf(info->uuid, sizeof info->uuid, "GPU-%s", serial);

    g_autofree char *name =
        sysfile_text("%s/product_name", card->drm->path) ?: marketing_name(card);
    if (!name)
        name = pci_device_name(PCI_VENDOR_AMD, card->drm->device_id)
                   ?: g_strdup_printf("GPU 1002:%04x", card->drm->device_id);
    g_snprintf(info->name, sizeof info->name, "%s%s", strstr(name, "AMD") ? "" : "AMD ", name);

    /* The firmware's averaging is not documented; a second covers what it is seen to take. */
    bool instant = card->fds[CARD_POWER_INPUT] >= 0;
    info->power_lag = (SensorLag){.window_s = instant ? 0.1 : 1, .refresh_s = 0.1};
    /* How much of the time the instant sensor sees is not documented either. */
    info->power_unseen = instant ? 0.5 : 0;
}

static void note_failure(AmdgpuCard *card)
{
    card->refused |= errno == EBUSY || errno == EPERM;
    card->vanished |= errno == ENODEV;
}

static double read_number(AmdgpuCard *card, CardFile file)
{
    double value = sysfile_number(card->fds[file]);
    reading_beat(card->reading);
    if (!known(value))
        note_failure(card);
    return value;
}

static double either(double first, AmdgpuCard *card, CardFile second)
{
    return known(first) ? first : read_number(card, second);
}

/* The sensor; without one, the starred line among the levels, as in "2: 900Mhz *". */
static double read_clock(AmdgpuCard *card, CardFile sensor, CardFile levels)
{
    double mhz = read_number(card, sensor) / 1e6;
    char text[1024];
    if (known(mhz) || sysfile_read(card->fds[levels], text, sizeof text) <= 0)
        return mhz;
    char *star = strchr(text, '*');
    if (!star || strchr(star + 1, '*'))
        return NAN;
    const char *colon = memrchr(text, ':', star - text);
    return colon ? sysfile_parse_number(colon + 1, NULL) : NAN;
}

static void read_metrics_file(AmdgpuCard *card, GpuInfo *info, double *value)
{
    char bytes[4097];
    ssize_t length = sysfile_read(card->fds[CARD_METRICS], bytes, sizeof bytes);
    if (length < 0)
        note_failure(card);
    if (length < 4)
        return;
    /* The first format is that of discrete cards; the later ones are of APUs. */
    info->includes_cpu = bytes[2] == 2 || bytes[2] == 3;
    AmdgpuMetrics metrics = amdgpu_metrics_parse((const uint8_t *)bytes, length);
    value[METRIC_ENERGY] = metrics.energy_j;
    value[METRIC_THROTTLE] = metrics.throttle;
}

static void read_sensors(AmdgpuCard *card, MetricSet wanted, GpuInfo *info, double *value)
{
    if (metric_in(wanted, METRIC_POWER))
        value[METRIC_POWER] =
            either(read_number(card, CARD_POWER_INPUT), card, CARD_POWER_AVERAGE) / 1e6;
    if (metric_in(wanted, METRIC_ENERGY) || metric_in(wanted, METRIC_THROTTLE))
        read_metrics_file(card, info, value);
    if (metric_in(wanted, METRIC_GPU_UTIL))
        value[METRIC_GPU_UTIL] = read_number(card, CARD_BUSY);
    if (metric_in(wanted, METRIC_MEM_UTIL))
        value[METRIC_MEM_UTIL] = read_number(card, CARD_MEM_BUSY);
    if (metric_in(wanted, METRIC_TEMP))
        value[METRIC_TEMP] = read_number(card, CARD_TEMP) / 1000;
    if (metric_in(wanted, METRIC_POWER_CAP)) {
        double cap_w = read_number(card, CARD_POWER_CAP) / 1e6;
        value[METRIC_POWER_CAP] = cap_w > 0 ? cap_w : NAN; /* an MI250's second die shows 0 */
    }
    if (metric_in(wanted, METRIC_CLOCK))
        value[METRIC_CLOCK] = read_clock(card, CARD_SCLK, CARD_SCLK_LEVELS);
    if (metric_in(wanted, METRIC_MEM_CLOCK))
        value[METRIC_MEM_CLOCK] = read_clock(card, CARD_MCLK, CARD_MCLK_LEVELS);
    if (metric_in(wanted, METRIC_FAN))
        value[METRIC_FAN] = round(read_number(card, CARD_FAN_PWM) * 100 / 255);
    if (metric_in(wanted, METRIC_FAN_RPM))
        value[METRIC_FAN_RPM] = read_number(card, CARD_FAN_RPM);
    if (metric_in(wanted, METRIC_MEM_TEMP)) {
        double celsius = read_number(card, CARD_MEM_TEMP) / 1000;
        value[METRIC_MEM_TEMP] = celsius > 0 ? celsius : NAN; /* 0 stands for no sensor */
    }
    if (metric_in(wanted, METRIC_VIDEO_UTIL))
        value[METRIC_VIDEO_UTIL] = read_number(card, CARD_VIDEO_BUSY);
}

/* The kernel keeps these figures itself, so they can be read while the card sleeps. */
static void read_memory(AmdgpuCard *card, MetricSet wanted, double *value)
{
    static const struct {
        Metric metric;
        CardFile file;
    } SIZES[] = {
        {METRIC_MEM_USED, CARD_VRAM_USED},
        {METRIC_MEM_TOTAL, CARD_VRAM_TOTAL},
        {METRIC_GTT_USED, CARD_GTT_USED},
        {METRIC_GTT_TOTAL, CARD_GTT_TOTAL},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(SIZES); i++)
        if (metric_in(wanted, SIZES[i].metric))
            value[SIZES[i].metric] = reading_mib(read_number(card, SIZES[i].file));
}

static bool has_any_value(const Reading *reading)
{
    for (Metric metric = 0; metric < METRIC_COUNT; metric++)
        if (known(reading->value[metric]))
            return true;
    return false;
}

/* Reads all but the processes. */
static void amdgpu_card_read(AmdgpuCard *card, MetricSet wanted, GpuInfo *info, Reading *reading)
{
    if (card->vanished && drm_card_is_present(card->drm)) {
        amdgpu_card_close(card);
        amdgpu_card_open(card);
    }
    card->reading = reading;
    card->refused = false;
    card->vanished = !drm_card_is_present(card->drm);
    /* Older kernels wake a sleeping card to read a sensor; newer ones refuse. */
    bool asleep = pci_is_asleep(card->fds[CARD_RUNTIME_STATUS]);
    if (!asleep)
        read_sensors(card, wanted, info, reading->value);
    if (asleep || (card->refused && !has_any_value(reading)))
        reading->state = GPU_ASLEEP;
    read_memory(card, wanted, reading->value);
    if (card->vanished)
        drm_card_set_vanished(reading);
}

/* ROCm's view of an AMD GPU, through the kernel's compute driver. */

typedef struct {
    unsigned gpu_id; /* 0 if the compute driver does not know the GPU */
    int ordinal;     /* its number in ROCR_VISIBLE_DEVICES */
    double units;    /* its compute units; 0 if that is not known */
} KfdGpu;

/* ROCm's runtime takes a few pages on every GPU that it can see, used or not. */
static const double RUNTIME_ALONE_BYTES = 4 * BYTES_PER_MIB;

static unsigned long property(const char *properties, const char *line_start)
{
    const char *line = strstr(properties, line_start);
    return line ? strtoul(line + strlen(line_start), NULL, 10) : 0;
}

static KfdGpu amdgpu_kfd_find(const char *sysroot, const char *pci_address)
{
    g_autofree char *folder = g_strconcat(sysroot, "/sys/class/kfd/kfd/topology/nodes", NULL);
    g_autoptr(GPtrArray) nodes = sysfile_list(folder, "[0-9]*");
    int ordinal = 0;
    for (guint i = 0; i < nodes->len; i++) {
        const char *node = nodes->pdata[i];
        g_autofree char *id = sysfile_text("%s/%s/gpu_id", folder, node);
        g_autofree char *text = sysfile_text("%s/%s/properties", folder, node);
        unsigned gpu_id = id ? strtoul(id, NULL, 10) : 0;
        if (gpu_id == 0 || !text)
            continue;
        g_autofree char *properties = g_strconcat("\n", text, NULL);
        unsigned long location = property(properties, "\nlocation_id ");
        g_autofree char *address =
            g_strdup_printf("%04lx:%02lx:%02lx.%lx", property(properties, "\ndomain "),
                            location >> 8, location >> 3 & 0x1f, location & 7);
        double simds = (double)property(properties, "\nsimd_count ");
        double per_unit = (double)property(properties, "\nsimd_per_cu ");
        if (g_ascii_strcasecmp(address, pci_address) == 0)
            return (KfdGpu){gpu_id, ordinal, per_unit > 0 ? simds / per_unit : 0};
        ordinal++;
    }
    return (KfdGpu){0};
}

static bool has_queue(const char *process, KfdGpu gpu)
{
    g_autofree char *folder = g_build_filename(process, "queues", NULL);
    g_autoptr(GPtrArray) queues = sysfile_list(folder, "[0-9]*");
    for (guint i = 0; i < queues->len; i++) {
        g_autofree char *id = sysfile_text("%s/%s/gpuid", folder, (char *)queues->pdata[i]);
        if (id && strtoul(id, NULL, 10) == gpu.gpu_id)
            return true;
    }
    return false;
}

/* ROCm's work is not in fdinfo, so that file's zero says nothing of such a process. */
static double read_util(const char *process, KfdGpu gpu, double by_fdinfo)
{
    g_autofree char *text = sysfile_text("%s/stats_%u/cu_occupancy", process, gpu.gpu_id);
    double pct = text && gpu.units > 0 ? ceil(100 * units_parse_number(text) / gpu.units) : NAN;
    return fmax(pct > 100 ? 100 : pct, by_fdinfo > 0 ? by_fdinfo : NAN);
}

/* Adds the processes that compute on the GPU. Memory that fdinfo also gave is not added twice.
 * `with_util` gives them the share of the compute units that they occupy at this moment. */
static void amdgpu_kfd_read(const char *sysroot, KfdGpu gpu, bool with_util, Reading *reading)
{
    if (gpu.gpu_id == 0)
        return;
    g_autofree char *folder = g_strconcat(sysroot, "/sys/class/kfd/kfd/proc", NULL);
    g_autoptr(GPtrArray) pids = sysfile_list(folder, "[1-9]*");
    for (guint i = 0; i < pids->len; i++) {
        g_autofree char *path = g_build_filename(folder, pids->pdata[i], NULL);
        g_autofree char *text = sysfile_text("%s/vram_%u", path, gpu.gpu_id);
        double bytes = text ? sysfile_parse_number(text, NULL) : NAN;
        bool computes = bytes > RUNTIME_ALONE_BYTES || has_queue(path, gpu);
        bytes = bytes < 0 ? NAN : bytes;
        if (!computes && !(bytes > 0))
            continue;
        GpuProcess *process = reading_process(reading, (pid_t)strtol(pids->pdata[i], NULL, 10));
        process->computes |= computes;
        process->mem_mib = fmax(process->mem_mib, reading_mib(bytes));
        if (with_util && computes)
            process->util_pct = read_util(path, gpu, process->util_pct);
    }
}

/* The files of an AMD GPU that block: pcie_bw counts for a second, and ras/ polls the chip. */

#define AMDGPU_SLOW_METRICS                                                  \
    (METRIC_BIT(METRIC_ECC_CORRECTED) | METRIC_BIT(METRIC_ECC_UNCORRECTED) | \
     METRIC_BIT(METRIC_PCIE_TX_BOUND) | METRIC_BIT(METRIC_PCIE_RX_BOUND))

/* From lines such as "ue: 0". */
static void add_count(double *sum, const char *text, const char *key)
{
    const char *line = text ? strstr(text, key) : NULL;
    if (line)
        *sum = fmax(*sum, 0) + sysfile_parse_number(line + strlen(key), NULL);
}

/* Each block of the chip has its own counts. */
static void read_errors(const DrmCard *card, double *value)
{
    g_autofree char *folder = g_build_filename(card->path, "ras", NULL);
    g_autoptr(GPtrArray) names = sysfile_list(folder, "*_err_count");
    for (guint i = 0; i < names->len; i++) {
        g_autofree char *text = sysfile_text("%s/%s", folder, (char *)names->pdata[i]);
        add_count(&value[METRIC_ECC_CORRECTED], text, "ce:");
        add_count(&value[METRIC_ECC_UNCORRECTED], text, "ue:");
    }
}

/* Packets received, packets sent, and the most bytes that one can hold. */
static void read_pcie(const DrmCard *card, double *value)
{
    g_autofree char *text = sysfile_text("%s/pcie_bw", card->path);
    g_auto(GStrv) words = g_strsplit(text ?: "", " ", -1);
    if (g_strv_length(words) != 3)
        return;
    double packet_mib = sysfile_parse_number(words[2], NULL) / BYTES_PER_MIB;
    value[METRIC_PCIE_RX_BOUND] = sysfile_parse_number(words[0], NULL) * packet_mib;
    value[METRIC_PCIE_TX_BOUND] = sysfile_parse_number(words[1], NULL) * packet_mib;
}

/* It keeps no file open, and so may run beside a reading. A sleeping card is left asleep. */
static void amdgpu_slow_read(const DrmCard *card, MetricSet wanted, double *value)
{
    int status = sysfile_open("%s/power/runtime_status", card->path);
    bool asleep = pci_is_asleep(status);
    sysfile_close(&status);
    if (asleep)
        return;
    if (metric_in(wanted, METRIC_ECC_CORRECTED) || metric_in(wanted, METRIC_ECC_UNCORRECTED))
        read_errors(card, value);
    if (metric_in(wanted, METRIC_PCIE_TX_BOUND) || metric_in(wanted, METRIC_PCIE_RX_BOUND))
        read_pcie(card, value);
}

typedef struct {
    AmdgpuCard card;
    KfdGpu kfd;
    DrmLoad *load;
} Slot;

typedef struct {
    char *sysroot;
    GPtrArray *cards;
    GArray *slots;
    DrmClients *clients;
} Amdgpu;

static void explain_other_driver(Driver *driver, const char *address, const char *bound)
{
    if (driver->problem)
        return;
    driver->problem =
        *bound ? g_strdup_printf("the AMD GPU at %s uses the driver %s, not amdgpu", address, bound)
               : g_strdup_printf("the AMD GPU at %s has no driver", address);
    driver->fix = g_strdup(g_str_equal(bound, "radeon")
                               ? "Cards from 2012 on can use amdgpu: boot with radeon.si_support=0 "
                                 "amdgpu.si_support=1, or the same with cik_support."
                               : "Load the driver with 'sudo modprobe amdgpu'.");
}

static void consider(Amdgpu *amd, Driver *driver, const DrmCard *card)
{
    if (!g_str_equal(card->driver, "amdgpu")) {
        explain_other_driver(driver, card->pci_address, card->driver);
        return;
    }
    Slot slot = {{.drm = card}, amdgpu_kfd_find(amd->sysroot, card->pci_address), drm_load_new()};
    amdgpu_card_open(&slot.card);
    g_array_append_val(amd->slots, slot);
}

static void explain_no_card(Driver *driver, const char *sysroot)
{
    g_autoptr(GArray) cards = pci_list_gpus(sysroot, PCI_VENDOR_AMD);
    for (guint i = 0; i < cards->len; i++) {
        const PciGpu *card = &g_array_index(cards, PciGpu, i);
        if (!g_str_equal(card->driver, "amdgpu"))
            explain_other_driver(driver, card->address, card->driver);
    }
    if (driver->problem)
        return;
    driver->absent = cards->len == 0;
    driver->problem = g_strdup_printf("no AMD GPU is listed in %s/sys/class/drm", sysroot);
    driver->fix = g_strdup("If this machine has one, load the amdgpu driver.");
}

static void amdgpu_open(Driver *driver, const char *sysroot)
{
    Amdgpu *amd = g_new(Amdgpu, 1);
    *amd = (Amdgpu){g_strdup(sysroot), drm_card_list(sysroot, PCI_VENDOR_AMD),
                    g_array_new(FALSE, FALSE, sizeof(Slot)), drm_clients_new(sysroot)};
    for (guint i = 0; i < amd->cards->len; i++)
        consider(amd, driver, amd->cards->pdata[i]);

    driver->state = amd;
    driver->gpu_count = amd->slots->len;
    if (driver->gpu_count == 0)
        explain_no_card(driver, sysroot);
    else
        driver->version =
            drm_card_driver_version(g_array_index(amd->slots, Slot, 0).card.drm, sysroot);
}

static void amdgpu_read(void *state, unsigned index, MetricSet wanted, GpuInfo *info,
                        Reading *reading)
{
    Amdgpu *amd = state;
    Slot *slot = &g_array_index(amd->slots, Slot, index);
    if (!*info->pci_address) {
        amdgpu_card_identify(&slot->card, info);
        /* ROCm does not number a card that its driver does not know, so such cards go last. */
        info->vendor_index = slot->kfd.gpu_id ? slot->kfd.ordinal : (int)(amd->slots->len + index);
    }
    amdgpu_card_read(&slot->card, wanted, info, reading);
    if (reading->state == GPU_LOST || !metric_in(wanted, METRIC_PROCESSES))
        return;
    g_autoptr(GArray) clients = drm_clients_read(amd->clients, slot->card.drm);
    bool with_util = metric_in(wanted, METRIC_BUSY_PROCESSES);
    if (with_util)
        drm_load_update(slot->load, clients, clock_now_s());
    drm_clients_list(clients, with_util ? slot->load : NULL, false, reading);
    amdgpu_kfd_read(amd->sysroot, slot->kfd, with_util && reading->state == GPU_OK, reading);
    reading->value[METRIC_PROCESSES] = reading->processes->len;
}

static void amdgpu_read_slow(void *state, unsigned index, MetricSet wanted, double *value)
{
    amdgpu_slow_read(g_array_index(((Amdgpu *)state)->slots, Slot, index).card.drm, wanted, value);
}

static void amdgpu_close(void *state)
{
    Amdgpu *amd = state;
    for (guint i = 0; i < amd->slots->len; i++) {
        Slot *slot = &g_array_index(amd->slots, Slot, i);
        amdgpu_card_close(&slot->card);
        drm_load_free(slot->load);
    }
    g_array_unref(amd->slots);
    g_ptr_array_unref(amd->cards);
    drm_clients_free(amd->clients);
    g_free(amd->sysroot);
    g_free(amd);
}

const Backend AMDGPU_BACKEND = {"AMD", amdgpu_open,         amdgpu_read,      amdgpu_close,
                                true,  AMDGPU_SLOW_METRICS, amdgpu_read_slow, false};
