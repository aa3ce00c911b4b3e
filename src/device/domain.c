#include "device/domain.h"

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
