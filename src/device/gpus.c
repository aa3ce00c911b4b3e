#include "device/gpus.h"

#include "base/clock.h"
#include "base/text.h"
#include "device/slow.h"
#include "process/proc.h"

#include <string.h>

static const Backend *const BACKENDS[] = {&NVML_BACKEND, &AMDGPU_BACKEND, &INTEL_BACKEND};

/* Without persistence mode, loading a driver or attaching a GPU takes seconds. */
static const double OPEN_PATIENCE_S = 10, ATTACH_PATIENCE_S = 4;

static const double RATES_TAKE_S = 0.25, SLOW_PATIENCE_S = 2;

/* What a worker touches while it reads one GPU. It is copied out when the worker is done. */
struct Probe {
    Task task;
    const Vendor *vendor;
    unsigned index;
    MetricSet wanted;
    gint pulse;
    /* These three are the caller's own. */
    gint pulse_seen;
    double alive_s;
    bool hung;
    GpuInfo info;
    Reading reading;
    Slow *slow;
    GArray *named; /* of GpuProcess: the last list, whose names need not be looked up again */
};

static const GpuProcess *find_named(const Probe *probe, pid_t pid)
{
    for (guint i = 0; i < probe->named->len; i++)
        if (g_array_index(probe->named, GpuProcess, i).pid == pid)
            return &g_array_index(probe->named, GpuProcess, i);
    return NULL;
}

/* Whether it is new. */
static bool name_process(const Probe *probe, GpuProcess *process)
{
    const GpuProcess *seen = find_named(probe, process->pid);
    if (seen) {
        process->uid = seen->uid;
        memcpy(process->name, seen->name, sizeof process->name);
        return false;
    }
    const char *sysroot = probe->vendor->backend->pids_in_sysroot ? probe->vendor->sysroot : "";
    process->uid = process_uid(sysroot, process->pid);
    g_autofree char *raw = process_name(sysroot, process->pid);
    g_autofree char *name = text_printable(raw ?: "", NULL);
    const char *end;
    g_utf8_validate(name, MIN(strlen(name), sizeof process->name - 1), &end);
    g_strlcpy(process->name, name, end - name + 1);
    return true;
}

static void copy_processes(GArray *to, const GArray *from)
{
    if (to->len != from->len)
        g_array_set_size(to, from->len);
    for (guint i = 0; i < from->len; i++)
        g_array_index(to, GpuProcess, i) = g_array_index(from, GpuProcess, i);
}

static double count_busy(const GArray *processes)
{
    double count = processes->len ? NAN : 0;
    for (guint i = 0; i < processes->len; i++) {
        double util_pct = g_array_index(processes, GpuProcess, i).util_pct;
        if (known(util_pct))
            count = fmax(count, 0) + (util_pct > 0);
    }
    return count;
}

static void probe_read(void *data)
{
    Probe *probe = data;
    const Vendor *vendor = probe->vendor;
    Reading *reading = &probe->reading;
    reading_reset(reading);
    reading->at_s = clock_now_s();
    vendor->backend->read(vendor->driver.state, probe->index, probe->wanted, &probe->info, reading);
    MetricSet slow = probe->wanted & vendor->backend->slow;
    if (slow && reading->state == GPU_OK)
        slow_take(probe->slow, slow, reading->value);
    if (!known(reading->value[METRIC_PROCESSES]))
        return;
    if (metric_in(probe->wanted, METRIC_BUSY_PROCESSES))
        reading->value[METRIC_BUSY_PROCESSES] = count_busy(reading->processes);
    bool changed = reading->processes->len != probe->named->len;
    for (guint i = 0; i < reading->processes->len; i++)
        changed |= name_process(probe, &g_array_index(reading->processes, GpuProcess, i));
    if (changed)
        copy_processes(probe->named, reading->processes);
}

static void publish(Gpu *gpu)
{
    GArray *processes = gpu->reading.processes;
    gpu->info = gpu->probe->info;
    gpu->reading = gpu->probe->reading;
    gpu->reading.processes = processes;
    copy_processes(processes, gpu->probe->reading.processes);
    gpu->fresh = true;
}

static TaskState collect(Gpu *gpu)
{
    Probe *probe = gpu->probe;
    TaskState state = worker_pool_collect(&probe->task);
    /* A reading that a hang cut in two is of no one moment. */
    if (state == TASK_DONE && !probe->hung)
        publish(gpu);
    if (state != TASK_BUSY)
        return state;
    gint pulse = g_atomic_int_get(&probe->pulse);
    if (pulse != probe->pulse_seen)
        probe->alive_s = clock_now_s();
    probe->pulse_seen = pulse;
    if (clock_now_s() - probe->alive_s >= GPU_PATIENCE_S) {
        reading_set_lost(&gpu->reading, "its driver does not answer");
        gpu->reading.at_s = clock_now_s();
        gpu->fresh = probe->hung = true;
    }
    return state;
}

void gpus_ask(const GPtrArray *list, MetricSet wanted)
{
    Task **tasks = g_newa(Task *, list->len + 1);
    size_t count = 0;
    double now_s = clock_now_s();
    if (metric_in(wanted, METRIC_BUSY_PROCESSES))
        wanted |= METRIC_BIT(METRIC_PROCESSES);
    for (guint i = 0; i < list->len; i++) {
        Gpu *gpu = list->pdata[i];
        gpu->fresh = false;
        TaskState state = worker_pool_collect(&gpu->probe->task);
        if (state == TASK_BUSY)
            continue;
        /* A late answer stands in, should the next be late too. */
        if (state == TASK_DONE && !gpu->probe->hung)
            publish(gpu);
        gpu->probe->wanted = wanted;
        gpu->probe->alive_s = now_s;
        gpu->probe->pulse_seen = gpu->probe->pulse;
        gpu->probe->hung = false;
        tasks[count++] = &gpu->probe->task;
    }
    worker_pool_start(tasks, count);
}

void gpus_await(const GPtrArray *list, double patience_s)
{
    worker_pool_wait(patience_s);
    for (guint i = 0; i < list->len; i++)
        collect(list->pdata[i]);
}

void gpus_read(const GPtrArray *list, MetricSet wanted, double patience_s)
{
    gpus_ask(list, wanted);
    gpus_await(list, patience_s);
}

/* Until each has answered or is hung. */
static void wait_for_all(const GPtrArray *list)
{
    worker_pool_wait(0.05);
    for (guint i = 0; i < list->len; i++) {
        Gpu *gpu = list->pdata[i];
        while (collect(gpu) == TASK_BUSY && !gpu->probe->hung)
            g_usleep(2000);
    }
}

void gpus_read_surely(const GPtrArray *list, MetricSet wanted)
{
    wait_for_all(list);
    gpus_ask(list, wanted);
    wait_for_all(list);
}

void gpus_read_settled(const GPtrArray *list, MetricSet wanted)
{
    gpus_read_surely(list, wanted);
    double until_s = clock_now_s() + SLOW_PATIENCE_S;
    g_usleep((gulong)(RATES_TAKE_S * G_USEC_PER_SEC));
    for (guint i = 0; i < list->len; i++)
        while (slow_is_pending(((Gpu *)list->pdata[i])->probe->slow) && clock_now_s() < until_s)
            g_usleep(10000);
    gpus_read_surely(list, wanted);
}

static void add_gpu(Gpus *gpus, const Vendor *vendor, unsigned index)
{
    Probe *probe = g_new0(Probe, 1);
    probe->task = (Task){.work = probe_read, .data = probe};
    probe->vendor = vendor;
    probe->index = index;
    probe->info.vendor_index = (int)index;
    probe->slow = slow_new(vendor->backend, vendor->driver.state, index);
    probe->named = g_array_new(FALSE, FALSE, sizeof(GpuProcess));
    reading_init(&probe->reading);
    probe->reading.pulse = &probe->pulse;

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
    vendor->driver.cure = g_strdup("Look for its errors in 'sudo dmesg'; a reboot clears it.");
    return vendor;
}

Gpus *gpus_open(const char *sysroot)
{
    Task *tasks[G_N_ELEMENTS(BACKENDS)];
    for (size_t i = 0; i < G_N_ELEMENTS(BACKENDS); i++)
        tasks[i] = &vendor_new(BACKENDS[i], sysroot)->opening;
    worker_pool_start(tasks, G_N_ELEMENTS(tasks));
    worker_pool_wait(OPEN_PATIENCE_S);

    Gpus *gpus = g_new(Gpus, 1);
    *gpus = (Gpus){g_ptr_array_new(), g_ptr_array_new()};
    for (size_t i = 0; i < G_N_ELEMENTS(BACKENDS); i++) {
        bool answered = worker_pool_collect(tasks[i]) == TASK_DONE;
        Vendor *vendor = answered ? tasks[i]->data : vendor_new_hung(BACKENDS[i]);
        g_ptr_array_add(gpus->vendors, vendor);
        for (unsigned index = 0; index < vendor->driver.gpu_count; index++)
            add_gpu(gpus, vendor, index);
    }
    /* Apart, so that a GPU which hangs on a reading is still known by name. */
    gpus_read(gpus->all, 0, ATTACH_PATIENCE_S);
    gpus_read_surely(gpus->all, METRICS_BASIC);
    return gpus;
}

static void gpu_free(void *data)
{
    Gpu *gpu = data;
    reading_clear(&gpu->reading);
    reading_clear(&gpu->probe->reading);
    g_array_unref(gpu->probe->named);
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
    g_free(vendor->driver.cure);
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

const char *gpus_driver_of(const Gpus *gpus, const Gpu *gpu)
{
    for (guint i = 0; i < gpus->vendors->len; i++) {
        const Vendor *vendor = gpus->vendors->pdata[i];
        if (vendor->backend == gpu->backend)
            return vendor->driver.version;
    }
    return NULL;
}
