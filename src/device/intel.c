/* The Intel back end: each GPU's files in sysfs, and what only its processes can tell of it. */
#include "base/clock.h"
#include "base/sysfile.h"
#include "device/backend.h"
#include "device/drm_card.h"
#include "device/drm_clients.h"
#include "device/pci.h"
#include "device/rate.h"
#include "device/throttle.h"

#include <errno.h>
#include <string.h>

/* One Intel GPU's files in sysfs, under i915 or xe. */

enum { INTEL_REASON_COUNT = 12 };

typedef enum {
    INTEL_RUNTIME_STATUS,
    INTEL_CLOCK,
    INTEL_TOP_CLOCK,
    INTEL_THROTTLED,
    INTEL_MEM_TOTAL,
    INTEL_MEM_FREE,
    INTEL_FAN_RPM,
    INTEL_ENERGY,
    INTEL_PACKAGE_ENERGY,
    INTEL_TEMP,
    INTEL_MEM_TEMP,
    INTEL_FIRST_CAP,
    INTEL_FIRST_REASON = INTEL_FIRST_CAP + 4,
    INTEL_FILE_COUNT = INTEL_FIRST_REASON + INTEL_REASON_COUNT
} IntelFile;

typedef struct {
    const DrmCard *drm;
    int fds[INTEL_FILE_COUNT]; /* -1 for a file that it lacks */
    bool vanished;
    IntelFile counter; /* the one in use, or INTEL_FILE_COUNT until one has counted */
    Rate power;
} IntelCard;

static const double LEAST_SPAN_S = 0.04;

/* i915 keeps these in the folder cardN, and xe in the device's. */
static const struct {
    const char *i915, *xe;
} FILES[INTEL_FAN_RPM] = {
    [INTEL_CLOCK] = {"gt_act_freq_mhz", "tile0/gt0/freq0/act_freq"},
    [INTEL_TOP_CLOCK] = {"gt_RP0_freq_mhz", "tile0/gt0/freq0/rp0_freq"},
    [INTEL_THROTTLED] = {"gt/gt0/throttle_reason_status", "tile0/gt0/freq0/throttle/status"},
    [INTEL_MEM_TOTAL] = {"lmem_total_bytes", "tile0/physical_vram_size_bytes"},
    [INTEL_MEM_FREE] = {"lmem_avail_bytes", NULL},
};

/* The sustained limit of the card, then of its package, then the burst limits. */
static const char *const CAPS[INTEL_FIRST_REASON - INTEL_FIRST_CAP] = {"power1_max", "power2_max",
                                                                       "power1_cap", "power2_cap"};

static const struct {
    const char *name;
    Throttle reason;
} REASONS[INTEL_REASON_COUNT] = {
    {"pl1", THROTTLE_POWER_CAP},
    {"pl2", THROTTLE_POWER_CAP},
    {"pl4", THROTTLE_CURRENT},
    {"vr_tdc", THROTTLE_CURRENT},
    {"iccmax", THROTTLE_CURRENT},
    {"thermal", THROTTLE_THERMAL},
    {"ratl", THROTTLE_THERMAL},
    {"soc_thermal", THROTTLE_THERMAL},
    {"mem_thermal", THROTTLE_THERMAL},
    {"prochot", THROTTLE_HW_THERMAL},
    {"vr_thermalert", THROTTLE_HW_THERMAL},
    {"vr_thermal", THROTTLE_HW_THERMAL},
};

/* xe labels its sensors, and numbers them by what they measure; i915 has one of each. */
static void open_sensors(int *fds, const DrmCard *drm)
{
    g_autofree char *hwmon = drm_card_hwmon(drm->path, drm->driver);
    fds[INTEL_FAN_RPM] = sysfile_open("%s/fan1_input", hwmon);
    fds[INTEL_ENERGY] = sysfile_open("%s/energy1_input", hwmon);
    fds[INTEL_PACKAGE_ENERGY] = sysfile_open("%s/energy2_input", hwmon);
    int package = drm_card_open_sensor(hwmon, "temp", "pkg");
    fds[INTEL_TEMP] = package >= 0 ? package : sysfile_open("%s/temp1_input", hwmon);
    fds[INTEL_MEM_TEMP] = drm_card_open_sensor(hwmon, "temp", "vram");
    for (size_t i = 0; i < G_N_ELEMENTS(CAPS); i++)
        fds[INTEL_FIRST_CAP + i] = sysfile_open("%s/%s", hwmon, CAPS[i]);
}

/* Opens the files, without reading a sensor. */
static void intel_card_open(IntelCard *card, const DrmCard *drm)
{
    *card = (IntelCard){drm, .counter = INTEL_FILE_COUNT, .power = RATE_UNKNOWN};
    bool xe = g_str_equal(drm->driver, "xe");
    g_autofree char *folder = xe ? g_strdup(drm->path) : g_path_get_dirname(drm->path);
    card->fds[INTEL_RUNTIME_STATUS] = sysfile_open("%s/power/runtime_status", drm->path);
    for (IntelFile file = INTEL_CLOCK; file < INTEL_FAN_RPM; file++) {
        const char *name = xe ? FILES[file].xe : FILES[file].i915;
        card->fds[file] = name ? sysfile_open("%s/%s", folder, name) : -1;
    }
    const char *reasons = xe ? "tile0/gt0/freq0/throttle/reason" : "gt/gt0/throttle_reason";
    for (size_t i = 0; i < G_N_ELEMENTS(REASONS); i++)
        card->fds[INTEL_FIRST_REASON + i] =
            sysfile_open("%s/%s_%s", folder, reasons, REASONS[i].name);
    open_sensors(card->fds, drm);
}

static void intel_card_close(IntelCard *card)
{
    for (IntelFile file = 0; file < INTEL_FILE_COUNT; file++)
        sysfile_close(&card->fds[file]);
}

static bool has_part(const char *folder, const char *path)
{
    g_autofree char *full = g_build_filename(folder, path, NULL);
    return g_file_test(full, G_FILE_TEST_EXISTS);
}

static void intel_card_identify(const IntelCard *card, GpuInfo *info)
{
    const DrmCard *drm = card->drm;
    g_strlcpy(info->pci_address, drm->pci_address, sizeof info->pci_address);
    g_autofree char *name = pci_device_name(PCI_VENDOR_INTEL, drm->device_id)
                                ?: g_strdup_printf("GPU 8086:%04x", drm->device_id);
    /* In "DG2 [Arc A770]", the brackets hold the name under which it is sold. */
    const char *sold = strchr(name, '[') ? strchr(name, '[') + 1 : name;
    g_snprintf(info->name, sizeof info->name, "Intel %.*s", (int)strcspn(sold, "]"), sold);
    /* A virtual machine may put a card at the integrated GPU's address; only a card has a counter.
     */
    info->in_package = g_str_has_prefix(drm->pci_address, "0000:00:02.") &&
                       card->fds[INTEL_ENERGY] < 0 && card->fds[INTEL_PACKAGE_ENERGY] < 0;
    g_autofree char *folder = g_path_get_dirname(drm->path);
    info->tiled = !info->in_package && (has_part(drm->path, "tile1") || has_part(folder, "gt/gt1"));
    info->power_lag = (SensorLag){.window_s = 0.1, .refresh_s = 0.1};
}

static double read_number(IntelCard *card, IntelFile file, const Reading *reading)
{
    double value = sysfile_number(card->fds[file]);
    reading_beat(reading);
    card->vanished |= !known(value) && errno == ENODEV;
    return value;
}

/* The card's counter contains the package's, but on some cards it stays at 0. */
static double read_energy(IntelCard *card, const Reading *reading)
{
    for (IntelFile file = INTEL_ENERGY; file <= INTEL_PACKAGE_ENERGY; file++)
        if (card->counter == INTEL_FILE_COUNT && read_number(card, file, reading) > 0)
            card->counter = file;
    return card->counter == INTEL_FILE_COUNT ? NAN
                                             : read_number(card, card->counter, reading) / 1e6;
}

/* A limit of 0 is switched off. */
static double read_cap(IntelCard *card, const Reading *reading)
{
    for (IntelFile file = INTEL_FIRST_CAP; file < INTEL_FIRST_REASON; file++) {
        double cap_w = read_number(card, file, reading) / 1e6;
        if (cap_w > 0)
            return cap_w;
    }
    return NAN;
}

/* The clock reads 0 while the chip rests. */
static double read_throttle(IntelCard *card, const Reading *reading)
{
    double throttled = read_number(card, INTEL_THROTTLED, reading);
    unsigned mask = 0;
    for (size_t i = 0; throttled > 0 && i < G_N_ELEMENTS(REASONS); i++)
        if (read_number(card, INTEL_FIRST_REASON + i, reading) > 0)
            mask |= REASONS[i].reason;
    if (throttled > 0 && !mask)
        mask = THROTTLE_HW_SLOWDOWN;
    if (reading->value[METRIC_CLOCK] == 0)
        mask |= THROTTLE_IDLE;
    return known(throttled) ? (double)mask : NAN;
}

static void read_sensors(IntelCard *card, MetricSet wanted, GpuInfo *info, Reading *reading)
{
    double *value = reading->value;
    if (metric_in(wanted, METRIC_POWER) || metric_in(wanted, METRIC_ENERGY)) {
        value[METRIC_ENERGY] = read_energy(card, reading);
        value[METRIC_POWER] =
            rate_update(&card->power, value[METRIC_ENERGY], clock_now_s(), LEAST_SPAN_S);
    }
    if (metric_in(wanted, METRIC_POWER_CAP))
        value[METRIC_POWER_CAP] = read_cap(card, reading);
    if (metric_in(wanted, METRIC_CLOCK) || metric_in(wanted, METRIC_THROTTLE))
        value[METRIC_CLOCK] = read_number(card, INTEL_CLOCK, reading);
    if (metric_in(wanted, METRIC_CLOCK) && info->top_clock_mhz == 0)
        info->top_clock_mhz = fmax(read_number(card, INTEL_TOP_CLOCK, reading), 0);
    if (metric_in(wanted, METRIC_THROTTLE))
        value[METRIC_THROTTLE] = read_throttle(card, reading);
    if (metric_in(wanted, METRIC_TEMP))
        value[METRIC_TEMP] = read_number(card, INTEL_TEMP, reading) / 1000;
    if (metric_in(wanted, METRIC_MEM_TEMP))
        value[METRIC_MEM_TEMP] = read_number(card, INTEL_MEM_TEMP, reading) / 1000;
    if (metric_in(wanted, METRIC_FAN_RPM))
        value[METRIC_FAN_RPM] = read_number(card, INTEL_FAN_RPM, reading);
    if (metric_in(wanted, METRIC_MEM_USED) || metric_in(wanted, METRIC_MEM_TOTAL)) {
        double total = read_number(card, INTEL_MEM_TOTAL, reading);
        /* xe gives the size of one tile. */
        if (!(total > 0) || (info->tiled && g_str_equal(card->drm->driver, "xe")))
            total = NAN;
        value[METRIC_MEM_TOTAL] = reading_mib(total);
        value[METRIC_MEM_USED] = reading_mib(total - read_number(card, INTEL_MEM_FREE, reading));
    }
}

/* Reads all that does not come from the processes. */
static void intel_card_read(IntelCard *card, MetricSet wanted, GpuInfo *info, Reading *reading)
{
    bool present = drm_card_is_present(card->drm);
    if (card->vanished && present) {
        intel_card_close(card);
        intel_card_open(card, card->drm);
    }
    card->vanished = !present;
    if (pci_is_asleep(card->fds[INTEL_RUNTIME_STATUS])) {
        reading->state = GPU_ASLEEP;
        card->power = RATE_UNKNOWN;
    } else {
        read_sensors(card, wanted, info, reading);
    }
    if (card->vanished)
        drm_card_set_vanished(reading);
}

/* A card's power is the change of its counter, so its first reading is two, this far apart. */
static const gulong FIRST_SPAN_US = 50000;

static const MetricSet LOADS = METRIC_BIT(METRIC_GPU_UTIL) | METRIC_BIT(METRIC_VIDEO_UTIL);

typedef struct {
    IntelCard card;
    DrmLoad *load;
    bool begun;
} Slot;

typedef struct {
    GPtrArray *cards;
    GArray *slots;
    DrmClients *clients;
    bool sees_all;
} Intel;

static void intel_open(Driver *driver, const char *sysroot)
{
    Intel *intel = g_new(Intel, 1);
    *intel = (Intel){drm_card_list(sysroot, PCI_VENDOR_INTEL),
                     g_array_new(FALSE, FALSE, sizeof(Slot)), drm_clients_new(sysroot), false};
    for (guint i = 0; i < intel->cards->len; i++) {
        const DrmCard *drm = intel->cards->pdata[i];
        if (!g_str_equal(drm->driver, "i915") && !g_str_equal(drm->driver, "xe"))
            continue;
        Slot slot = {.load = drm_load_new()};
        intel_card_open(&slot.card, drm);
        g_array_append_val(intel->slots, slot);
        driver->version = driver->version ?: drm_card_driver_version(drm, sysroot);
    }
    driver->state = intel;
    driver->gpu_count = intel->slots->len;
    /* Servers leave the processor's own GPU without a driver, which is no fault. */
    driver->absent = driver->gpu_count == 0;
    intel->sees_all = !driver->absent && drm_clients_are_all_seen(intel->clients);
    if (driver->absent) {
        driver->problem = g_strdup_printf("no Intel GPU is listed in %s/sys/class/drm", sysroot);
        driver->fix = g_strdup("If this machine has one, load the i915 or xe driver.");
    }
}

static double sum_memory(const GArray *clients)
{
    double bytes = 0;
    for (guint i = 0; i < clients->len; i++)
        bytes += g_array_index(clients, DrmClient, i).vram_bytes;
    return reading_mib(bytes);
}

/* The drivers give no totals, and a sum over some of the processes would pass for one. */
static void read_clients(const Intel *intel, Slot *slot, MetricSet wanted, const GpuInfo *info,
                         Reading *reading)
{
    double *value = reading->value;
    if (!intel->sees_all)
        wanted &= ~(LOADS | METRIC_BIT(METRIC_MEM_USED));
    if (!(wanted & (LOADS | METRIC_BIT(METRIC_MEM_USED) | METRIC_BIT(METRIC_PROCESSES))))
        return;
    g_autoptr(GArray) clients = drm_clients_read(intel->clients, slot->card.drm);
    bool with_util = metric_in(wanted, METRIC_BUSY_PROCESSES);
    if (with_util || wanted & LOADS)
        drm_load_update(slot->load, clients, clock_now_s());
    if (metric_in(wanted, METRIC_PROCESSES))
        drm_clients_list(clients, with_util ? slot->load : NULL, info->in_package, reading);
    if (metric_in(wanted, METRIC_GPU_UTIL))
        value[METRIC_GPU_UTIL] = drm_load_of_card(slot->load);
    if (metric_in(wanted, METRIC_VIDEO_UTIL))
        value[METRIC_VIDEO_UTIL] = drm_load_of_video(slot->load);
    if (metric_in(wanted, METRIC_MEM_USED) && !info->in_package && !known(value[METRIC_MEM_USED]))
        value[METRIC_MEM_USED] = sum_memory(clients);
}

/* Under xe, reading a client's fdinfo would wake the GPU. */
static void read_once(const Intel *intel, Slot *slot, MetricSet wanted, GpuInfo *info,
                      Reading *reading)
{
    intel_card_read(&slot->card, wanted, info, reading);
    if (reading->state == GPU_OK)
        read_clients(intel, slot, wanted, info, reading);
}

static void intel_read(void *state, unsigned index, MetricSet wanted, GpuInfo *info,
                       Reading *reading)
{
    Intel *intel = state;
    Slot *slot = &g_array_index(intel->slots, Slot, index);
    if (!*info->pci_address) {
        intel_card_identify(&slot->card, info);
        /* Level Zero numbers the cards before the integrated GPU. */
        info->vendor_index = (int)(info->in_package ? intel->slots->len + index : index);
    }
    read_once(intel, slot, wanted, info, reading);
    if (slot->begun || !known(reading->value[METRIC_ENERGY]))
        return;
    slot->begun = true;
    g_usleep(FIRST_SPAN_US);
    reading_reset(reading);
    reading->at_s = clock_now_s();
    read_once(intel, slot, wanted, info, reading);
}

static void intel_close(void *state)
{
    Intel *intel = state;
    for (guint i = 0; i < intel->slots->len; i++) {
        Slot *slot = &g_array_index(intel->slots, Slot, i);
        intel_card_close(&slot->card);
        drm_load_free(slot->load);
    }
    g_array_unref(intel->slots);
    g_ptr_array_unref(intel->cards);
    drm_clients_free(intel->clients);
    g_free(intel);
}

const Backend INTEL_BACKEND = {"Intel", intel_open, intel_read, intel_close,
                               .pids_in_sysroot = true};
