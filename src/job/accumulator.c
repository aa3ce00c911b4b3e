#include "job/accumulator.h"

#include "device/throttle.h"
#include "process/proc.h"

#include <unistd.h>

static const double BUSY_PCT = 1;

/* Merely listing the GPUs, as a graphics library does, takes a few MiB on each. */
static const double TOUCHED_ONLY_MIB = 16;

/* A process's start is known to a clock tick. */
static const double TICK_S = 0.02;

void watch_init(Watch *watch)
{
    *watch = (Watch){.run.job_mem_mib = NAN,
                     .run.resident_mhz = NAN,
                     .util_before = NAN,
                     .idle = {.since_s = NAN, .lead_s = NAN}};
    energy_track_init(&watch->track, WATCH_LONGEST_STEP_S);
}

static Evidence trace(const Origins *origins, pid_t pid)
{
    if (!origins->job)
        return SEEN_STRANGER;
    if (job_owns(origins->job, pid))
        return SEEN_JOB;
    ProcessStat stat;
    if (!process_stat(pid, &stat))
        return SEEN_PHANTOM;
    /* Slurm's daemon, not the job, is the parent of what srun starts. */
    bool is_new = stat.started_s >= origins->job_born_s - TICK_S;
    g_autofree char *slurm_job =
        is_new && origins->slurm_job ? process_variable("", pid, "SLURM_JOB_ID") : NULL;
    if (slurm_job && g_str_equal(slurm_job, origins->slurm_job))
        return SEEN_JOB;
    /* A container, or root's launcher, may run the job under another user; nothing else does. */
    uid_t uid = process_uid("", pid);
    bool anothers = uid != getuid() && uid != 0 && uid != UNKNOWN_UID && !process_is_contained(pid);
    return anothers || !is_new ? SEEN_STRANGER : SEEN_OUTSIDER;
}

static Evidence origin_of(Origins *origins, pid_t pid)
{
    Evidence origin = GPOINTER_TO_UINT(g_hash_table_lookup(origins->by_pid, GINT_TO_POINTER(pid)));
    if (!origin) {
        origin = trace(origins, pid);
        g_hash_table_insert(origins->by_pid, GINT_TO_POINTER(pid), GUINT_TO_POINTER(origin));
    }
    return origin;
}

/* It only stands in for its clients. */
static bool is_mps_server(const GpuProcess *process)
{
    return g_str_has_suffix(process->name, "nvidia-cuda-mps-server");
}

bool watch_is_stranger(const GpuProcess *process, const Origins *origins)
{
    Evidence origin =
        GPOINTER_TO_UINT(g_hash_table_lookup(origins->by_pid, GINT_TO_POINTER(process->pid)));
    return process->computes && !is_mps_server(process) && !(origin & (SEEN_JOB | SEEN_PHANTOM));
}

static void add_processes(GpuRun *run, const Reading *reading, Origins *origins)
{
    double job_mem_mib = NAN;
    for (guint i = 0; i < reading->processes->len; i++) {
        const GpuProcess *process = &g_array_index(reading->processes, GpuProcess, i);
        if (is_mps_server(process))
            continue;
        Evidence origin = origin_of(origins, process->pid);
        if (process->computes || (origin == SEEN_JOB && !(process->mem_mib <= TOUCHED_ONLY_MIB)))
            run->evidence |= origin;
        if (origin == SEEN_JOB)
            run->resident_mhz = fmax(run->resident_mhz, reading->value[METRIC_CLOCK]);
        if (origin == SEEN_JOB && known(process->mem_mib))
            job_mem_mib = fmax(job_mem_mib, 0) + process->mem_mib;
    }
    run->evidence |= SEEN_LIST;
    run->job_mem_mib = fmax(run->job_mem_mib, job_mem_mib);
}

/* Utilisation trails, so a GPU that says it is idle is believed. */
bool watch_is_busy(const Reading *reading)
{
    double reasons = reading->value[METRIC_THROTTLE];
    return !(reading->value[METRIC_GPU_UTIL] < BUSY_PCT) &&
           !(known(reasons) && (unsigned)reasons & THROTTLE_IDLE);
}

static void add_load(GpuRun *run, const Reading *reading)
{
    const double *value = reading->value;
    spread_add(&run->mem_used_mib, value[METRIC_MEM_USED]);
    spread_add(&run->util_pct, value[METRIC_GPU_UTIL]);
    if (watch_is_busy(reading))
        spread_add(&run->clock_mhz, value[METRIC_CLOCK]);
    if (known(value[METRIC_THROTTLE]) && (unsigned)value[METRIC_THROTTLE] & THROTTLE_HEAT)
        run->hot = true;
}

static void add_idleness(Watch *watch, const Reading *reading)
{
    if (!watch_is_busy(reading)) {
        double step_s = fmax(reading->at_s - watch->idle.since_s, 0);
        watch->idle.s += step_s;
        watch->idle.j += step_s * reading->value[METRIC_POWER];
        watch->idle.since_s = reading->at_s;
        return;
    }
    if (!known(watch->idle.lead_s)) {
        watch->idle.lead_s = watch->idle.s;
        watch->idle.lead_j = watch->idle.j;
    }
    watch->idle.since_s = NAN;
    watch->idle.s = watch->idle.j = 0;
}

void watch_add(Watch *watch, const Reading *reading, Origins *origins, double ended_s)
{
    const double *value = reading->value;
    energy_track_add(&watch->track, energy_sample_of(reading));
    if (watch->ended)
        return;
    watch->run.lost |= reading->state == GPU_LOST;
    if (reading->at_s >= ended_s) {
        watch->at_end = watch->track;
        watch->ended = true;
        return;
    }
    /* In a slow answer that outlasts the job, its own processes would pass for strangers'. */
    if (known(value[METRIC_PROCESSES]) && isinf(ended_s))
        add_processes(&watch->run, reading, origins);
    if (origins->job)
        add_load(&watch->run, reading);
    else if (!known(watch->util_before))
        watch->util_before = reading->state == GPU_ASLEEP ? 0 : value[METRIC_GPU_UTIL];
    if (origins->job && value[METRIC_GPU_UTIL] >= BUSY_PCT)
        spread_add(&watch->utilised_mhz, value[METRIC_CLOCK]);
    if (origins->job && known(value[METRIC_GPU_UTIL]))
        add_idleness(watch, reading);
    trace_add(&watch->run.trace, reading->at_s - watch->track.first.at_s, value[METRIC_POWER]);
}

GpuRun watch_finish(const Watch *watch, const JobOutcome *outcome, SensorLag lag)
{
    GpuRun run = watch->run;
    if (run.clock_mhz.count == 0)
        run.clock_mhz = watch->utilised_mhz;
    run.energy = energy_between(watch->ended ? &watch->at_end : &watch->track, &watch->track,
                                outcome->started_s, outcome->ended_s, lag);
    double span_s = outcome->ended_s - outcome->started_s;
    run.working_w = (run.energy.mean_w * span_s - watch->idle.lead_j - watch->idle.j) /
                    (span_s - watch->idle.lead_s - watch->idle.s);
    if (attribution_is_busier(watch->util_before, spread_mean(&run.util_pct),
                              watch->track.first.power_w, run.energy.mean_w))
        run.evidence |= SEEN_ACTIVITY;
    return run;
}
