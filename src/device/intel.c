/* The Intel back end: which GPUs there are, and what only their processes can tell of them. */
#include "base/clock.h"
#include "device/backend.h"
#include "device/drm_clients.h"
#include "device/intel_card.h"
#include "device/pci.h"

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
