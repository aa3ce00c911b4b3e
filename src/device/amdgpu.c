/* The AMD back end: which cards there are, and why there may be none. */
#include "base/sysfile.h"
#include "device/amdgpu_card.h"
#include "device/amdgpu_kfd.h"
#include "device/backend.h"
#include "device/drm_clients.h"
#include "device/pci.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    AmdgpuCard card;
    KfdGpu kfd;
    GPtrArray *nodes;
} Slot;

typedef struct {
    char *sysroot;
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
    driver->cure =
        g_strdup(g_str_equal(bound, "radeon")
                     ? "Cards from 2012 on can use amdgpu: boot with radeon.si_support=0 "
                       "amdgpu.si_support=1, or the same with cik_support."
                     : "Load the driver with 'sudo modprobe amdgpu'.");
}

/* The extra nodes of a partitioned MI300 have no PCI address, and are no cards. */
static void consider(Amdgpu *amd, Driver *driver, const char *device)
{
    g_autofree char *id = amdgpu_card_uevent(device, "PCI_ID");
    g_autofree char *address = amdgpu_card_uevent(device, "PCI_SLOT_NAME");
    g_autofree char *bound = amdgpu_card_uevent(device, "DRIVER");
    if (!id || !address || !g_str_has_prefix(id, "1002:"))
        return;
    if (g_strcmp0(bound, "amdgpu") != 0) {
        explain_other_driver(driver, address, bound ?: "");
        return;
    }
    g_autofree char *drm = g_build_filename(device, "drm", NULL);
    Slot slot = {
        .card = {.path = g_strdup(device), .device_id = strtoul(id + strlen("1002:"), NULL, 16)},
        .kfd = amdgpu_kfd_find(amd->sysroot, address),
        .nodes = sysfile_list(drm, "*[0-9]"),
    };
    g_strlcpy(slot.card.pci_address, address, sizeof slot.card.pci_address);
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
    driver->cure = g_strdup("If this machine has one, load the amdgpu driver.");
}

static int by_address(const void *a, const void *b)
{
    return strcmp(((const Slot *)a)->card.pci_address, ((const Slot *)b)->card.pci_address);
}

static void amdgpu_open(Driver *driver, const char *sysroot)
{
    Amdgpu *amd = g_new(Amdgpu, 1);
    *amd = (Amdgpu){g_strdup(sysroot), g_array_new(FALSE, FALSE, sizeof(Slot)),
                    drm_clients_new(sysroot)};
    g_autoptr(GPtrArray) folders = amdgpu_card_folders(sysroot);
    for (guint i = 0; i < folders->len; i++)
        consider(amd, driver, folders->pdata[i]);
    g_array_sort(amd->slots, by_address);

    driver->state = amd;
    driver->gpu_count = amd->slots->len;
    if (driver->gpu_count == 0)
        explain_no_card(driver, sysroot);
    else /* Only AMD's own package has a version; the kernel's driver has the kernel's. */
        driver->version = sysfile_text("%s/sys/module/amdgpu/version", sysroot)
                              ?: sysfile_text("%s/proc/sys/kernel/osrelease", sysroot);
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
    drm_clients_read(amd->clients, slot->card.pci_address, slot->nodes, reading);
    amdgpu_kfd_read(amd->sysroot, slot->kfd, reading);
    reading->value[METRIC_PROCESSES] = reading->processes->len;
}

static void amdgpu_close(void *state)
{
    Amdgpu *amd = state;
    for (guint i = 0; i < amd->slots->len; i++) {
        Slot *slot = &g_array_index(amd->slots, Slot, i);
        amdgpu_card_close(&slot->card);
        g_free(slot->card.path);
        g_ptr_array_unref(slot->nodes);
    }
    g_array_unref(amd->slots);
    drm_clients_free(amd->clients);
    g_free(amd->sysroot);
    g_free(amd);
}

const Backend AMDGPU_BACKEND = {"AMD", amdgpu_open, amdgpu_read, amdgpu_close, true, 0, NULL};
