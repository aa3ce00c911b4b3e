/* The NVIDIA back end: the driver, why it may be of no use, and which GPUs are asleep. */
#include "base/sysfile.h"
#include "device/backend.h"
#include "device/nvml_activity.h"
#include "device/nvml_gpu.h"
#include "device/pci.h"

#include <string.h>

typedef struct {
    NvmlGpu gpu;
    PciGpu pci;     /* its address is "" if the bus does not say which GPU this is */
    int runtime_fd; /* power/runtime_status, or -1 */
} Slot;

typedef struct {
    NvmlApi api;
    unsigned count;
    Slot *slots;
} Nvml;

static void set_problem(Driver *driver, const char *fix, char *problem)
{
    driver->problem = problem;
    driver->fix = g_strdup(fix);
}

static void explain_no_library(Driver *driver, const GArray *cards, const char *cause)
{
    const PciGpu *card = cards->len ? &g_array_index(cards, PciGpu, 0) : NULL;
    driver->absent = !card;
    if (card && *card->driver && strcmp(card->driver, "nvidia") != 0)
        set_problem(driver, "Install NVIDIA's own driver, and reboot.",
                    g_strdup_printf("the NVIDIA GPU at %s uses the driver %s, which cannot be read",
                                    card->address, card->driver));
    else
        set_problem(driver,
                    "If this machine has an NVIDIA GPU, install its driver; start a container "
                    "with 'docker run --gpus all' or 'apptainer --nv'.",
                    g_strdup_printf("no NVIDIA driver was found (%s)", cause));
}

static void explain_refusal(Driver *driver, const NvmlApi *api, NvmlStatus status, bool has_card)
{
    const char *problem = "the NVIDIA driver cannot be started";
    const char *fix = "See whether nvidia-smi works, and look for errors in 'sudo dmesg'.";
    if (status == NVML_DRIVER_NOT_LOADED) {
        driver->absent = !has_card;
        problem = "the NVIDIA driver is not loaded";
        fix = "Load it with 'sudo modprobe nvidia'. On a cluster, use a node that has GPUs.";
    } else if (status == NVML_VERSION_MISMATCH) {
        problem = "version mismatch between NVIDIA's library and its kernel module";
        fix = "Reboot, or reload the nvidia modules: the driver was updated while in use.";
    } else if (status == NVML_NO_PERMISSION || status == NVML_OPERATING_SYSTEM) {
        problem = "no permission to use the NVIDIA driver";
        fix = "Join the group that owns /dev/nvidiactl, or ask the scheduler or container for "
              "a GPU.";
    }
    set_problem(driver, fix, g_strdup_printf("%s (%s)", problem, nvml_api_describe(api, status)));
}

static void read_versions(Driver *driver, const NvmlApi *api)
{
    char version[UUID_SIZE] = "";
    if (api->driver_version(version, sizeof version - 1) == NVML_SUCCESS)
        driver->version = g_strdup(version);
    int cuda;
    if (api->cuda_version(&cuda) == NVML_SUCCESS)
        driver->cuda_version = g_strdup_printf("%d.%d", cuda / 1000, cuda % 1000 / 10);
}

/* NVML numbers GPUs by PCI address. So where it sees all that the bus has, each one's power state
 * can be read without a handle, the taking of which would wake it. */
static void match_slots(Nvml *nvml, GArray *cards, const char *sysroot)
{
    for (guint i = cards->len; i-- > 0;) {
        const char *driver = g_array_index(cards, PciGpu, i).driver;
        if (*driver && strcmp(driver, "nvidia") != 0)
            g_array_remove_index(cards, i);
    }
    nvml->slots = g_new0(Slot, nvml->count);
    for (unsigned i = 0; i < nvml->count; i++) {
        Slot *slot = &nvml->slots[i];
        slot->gpu.api = &nvml->api;
        slot->runtime_fd = -1;
        if (cards->len != nvml->count)
            continue;
        slot->pci = g_array_index(cards, PciGpu, i);
        slot->runtime_fd = sysfile_open("%s/sys/bus/pci/devices/%s/power/runtime_status", sysroot,
                                        slot->pci.address);
    }
}

static void nvml_open(Driver *driver, const char *sysroot)
{
    g_autoptr(GArray) cards = pci_list_gpus(sysroot, PCI_VENDOR_NVIDIA);
    g_autoptr(GError) error = NULL;
    g_autofree Nvml *nvml = g_new0(Nvml, 1);
    if (!nvml_api_load(&nvml->api, &error)) {
        explain_no_library(driver, cards, error->message);
        return;
    }
    NvmlStatus status = nvml->api.init();
    if (status == NVML_SUCCESS && (status = nvml->api.count(&nvml->count)) != NVML_SUCCESS)
        nvml->api.shutdown();
    if (status != NVML_SUCCESS) {
        explain_refusal(driver, &nvml->api, status, cards->len > 0);
        return;
    }
    read_versions(driver, &nvml->api);
    if (nvml->count == 0)
        set_problem(driver, "Under Slurm ask for one with --gpus; give a container its GPUs.",
                    g_strdup("the NVIDIA driver shows no GPU"));
    match_slots(nvml, cards, sysroot);
    driver->gpu_count = nvml->count;
    driver->state = g_steal_pointer(&nvml);
}

static void identify_from_bus(const Slot *slot, GpuInfo *info)
{
    g_strlcpy(info->pci_address, slot->pci.address, sizeof info->pci_address);
    g_autofree char *name = pci_device_name(PCI_VENDOR_NVIDIA, slot->pci.device_id);
    if (name)
        g_snprintf(info->name, sizeof info->name, "NVIDIA %s", name);
}

static void nvml_read(void *state, unsigned index, MetricSet wanted, GpuInfo *info,
                      Reading *reading)
{
    Slot *slot = &((Nvml *)state)->slots[index];
    if (pci_is_asleep(slot->runtime_fd))
        reading->state = GPU_ASLEEP;
    else
        nvml_gpu_read(&slot->gpu, index, wanted, info, reading);
    if (!*info->pci_address && *slot->pci.address && !slot->gpu.handle)
        identify_from_bus(slot, info);
}

static void nvml_read_slow(void *state, unsigned index, MetricSet wanted, double *value)
{
    const Slot *slot = &((const Nvml *)state)->slots[index];
    if (!pci_is_asleep(slot->runtime_fd))
        nvml_activity_read_slow(&slot->gpu, wanted, value);
}

static void nvml_close(void *state)
{
    Nvml *nvml = state;
    for (unsigned i = 0; i < nvml->count; i++) {
        sysfile_close(&nvml->slots[i].runtime_fd);
        nvml_gpu_clear(&nvml->slots[i].gpu);
    }
    nvml->api.shutdown();
    g_free(nvml->slots);
    g_free(nvml);
}

const Backend NVML_BACKEND = {"NVIDIA", nvml_open,         nvml_read,      nvml_close,
                              false,    NVML_SLOW_METRICS, nvml_read_slow, true};
