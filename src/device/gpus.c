#include "device/gpus.h"

#include "base/clock.h"
#include "device/slow.h"

static const Backend *const BACKENDS[] = {&NVML_BACKEND, &AMDGPU_BACKEND, &INTEL_BACKEND};

/* Without persistence mode, loading a driver or attaching a GPU takes seconds. */
static const double OPEN_TIMEOUT_S = 10, ATTACH_TIMEOUT_S = 4;

/* What a thread needs to read one GPU. */
struct Probe {
    const Vendor *vendor;
    unsigned index;
    atomic_bool in_use;
    _Atomic double alive_s, timeout_s; /* of the call under way */
    GpuInfo info;
    Slow *slow;
};

bool gpu_read(Gpu *gpu, MetricSet wanted, GpuInfo *info, Reading *reading)
{
    Probe *probe = gpu->probe;
    const Vendor *vendor = probe->vendor;
    if (atomic_exchange(&probe->in_use, true))
        return false;
    reading->at_s = clock_now_s();
    reading->alive_s = &probe->alive_s;
    probe->timeout_s = wanted ? GPU_TIMEOUT_S : ATTACH_TIMEOUT_S;
    probe->alive_s = reading->at_s;
    vendor->backend->read(vendor->driver.state, probe->index, wanted, &probe->info, reading);
    MetricSet slow = wanted & vendor->backend->slow;
    if (slow && reading->state == GPU_OK)
        slow_take(probe->slow, slow, gpu->slow_every_s, reading->value);
    *info = probe->info;
    probe->alive_s = INFINITY;
    probe->in_use = false;
    return true;
}

double gpu_hangs_at_s(const Gpu *gpu)
{
    return gpu->probe->alive_s + gpu->probe->timeout_s;
}

bool gpu_awaits_slow_metric(const Gpu *gpu)
{
    return slow_is_pending(gpu->probe->slow);
}

const char *gpu_proc_root(const Gpu *gpu)
{
    return gpu->backend->pids_in_sysroot ? g_intern_string(gpu->probe->vendor->sysroot) : "";
}

static void add_gpu(Gpus *gpus, const Vendor *vendor, unsigned index)
{
    Probe *probe = g_new0(Probe, 1);
    probe->alive_s = INFINITY;
    probe->vendor = vendor;
    probe->index = index;
    probe->info.vendor_index = (int)index;
    probe->slow = slow_new(vendor->backend, vendor->driver.state, index);

    Gpu *gpu = g_new0(Gpu, 1);
    gpu->index = (int)gpus->all->len;
    gpu->backend = vendor->backend;
    gpu->info = probe->info;
    gpu->probe = probe;
    reading_init(&gpu->reading);
    g_ptr_array_add(gpus->all, gpu);
}

static void vendor_open(void *data)
{
    Vendor *vendor = data;
    vendor->backend->open(&vendor->driver, vendor->sysroot);
}

static Vendor *vendor_new(const Backend *backend, const char *sysroot)
{
    Vendor *vendor = g_new0(Vendor, 1);
    vendor->backend = backend;
    vendor->sysroot = g_strdup(sysroot);
    vendor->opening = (Task){.work = vendor_open, .data = vendor};
    return vendor;
}

/* The worker keeps the vendor that it is stuck on; this one takes its place. */
static Vendor *vendor_new_hung(const Backend *backend)
{
    Vendor *vendor = vendor_new(backend, "");
    vendor->driver.problem = g_strdup_printf("the %s driver does not answer", backend->vendor);
    vendor->driver.fix = g_strdup("Look for its errors in 'sudo dmesg'; a reboot clears it.");
    return vendor;
}

Gpus *gpus_find(const char *sysroot)
{
    Task *tasks[G_N_ELEMENTS(BACKENDS)];
    for (size_t i = 0; i < G_N_ELEMENTS(BACKENDS); i++)
        tasks[i] = &vendor_new(BACKENDS[i], sysroot)->opening;
    worker_pool_start(tasks, G_N_ELEMENTS(tasks));
    worker_pool_wait(OPEN_TIMEOUT_S);

    Gpus *gpus = g_new(Gpus, 1);
    *gpus = (Gpus){g_ptr_array_new(), g_ptr_array_new()};
    for (size_t i = 0; i < G_N_ELEMENTS(BACKENDS); i++) {
        bool answered = worker_pool_collect(tasks[i]) == TASK_DONE;
        Vendor *vendor = answered ? tasks[i]->data : vendor_new_hung(BACKENDS[i]);
        g_ptr_array_add(gpus->vendors, vendor);
        for (unsigned index = 0; index < vendor->driver.gpu_count; index++)
            add_gpu(gpus, vendor, index);
    }
    return gpus;
}

static void gpu_free(void *data)
{
    Gpu *gpu = data;
    reading_clear(&gpu->reading);
    slow_free(gpu->probe->slow);
    g_free(gpu->probe);
    g_free(gpu);
}

static void vendor_free(void *data)
{
    Vendor *vendor = data;
    if (vendor->driver.state)
        vendor->backend->close(vendor->driver.state);
    g_free(vendor->driver.version);
    g_free(vendor->driver.cuda_version);
    g_free(vendor->driver.problem);
    g_free(vendor->driver.fix);
    g_free(vendor->sysroot);
    g_free(vendor);
}

void gpus_free(Gpus *gpus)
{
    /* A worker inside a driver may still write to any of this, so it stays, and stays reachable. */
    static GSList *abandoned;
    bool busy = worker_pool_is_busy();
    for (guint i = 0; i < gpus->all->len; i++)
        busy |= !slow_stop(((Gpu *)gpus->all->pdata[i])->probe->slow);
    if (busy) {
        abandoned = g_slist_prepend(abandoned, gpus);
        return;
    }
    g_ptr_array_set_free_func(gpus->all, gpu_free);
    g_ptr_array_unref(gpus->all);
    g_ptr_array_set_free_func(gpus->vendors, vendor_free);
    g_ptr_array_unref(gpus->vendors);
    g_free(gpus);
}

const char *gpu_id(const Gpu *gpu)
{
    return *gpu->info.uuid ? gpu->info.uuid : gpu->info.pci_address;
}

const char *gpu_name(const Gpu *gpu)
{
    return *gpu->info.name ? gpu->info.name : gpu->backend->vendor;
}

const char *gpu_driver(const Gpu *gpu)
{
    return gpu->probe->vendor->driver.version;
}
