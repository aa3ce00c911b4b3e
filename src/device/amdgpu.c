/* The AMD back end: which cards there are, and why there may be none. */
#include "base/clock.h"
#include "device/amdgpu_card.h"
#include "device/amdgpu_kfd.h"
#include "device/amdgpu_slow.h"
#include "device/backend.h"
#include "device/drm_clients.h"
#include "device/pci.h"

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
