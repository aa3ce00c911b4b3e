#include "device/domain.h"

#include "device/pci.h"

const struct DomainInfo DOMAINS[DOMAIN_KIND_COUNT] = {
    [DOMAIN_GPU] = {"GPU", ""},
    [DOMAIN_PARTITIONS] = {"GPU (whole card)", "the whole card, with all its partitions"},
    [DOMAIN_DIES] = {"GPU (whole card, both dies)", "the whole card, with both its dies"},
    [DOMAIN_SOCKET] = {"GPU with its CPU (whole socket)", "includes the CPU on the same chip"},
};

Gpu *domain_sensor_gpu(const Gpu *gpu)
{
    const char *address = gpu->info.sensor_pci_address;
    for (guint i = 0; *address && gpu->machine && i < gpu->machine->len; i++) {
        Gpu *other = gpu->machine->pdata[i];
        if (g_str_equal(other->info.pci_address, address))
            return other;
    }
    return (Gpu *)gpu;
}

double domain_value(const Gpu *gpu, Metric metric)
{
    bool is_of_domain =
        metric == METRIC_POWER || metric == METRIC_ENERGY || metric == METRIC_POWER_CAP;
    return (is_of_domain ? domain_sensor_gpu(gpu) : gpu)->reading.value[metric];
}

bool domain_is_same(const Gpu *one, const Gpu *other)
{
    return domain_sensor_gpu(one) == domain_sensor_gpu(other);
}

static bool is_in_domains(const GPtrArray *list, const Gpu *gpu)
{
    for (guint i = 0; i < list->len; i++)
        if (domain_is_same(list->pdata[i], gpu))
            return true;
    return false;
}

GPtrArray *domain_complete(const GPtrArray *list)
{
    GPtrArray *complete = g_ptr_array_new();
    const GPtrArray *machine = list->len ? ((const Gpu *)list->pdata[0])->machine : list;
    for (guint i = 0; i < machine->len; i++)
        if (is_in_domains(list, machine->pdata[i]))
            g_ptr_array_add(complete, machine->pdata[i]);
    return complete;
}

DomainKind domain_kind(const Gpu *gpu)
{
    if (gpu->info.includes_cpu)
        return DOMAIN_SOCKET;
    if (gpu->info.is_die)
        return DOMAIN_DIES;
    return gpu->info.mig || gpu->info.partitions > 1 ? DOMAIN_PARTITIONS : DOMAIN_GPU;
}

/* A GPU's place among NVIDIA's in PCI order, and how many there are. The bus has those too that a
 * container or a scheduler hides from the driver. */
static unsigned place_on_bus(const Gpu *gpu, const GArray *bus, unsigned *count)
{
    *count = bus->len;
    for (guint i = 0; i < bus->len; i++)
        if (g_str_equal(g_array_index(bus, PciGpu, i).address, gpu->info.pci_address))
            return i;
    *count = 0;
    for (guint i = 0; i < gpu->machine->len; i++)
        *count += ((const Gpu *)gpu->machine->pdata[i])->backend == &NVML_BACKEND;
    return (unsigned)gpu->index;
}

/* Each socket has a range of PCI domains, so the GPUs come in the order of their modules. */
static int find_module(const Gpu *gpu, const Meters *meters, unsigned *gpus_per_module)
{
    *gpus_per_module = 0;
    if (meters->module_count == 0 || gpu->backend != &NVML_BACKEND)
        return -1;
    unsigned count, place = place_on_bus(gpu, meters->module_gpus, &count);
    if (count == 0 || count % meters->module_count != 0)
        return -1;
    *gpus_per_module = count / meters->module_count;
    return (int)(place / *gpus_per_module);
}

unsigned domain_gpus_per_module(const Gpu *gpu, const Meters *meters)
{
    unsigned count;
    find_module(gpu, meters, &count);
    return count;
}

bool domain_is_in_meter(const Gpu *gpu, const Meters *meters, const Meter *meter)
{
    switch (meter->scope) {
    case METER_MACHINE:
    case METER_PLATFORM:
        return true;
    case METER_MODULE:
        return find_module(gpu, meters, &(unsigned){0}) == meter->socket;
    case METER_PACKAGE:
        return meter->group == METERS_RAPL && gpu->info.includes_cpu;
    default:
        return false;
    }
}
