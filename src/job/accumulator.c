#include "job/accumulator.h"

#include "device/throttle.h"

/* A reading stands for the time since the last one, up to this. */
static const double LONGEST_HOLD_S = 1.5;

/* A sensor may average the power over this long. */
static const double SETTLED_S = 1;

static void add_processes(GpuRun *run, const Reading *reading)
{
    double job_mem_mib = NAN;
    for (guint i = 0; i < reading->processes->len; i++) {
        const GpuProcess *process = &g_array_index(reading->processes, GpuProcess, i);
        if (owners_is_at_work(process))
            run->evidence |= (Evidence)process->owner;
        if (process->owner != OWNER_JOB)
            continue;
        run->resident_mhz = max_known(run->resident_mhz, reading->value[METRIC_CLOCK]);
        job_mem_mib = sum_known(job_mem_mib, process->mem_mib);
    }
    run->evidence |= SEEN_LIST;
    run->job_mem_mib = max_known(run->job_mem_mib, job_mem_mib);
}

static void add_idleness(GpuAccumulator *gpu, const Reading *reading)
{
    if (!reading_is_busy(reading)) {
        double step_s = max_known(reading->at_s - gpu->idle.since_s, 0);
        gpu->idle.s += step_s;
        gpu->idle.j += step_s * reading->value[METRIC_POWER];
        gpu->idle.since_s = reading->at_s;
        return;
    }
    if (!known(gpu->idle.lead_s)) {
        gpu->idle.lead_s = gpu->idle.s;
        gpu->idle.lead_j = gpu->idle.j;
    }
    gpu->idle.since_s = NAN;
    gpu->idle.s = gpu->idle.j = 0;
}

static void add_rest(GpuAccumulator *gpu, const Reading *reading)
{
    gpu->util_pct = reading->value[METRIC_GPU_UTIL];
    gpu->rest.since_s = gpu->util_pct == 0 ? min_known(gpu->rest.since_s, reading->at_s) : NAN;
    double rested_s = reading->at_s - gpu->rest.since_s;
    /* The utilisation lags, so a reading is known to be of rest only once the next is too. */
    if (rested_s > 0)
        spread_add(rested_s > SETTLED_S ? &gpu->rest.settled_w : &gpu->rest.brief_w,
                   gpu->rest.last_w);
    gpu->rest.last_w = reading->value[METRIC_POWER];
}

static double idle_w_of(const GpuAccumulator *gpu)
{
    if (gpu->rest.settled_w.count > 0)
        return spread_mean(&gpu->rest.settled_w);
    if (gpu->rest.brief_w.count > 0)
        return spread_min(&gpu->rest.brief_w);
    return gpu->util_before == 0 ? gpu->start.last.power_w : NAN;
}

/* Readings come at varying rates, so each counts by the milliseconds that it stands for. */
static void add_load(GpuAccumulator *gpu, const Reading *reading)
{
    const double *value = reading->value;
    GpuRun *run = &gpu->run;
    guint64 ms = (guint64)CLAMP(1000 * (reading->at_s - gpu->read_s), 1, 1000 * LONGEST_HOLD_S);
    /* A GPU that is not the job's has readings of its memory alone between the others. */
    if (!known(value[METRIC_GPU_UTIL]) && !known(value[METRIC_CLOCK])) {
        spread_add(&run->mem_used_mib, value[METRIC_MEM_USED]);
        return;
    }
    /* A live tuning reads the clock alone between the others. */
    if (!known(value[METRIC_GPU_UTIL]) && !known(value[METRIC_PROCESSES]) &&
        !known(value[METRIC_MEM_USED]))
        return;
    gpu->read_s = reading->at_s;
    spread_add_times(&run->mem_used_mib, value[METRIC_MEM_USED], ms);
    spread_add_times(&run->util_pct, value[METRIC_GPU_UTIL], ms);
    if (reading_is_busy(reading))
        spread_add_times(&run->clock_mhz, value[METRIC_CLOCK], ms);
    if (value[METRIC_GPU_UTIL] >= READING_BUSY_PCT)
        spread_add_times(&gpu->utilised_mhz, value[METRIC_CLOCK], ms);
    if (known(value[METRIC_THROTTLE]) && (unsigned)value[METRIC_THROTTLE] & THROTTLE_HEAT)
        run->hot = true;
    if (!known(value[METRIC_GPU_UTIL]))
        return;
    add_idleness(gpu, reading);
    add_rest(gpu, reading);
}

static void add_reading(GpuAccumulator *gpu, const Reading *reading, double start_s,
                        bool is_running)
{
    gpu->run.lost |= reading->state == GPU_LOST;
    if (known(reading->value[METRIC_PROCESSES]))
        add_processes(&gpu->run, reading);
    if (is_running)
        add_load(gpu, reading);
    if (!known(reading->value[METRIC_POWER]))
        return;
    double at_s = fmax(reading->at_s - start_s, 0);
    power_trace_add(&gpu->run.trace, at_s, reading->value[METRIC_POWER],
                    at_s - gpu->power_read_s <= LONGEST_HOLD_S);
    gpu->power_read_s = at_s;
}

void accumulator_init(Accumulator *accumulator, const SensorSet *sensors, const Snapshot *first,
                      bool is_running)
{
    guint meter_count = sensors->meters->all->len;
    *accumulator =
        (Accumulator){sensors, first, g_new(GpuAccumulator, first->gpu_count),
                      g_new(EnergyTrack, meter_count), g_new(MeterResponse, meter_count)};
    for (guint i = 0; i < first->gpu_count; i++) {
        const Reading *reading = &first->gpus[i].gpu->reading;
        GpuAccumulator *gpu = &accumulator->gpus[i];
        *gpu = (GpuAccumulator){
            .run = {.job_mem_mib = NAN, .resident_mhz = NAN},
            .start = first->gpus[i].state.track,
            .module_start = first->gpus[i].module.track,
            .util_before = reading->state == GPU_ASLEEP ? 0 : reading->value[METRIC_GPU_UTIL],
            .read_s = first->at_s,
            .idle = {.since_s = NAN, .lead_s = NAN},
            .rest.since_s = NAN,
            .util_pct = NAN,
        };
        add_reading(gpu, reading, first->at_s, is_running);
    }
    for (guint i = 0; i < meter_count; i++) {
        accumulator->meter_starts[i] = first->meter_states[i].track;
        meter_response_init(&accumulator->meter_responses[i], first, i);
    }
}

void accumulator_clear(Accumulator *accumulator)
{
    g_free(accumulator->gpus);
    g_free(accumulator->meter_starts);
    g_free(accumulator->meter_responses);
}

void accumulator_add(Accumulator *accumulator, const Snapshot *snapshot)
{
    accumulator->snapshot = snapshot;
    for (guint i = 0; i < snapshot->gpu_count; i++)
        if (snapshot->gpus[i].gpu->fresh)
            add_reading(&accumulator->gpus[i], &snapshot->gpus[i].gpu->reading, snapshot->start_s,
                        true);
    for (guint i = 0; i < accumulator->sensors->meters->all->len; i++)
        meter_response_add(&accumulator->meter_responses[i], snapshot, i);
}

bool accumulator_is_busy(const Accumulator *accumulator)
{
    bool is_seen = false, is_busy = false, is_any_busy = false;
    for (guint i = 0; i < accumulator->snapshot->gpu_count; i++) {
        const GpuAccumulator *gpu = &accumulator->gpus[i];
        bool is_ours = gpu->run.evidence & SEEN_JOB;
        is_seen |= is_ours;
        is_busy |= is_ours && gpu->util_pct != 0;
        is_any_busy |= gpu->util_pct != 0;
    }
    return is_seen ? is_busy : is_any_busy;
}

static GpuRun finish_gpu(const GpuAccumulator *gpu, const GpuSnapshot *last,
                         const JobOutcome *outcome)
{
    GpuRun run = gpu->run;
    run.lost |= last->gpu->reading.state == GPU_LOST;
    if (run.clock_mhz.count == 0)
        run.clock_mhz = gpu->utilised_mhz;
    run.energy =
        energy_between(&gpu->start, outcome->started_s, &last->state.track, outcome->ended_s);
    run.module = energy_between(&gpu->module_start, outcome->started_s, &last->module.track,
                                outcome->ended_s);
    double span_s = outcome->ended_s - outcome->started_s;
    /* A chip's counter may cover the GPU alone, which is too near the module for other checks. */
    if (is_below(fabs(run.module.counter_j - run.energy.joules),
                 fabs(run.module.counter_j - run.module.integral_j) / 2)) {
        run.module.joules = run.module.integral_j;
        run.module.mean_w = run.module.joules / span_s;
        run.module.source = ENERGY_INTEGRAL;
    }
    run.working_w = (run.energy.mean_w * span_s - gpu->idle.lead_j - gpu->idle.j) /
                    (span_s - gpu->idle.lead_s - gpu->idle.s);
    run.before_w = gpu->start.last.power_w;
    run.idle_w = idle_w_of(gpu);
    /* The power of a card with two dies rises with the work of either. */
    double power_before_w = domain_kind(last->gpu) == DOMAIN_DIES ? NAN : gpu->start.last.power_w;
    if (attribution_is_busier(gpu->util_before, spread_mean(&run.util_pct), power_before_w,
                              run.energy.mean_w))
        run.evidence |= SEEN_ACTIVITY;
    return run;
}

void accumulator_finish(const Accumulator *accumulator, const Snapshot *last, Run *run)
{
    for (guint i = 0; i < last->gpu_count; i++) {
        run->gpus[i] = finish_gpu(&accumulator->gpus[i], &last->gpus[i], &run->outcome);
        run->gpus[i].identity = gpu_identity(last->gpus[i].gpu);
    }
    for (guint i = 0; i < last->gpu_count; i++) {
        const GpuRun *sensor = &run->gpus[sensor_set_place_of_sensor(accumulator->sensors, i)];
        run->gpus[i].energy = sensor->energy;
        run->gpus[i].working_w = sensor->working_w;
        run->gpus[i].before_w = sensor->before_w;
        run->gpus[i].idle_w = sensor->idle_w;
        run->gpus[i].trace = sensor->trace;
    }
    const GPtrArray *meters = accumulator->sensors->meters->all;
    for (guint i = 0; i < meters->len; i++) {
        run->meters[i] = energy_between(&accumulator->meter_starts[i], run->outcome.started_s,
                                        &last->meter_states[i].track, run->outcome.ended_s);
        run->meter_windows_s[i] =
            meter_response_window_s(&accumulator->meter_responses[i], meters->pdata[i]);
    }
}
