/* The workload. The GPU keeps count of its progress, so all that it does is wait. */
#include "cli/work.h"

#include "cli/commands.h"
#include "cli/workload.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum { IMAGES_PER_STEP = 10, BAR_WIDTH = 20, STREAM_TIME = 1000, STREAM_POWER };

/* The most by which a new clock or a death is noticed late. */
static const double LONGEST_SLEEP_S = 0.01;
static const double ROUNDING_S = 1e-7;

static void leave(const Plan *plan, Job **jobs, unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        workload_leave(plan->gpus.gpus[i], jobs[i]);
}

static bool join(const Plan *plan, uint64_t id, Job **jobs, GError **error)
{
    for (unsigned i = 0; i < plan->gpus.count; i++) {
        jobs[i] = workload_join(plan->gpus.gpus[i], plan, id, plan->startup_s == 0, error);
        if (!jobs[i]) {
            leave(plan, jobs, i);
            return false;
        }
    }
    return true;
}

/* Holds its memory, and leaves the GPUs idle. */
static void idle_until(const Plan *plan, Job **jobs, double until_s)
{
    for (bool ready = false; !ready;) {
        ready = sim_now_s() >= until_s;
        for (unsigned i = 0; i < plan->gpus.count; i++) {
            sim_gpu_lock(plan->gpus.gpus[i]);
            sim_gpu_set_working(plan->gpus.gpus[i], jobs[i], ready);
            sim_gpu_unlock(plan->gpus.gpus[i]);
        }
        if (!ready)
            sim_sleep(fmax(fmin(until_s - sim_now_s(), LONGEST_SLEEP_S), 0));
    }
}

/* Waits until the slowest GPU has done `work_s` in all, so lateness does not add up over steps. */
static void wait_for(const Plan *plan, Job **jobs, double work_s)
{
    for (;;) {
        double left_s = 0;
        for (unsigned i = 0; i < plan->gpus.count; i++) {
            sim_gpu_lock(plan->gpus.gpus[i]);
            Progress progress = sim_gpu_progress(plan->gpus.gpus[i], jobs[i]);
            sim_gpu_unlock(plan->gpus.gpus[i]);
            left_s = fmax(left_s, (work_s - progress.done_s) / progress.speed);
        }
        if (left_s < ROUNDING_S)
            return;
        sim_sleep(fmin(left_s, LONGEST_SLEEP_S));
    }
}

static void show_progress(const Plan *plan, uint64_t step, FILE *out, FILE *err)
{
    if (plan->progress == PROGRESS_LINES) {
        fprintf(out, "step %" PRIu64 "/%" PRIu64 "\n", step, plan->steps);
        if (!plan->buffered)
            fflush(out);
    } else if (plan->progress == PROGRESS_BAR) {
        int pct = (int)(100 * step / plan->steps);
        fprintf(err, "\r%3d%%|%-*.*s| %" PRIu64 "/%" PRIu64 "%s", pct, BAR_WIDTH,
                pct * BAR_WIDTH / 100, "####################", step, plan->steps,
                step == plan->steps ? "\n" : "");
    }
}

/* The draw depends on the run's number: repeats differ, yet a whole session can be replayed. */
static double noise_factor(const Plan *plan, uint64_t stream, uint64_t id)
{
    return exp(physics_noise(plan->seed, stream, id) * plan->noise_pct / 100);
}

int work_run(char **args, FILE *out, FILE *err, const bool *is_cancelled, GError **error)
{
    Plan plan;
    if (!plan_parse(args, &plan, error))
        return ERROR_FAILED;
    uint64_t id = ++plan.machine->workloads_started;
    plan.step_s *= noise_factor(&plan, STREAM_TIME, id);
    plan.load.power_scale = noise_factor(&plan, STREAM_POWER, id);
    Job *jobs[MAX_GPUS];
    if (!join(&plan, id, jobs, error))
        return ERROR_FAILED;
    if (plan.startup_s > 0)
        idle_until(&plan, jobs, sim_now_s() + plan.startup_s);
    double start_s = sim_now_s();
    for (uint64_t step = 1; step <= plan.steps && !*is_cancelled; step++) {
        wait_for(&plan, jobs, (double)step * plan.step_s);
        show_progress(&plan, step, out, err);
        if (plan.pace_s > 0)
            idle_until(&plan, jobs, start_s + (double)step * plan.pace_s);
    }
    double images = (double)plan.steps * IMAGES_PER_STEP, elapsed_s = sim_now_s() - start_s;
    leave(&plan, jobs, plan.gpus.count);
    fprintf(out, "done: %.0f images, %.1f images/s\n", images, images / elapsed_s);
    return plan.exit_status;
}

int command_work(char **args, GError **error)
{
    return work_run(args, stdout, stderr, &(bool){false}, error);
}
