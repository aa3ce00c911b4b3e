#include "device/reading.h"

#include "device/throttle.h"

void reading_init(Reading *reading)
{
    reading->processes = g_array_new(FALSE, FALSE, sizeof(GpuProcess));
    reading->at_s = NAN;
    reading_reset(reading);
}

void reading_clear(Reading *reading)
{
    g_array_unref(reading->processes);
}

void reading_reset(Reading *reading)
{
    reading->state = GPU_OK;
    reading->problem = NULL;
    reading->power_read_s = reading->counter_read_s = reading->mean_power_w = NAN;
    reading->mean_module_power_w = NAN;
    for (Metric metric = 0; metric < METRIC_COUNT; metric++)
        reading->value[metric] = NAN;
    reading->processes->len = 0;
}

void reading_copy_processes(GArray *to, const GArray *from)
{
    to->len = 0;
    g_array_append_vals(to, from->data, from->len);
}

void reading_copy(Reading *to, const Reading *from)
{
    GArray *processes = to->processes;
    *to = *from;
    to->processes = processes;
    reading_copy_processes(processes, from->processes);
}

void reading_set_lost(Reading *reading, const char *problem)
{
    Reading before = *reading;
    reading_reset(reading);
    for (Metric metric = 0; metric < METRIC_COUNT; metric++)
        if (metric_in(METRICS_XID, metric) && is_above(before.value[METRIC_XIDS], 0))
            reading->value[metric] = before.value[metric];
    reading->state = GPU_LOST;
    reading->problem = problem;
}

GpuProcess *reading_process(Reading *reading, pid_t pid)
{
    GArray *list = reading->processes;
    for (guint i = 0; i < list->len; i++)
        if (g_array_index(list, GpuProcess, i).pid == pid)
            return &g_array_index(list, GpuProcess, i);
    GpuProcess process = {
        .pid = pid, .mem_mib = NAN, .util_pct = NAN, .instance = -1, .uid = UNKNOWN_UID};
    g_array_append_val(list, process);
    return &g_array_index(list, GpuProcess, list->len - 1);
}

/* Utilisation trails, so a GPU that says it is idle is believed. */
bool reading_is_busy(const Reading *reading)
{
    double reasons = reading->value[METRIC_THROTTLE];
    if (known(reasons) && (unsigned)reasons & THROTTLE_IDLE)
        return false;
    return !is_below(reading->value[METRIC_GPU_UTIL], READING_BUSY_PCT);
}

const char *reading_state_name(GpuState state)
{
    static const char *const NAMES[] = {
        [GPU_OK] = "ok", [GPU_ASLEEP] = "asleep", [GPU_LOST] = "lost"};
    return NAMES[state];
}
