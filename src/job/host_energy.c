#include "job/host_energy.h"

#include "device/domain.h"

/* A meter whose steps are no longer than this is as quick as a GPU's own sensor. */
static const double QUICK_STEP_S = 0.2;

static const Gpu *gpu_at(const Usage *usage, guint i)
{
    return usage->sensors->gpus->pdata[i];
}

static unsigned count_used_in(const Usage *usage, const Meter *meter)
{
    unsigned count = 0;
    for (guint i = 0; i < usage->sensors->gpus->len; i++)
        count += usage->gpus[i].used &&
                 domain_is_in_meter(gpu_at(usage, i), usage->sensors->meters, meter);
    return count;
}

bool host_energy_counts(const Usage *usage, MeterGroup group, const Meter *meter)
{
    if (group == METERS_NONE || meter->group != group)
        return false;
    return group != METERS_MODULES || count_used_in(usage, meter) > 0;
}

bool host_energy_includes(MeterGroup group, const Gpu *gpu)
{
    return meters_include_gpus(group) || (group == METERS_RAPL && gpu->info.includes_cpu);
}

const char *host_energy_covers(const SensorSet *sensors, MeterGroup group)
{
    if (group == METERS_GPU_MODULES)
        return METERS_MODULE_COVERS;
    return group == METERS_NONE ? NULL : sensors->meters->covers[group];
}

static void add_energy(HostEnergy *sum, const Energy *energy, double lag_s)
{
    sum->joules = sum_known(sum->joules, energy->joules);
    sum->mean_w = sum_known(sum->mean_w, energy->mean_w);
    sum->error_j = sum_known(sum->error_j, energy->error_j + energy->mean_w * lag_s);
    sum->marks |= mark_if(energy->partial, MARK_PARTIAL);
}

/* Whether someone else computed on a GPU that is not the job's, but is in the meter. */
static bool is_shared(const Run *run, const Usage *usage, const Meter *meter)
{
    for (guint i = 0; i < usage->sensors->gpus->len; i++)
        if (!usage->gpus[i].used && run->gpus[i].evidence & SEEN_OTHER &&
            meters_include_gpus(meter->group) &&
            domain_is_in_meter(gpu_at(usage, i), usage->sensors->meters, meter))
            return true;
    return false;
}

static double step_s(const Meter *meter)
{
    return fmax(meter->lag.window_s, meter->lag.refresh_s);
}

HostEnergy host_energy_of(const Run *run, const Usage *usage, MeterGroup group)
{
    const Meters *meters = usage->sensors->meters;
    HostEnergy sum = {NAN, NAN, NAN, 0};
    for (guint i = 0; group == METERS_GPU_MODULES && i < usage->sensors->gpus->len; i++) {
        const Energy *module = &run->gpus[i].module;
        if (!usage->gpus[i].used)
            continue;
        add_energy(&sum, module, 0);
        sum.marks |= mark_if(module->counter_rejected, MARK_COUNTER_REJECTED) |
                     mark_if(module->rough, MARK_ROUGH);
    }
    for (guint i = 0; i < meters->all->len; i++) {
        const Meter *meter = meters->all->pdata[i];
        if (!host_energy_counts(usage, group, meter))
            continue;
        /* A counter has yet to show its last step. A mean is corrected for its lag, but a change
         * that is still inside it can move the result by an eighth of its window. */
        double lag_s = meter->lag.refresh_s + meter->lag.window_s / 8;
        add_energy(&sum, &run->meters[i], lag_s / run->executions);
        sum.marks |= mark_if(meters->incomplete[group], MARK_PARTIAL) |
                     mark_if(is_shared(run, usage, meter), MARK_SHARED) |
                     mark_if(run_is_too_short(run, step_s(meter)), MARK_TOO_SHORT);
    }
    return sum;
}

/* Whether a group is the right one to measure this job with. */

/* Whether the job uses all of each module that it is on. */
static bool fills_its_modules(const Usage *usage, const Gpu *gpu)
{
    const Meters *meters = usage->sensors->meters;
    for (guint i = 0; i < meters->all->len; i++) {
        const Meter *meter = meters->all->pdata[i];
        if (meter->scope == METER_MODULE && domain_is_in_meter(gpu, meters, meter))
            return count_used_in(usage, meter) == domain_gpus_per_module(gpu, meters);
    }
    return false;
}

/* RAPL's packages would bring in the sockets, GPUs and all, that the job does not use. */
static bool uses_every_socket(const Usage *usage, const Gpu *gpu)
{
    for (guint i = 0; i < gpu->machine->len; i++) {
        const Gpu *other = gpu->machine->pdata[i];
        guint place;
        if (other->info.includes_cpu &&
            !(g_ptr_array_find(usage->sensors->gpus, other, &place) && usage->gpus[place].used))
            return false;
    }
    return true;
}

static bool suits_gpu(const Usage *usage, MeterGroup group, const Gpu *gpu)
{
    switch (group) {
    case METERS_GPU_MODULES:
        return gpu->info.has_module;
    case METERS_MODULES:
        return fills_its_modules(usage, gpu);
    case METERS_GRACE:
        return !gpu->info.includes_cpu;
    case METERS_RAPL:
        return !gpu->info.includes_cpu || uses_every_socket(usage, gpu);
    default:
        return true;
    }
}

static bool suits_job(const Usage *usage, MeterGroup group)
{
    bool uses_any = false;
    for (guint i = 0; i < usage->sensors->gpus->len; i++) {
        if (usage->gpus[i].used && !suits_gpu(usage, group, gpu_at(usage, i)))
            return false;
        uses_any |= usage->gpus[i].used;
    }
    bool needs_gpu = group == METERS_GPU_MODULES || group == METERS_MODULES;
    return host_energy_covers(usage->sensors, group) && (uses_any || !needs_gpu);
}

/* Whether a group can be believed. */

/* The least that the parts of a group can have used: its GPUs, and its CPUs if they have meters. */
static double least_of_parts(const Run *run, const Usage *usage, MeterGroup group)
{
    bool is_machine = group == METERS_CRAY || group == METERS_ACPI || group == METERS_PSYS;
    double gpus_j = 0, sockets_j = 0;
    for (guint i = 0; i < usage->sensors->gpus->len; i++) {
        const Gpu *gpu = gpu_at(usage, i);
        const Energy *energy = &run->gpus[i].energy;
        bool is_part = is_machine ? domain_sensor_gpu(gpu) == gpu : usage_holds_energy(usage, i);
        double *sum_j = gpu->info.includes_cpu ? &sockets_j : &gpus_j;
        if (is_part && host_energy_includes(group, gpu))
            *sum_j = sum_known(*sum_j, energy->joules - energy->error_j);
    }
    double cpus_j = is_machine ? host_energy_of(run, usage, METERS_RAPL).joules : NAN;
    return gpus_j + max_known(sockets_j, cpus_j);
}

/* The time over which the group's slowest meter averages: by its own word, or as it was seen to. */
static double window_s(const HostChoice *choice, const Usage *usage, MeterGroup group)
{
    const GPtrArray *meters = usage->sensors->meters->all;
    double longest_s = choice->seen_window_s[group];
    for (guint i = 0; i < meters->len; i++)
        if (host_energy_counts(usage, group, meters->pdata[i]))
            longest_s = max_known(longest_s, step_s(meters->pdata[i]));
    return longest_s;
}

/* Only the first rise of load shows it, since after that a slow meter still holds the last run. */
static void learn_window(HostChoice *choice, const Run *run, const Usage *usage, MeterGroup group)
{
    const GPtrArray *meters = usage->sensors->meters->all;
    if (known(choice->seen_window_s[group]))
        return;
    for (guint i = 0; i < meters->len; i++)
        if (host_energy_counts(usage, group, meters->pdata[i]))
            choice->seen_window_s[group] =
                max_known(choice->seen_window_s[group], run->meter_windows_s[i]);
}

/* Why the group does not count, or NULL. */
static const char *find_problem(HostChoice *choice, const Run *run, const Usage *usage,
                                MeterGroup group)
{
    HostEnergy energy = host_energy_of(run, usage, group);
    double parts_j = least_of_parts(run, usage, group);
    if (group != METERS_RAPL && group != METERS_GPU_MODULES) {
        if (!known(energy.joules) || energy.marks & MARK_PARTIAL ||
            energy.joules > METER_MOST_W * (run->time_s + 1))
            return "its readings are impossible or missing";
        learn_window(choice, run, usage, group);
        double seconds = window_s(choice, usage, group);
        if (seconds > QUICK_STEP_S && run_is_too_short(run, seconds))
            return "it follows the load too slowly for a run of this length";
    }
    if (parts_j > 0 && !known(energy.joules))
        return "its readings are impossible or missing";
    if (is_below(energy.joules + energy.error_j, (1 - METER_CALIBRATION_SHARE) * parts_j))
        return "it reads less than the parts that it covers";
    return NULL;
}

static void choose(HostChoice *choice, const Run *run, const Usage *usage)
{
    choice->is_made = true;
    for (choice->group = 0; choice->group < METERS_NONE; choice->group++) {
        MeterGroup group = choice->group;
        if (!suits_job(usage, group))
            continue;
        choice->problems[group] = find_problem(choice, run, usage, group);
        if (!choice->problems[group])
            return;
        choice->has_rejected = true;
    }
}

void host_choice_update(SensorSet *sensors, const Run *run)
{
    /* Such a run is no data point, and may be too short or have gaps through no meter's fault. */
    if (!run_is_whole(run) || run->outcome.suspended)
        return;
    HostChoice *choice = &sensors->host;
    Usage usage;
    usage_init(&usage, sensors);
    usage_add(&usage, run);
    if (!choice->is_made) {
        choose(choice, run, &usage);
    } else if (choice->group != METERS_NONE && suits_job(&usage, choice->group)) {
        const char *problem = find_problem(choice, run, &usage, choice->group);
        choice->problems[choice->group] = problem;
        if (problem)
            host_choice_drop(choice);
    }
    usage_clear(&usage);
}

HostChoice host_choice_of(const Run *run, const Usage *usage)
{
    HostChoice choice = usage->sensors->host;
    if (!choice.is_made)
        choose(&choice, run, usage);
    return choice;
}

MeterGroup host_energy_quick_group(const SensorSet *sensors, const GPtrArray *gpus)
{
    bool has_modules = gpus->len > 0;
    for (guint i = 0; i < gpus->len; i++) {
        const GpuInfo *info = &((const Gpu *)gpus->pdata[i])->info;
        if (info->includes_cpu)
            return METERS_NONE;
        has_modules &= info->has_module;
    }
    if (has_modules)
        return METERS_GPU_MODULES;
    if (sensors->meters->covers[METERS_RAPL])
        return METERS_RAPL;
    for (guint i = 0; i < sensors->meters->all->len; i++) {
        const Meter *meter = sensors->meters->all->pdata[i];
        if (meter->group == METERS_GRACE &&
            (known(meter->impossible_w) || step_s(meter) > QUICK_STEP_S))
            return METERS_NONE;
    }
    return sensors->meters->covers[METERS_GRACE] ? METERS_GRACE : METERS_NONE;
}
