/* Each worker keeps the time at which its last action should have ended, and begins the next from
 * there. So late wake-ups do not add up, and the job takes the time that is predicted. */
#include "script/runner.h"

#include "base/units.h"
#include "cli/workload.h"
#include "script/printer.h"
#include "script/service_page.h"

#include <math.h>

static const double LONGEST_SLEEP_S = 0.25, ROUNDING_S = 1e-7;

/* A step may end this much before it is noticed, if the clock rises meanwhile. */
static const double LATE_S = 0.002;

typedef enum { BEGIN_STAGE, STARTED_UP, BEGIN_STEP, ARRIVED, WORKING, END_STEP, ENDED } Action;

typedef struct {
    const Worker *worker;
    const Script *script;
    Printer printer;
    uint64_t id;
    Action next;
    guint stage;
    uint64_t step;
    double at_s, due_s; /* when the next action should begin, and when to wake for it */
    double opened_s;    /* when the service began */
    Service *service;   /* while a stage serves tokens */
    Load step_load;     /* of its present step */
    /* By the GPU's index. */
    Job *jobs[MAX_GPUS];
    const Load *loads[MAX_GPUS]; /* NULL while it idles */
    double goals_s[MAX_GPUS];    /* the work done at which the step ends */
} Runner;

static void set_load(Runner *runner, SimGpu *gpu, const Load *load)
{
    Job *job = runner->jobs[gpu->index];
    if (load == runner->loads[gpu->index])
        return;
    runner->loads[gpu->index] = load;
    sim_gpu_lock(gpu);
    if (load)
        job->load = *load;
    job->working = load != NULL;
    sim_gpu_update(gpu);
    sim_gpu_unlock(gpu);
}

/* Puts the load on the plan's GPUs and idles the others; all of them if `load` is NULL. */
static void set_loads(Runner *runner, const Plan *plan, const Load *load)
{
    for (unsigned i = 0; i < runner->worker->gpus.count; i++) {
        SimGpu *gpu = runner->worker->gpus.gpus[i];
        set_load(runner, gpu, load && visible_has(&plan->gpus, gpu) ? load : NULL);
    }
}

static void wait_until(Runner *runner, double until_s, Action next, const Plan *plan,
                       const Load *load)
{
    runner->next = next;
    if (until_s <= runner->at_s)
        return;
    set_loads(runner, plan, load);
    runner->at_s = runner->due_s = until_s;
}

static void idle_until(Runner *runner, double until_s, Action next)
{
    wait_until(runner, until_s, next, NULL, NULL);
}

static bool join(Runner *runner, const Plan *plan, GError **error)
{
    for (unsigned i = 0; i < plan->gpus.count; i++) {
        SimGpu *gpu = plan->gpus.gpus[i];
        runner->id = runner->id ?: ++plan->machine->workloads_started;
        Job **job = &runner->jobs[gpu->index];
        if (!*job && !(*job = workload_join(gpu, plan, runner->id, false, error)))
            return false;
    }
    return true;
}

static void close_service(Runner *runner)
{
    if (runner->service)
        service_page_publish(NULL);
    g_clear_pointer(&runner->service, service_free);
}

static void end_worker(Runner *runner)
{
    close_service(runner);
    printer_finish(&runner->printer, runner->at_s);
    for (unsigned i = 0; i < runner->worker->gpus.count; i++) {
        SimGpu *gpu = runner->worker->gpus.gpus[i];
        if (runner->jobs[gpu->index])
            workload_leave(gpu, g_steal_pointer(&runner->jobs[gpu->index]));
    }
    runner->next = ENDED;
    runner->due_s = INFINITY;
}

/* When a GPU will have done its part of a step, at its present speed and at the best. */
typedef struct {
    double now_s, ends_s, earliest_s;
} Outlook;

static Outlook follow_part(Runner *runner, SimGpu *gpu, double work_s, bool begins)
{
    sim_gpu_lock(gpu);
    Progress progress = sim_gpu_progress(gpu, runner->jobs[gpu->index]);
    sim_gpu_unlock(gpu);
    double now_s = progress.since_s, *goal_s = &runner->goals_s[gpu->index];
    if (begins)
        *goal_s = progress.done_s + work_s - (now_s - runner->at_s) * progress.speed;
    double left_s = *goal_s - progress.done_s;
    return (Outlook){now_s, now_s + left_s / progress.speed,
                     now_s + left_s / fmax(progress.speed, 1)};
}

/* The GPUs are in lockstep, so the step ends when the slowest is done. */
static void follow_step(Runner *runner, const Phase *phase, double work_s, bool begins)
{
    const Visible *gpus = &phase->plan.gpus;
    double ends_s = runner->at_s, earliest_s = runner->at_s, now_s = runner->at_s;
    double part_ends_s[MAX_GPUS];
    for (unsigned i = 0; i < gpus->count; i++) {
        part_ends_s[i] = -INFINITY;
        if (runner->loads[gpus->gpus[i]->index] == phase->spin)
            continue;
        Outlook part = follow_part(runner, gpus->gpus[i], work_s * phase->parts[i], begins);
        now_s = part.now_s;
        part_ends_s[i] = part.ends_s;
        ends_s = fmax(ends_s, part.ends_s);
        earliest_s = fmax(earliest_s, part.earliest_s);
    }
    if (ends_s < now_s + ROUNDING_S) {
        runner->at_s = runner->due_s = ends_s;
        runner->next = END_STEP;
        return;
    }
    runner->next = WORKING;
    runner->due_s = fmin(ends_s, earliest_s + LATE_S);
    for (unsigned i = 0; phase->spin && i < gpus->count; i++)
        if (part_ends_s[i] < now_s + ROUNDING_S)
            set_load(runner, gpus->gpus[i], phase->spin);
        else
            runner->due_s = fmin(runner->due_s, part_ends_s[i]);
}

static void do_step(Runner *runner, const Phase *phase, const Step *step)
{
    bool begins = runner->next == ARRIVED;
    if (begins)
        set_loads(runner, &phase->plan, step_load(phase, step));
    follow_step(runner, phase, step->work_s, begins);
    if (runner->next == END_STEP)
        wait_until(runner, runner->at_s + phase->gap_s, END_STEP, &phase->plan, phase->spin);
}

static void begin_token_step(Runner *runner, const Phase *phase)
{
    double work_s = service_begin_step(runner->service, runner->at_s, &runner->step_load);
    /* The load is at the same address, and has changed. */
    for (unsigned i = 0; i < phase->plan.gpus.count; i++)
        runner->loads[phase->plan.gpus.gpus[i]->index] = NULL;
    set_loads(runner, &phase->plan, &runner->step_load);
    follow_step(runner, phase, work_s, true);
}

static void serve_tokens(Runner *runner, const Stage *stage, Cost *cost)
{
    if (runner->next == WORKING) {
        follow_step(runner, stage->phase, 0, false);
        return;
    }
    if (runner->next == ARRIVED) {
        begin_token_step(runner, stage->phase);
        service_page_publish(runner->service);
        return;
    }
    if (runner->next == STARTED_UP) {
        runner->service = service_new(runner->script, runner->worker, stage, runner->at_s, cost);
        runner->step_load = stage->phase->plan.load;
    } else if (runner->next == END_STEP) {
        service_end_step(runner->service, runner->at_s);
    }
    service_page_publish(runner->service);
    double next_s = service_next_s(runner->service, runner->at_s);
    if (known(next_s)) {
        idle_until(runner, next_s, ARRIVED);
    } else if (runner->at_s < service_closes_s(runner->service)) {
        idle_until(runner, service_closes_s(runner->service), BEGIN_STEP);
    } else {
        close_service(runner);
        runner->stage++;
        runner->next = BEGIN_STAGE;
    }
}

static bool act(Runner *runner, Cost *cost, GError **error)
{
    const Worker *worker = runner->worker;
    if (runner->stage == worker->stages->len) {
        end_worker(runner);
        return true;
    }
    const Stage *stage = &g_array_index(worker->stages, Stage, runner->stage);
    const Plan *plan = &stage->phase->plan;
    const Step *step = runner->step < plan->steps ? stage_step(worker, stage, runner->step) : NULL;
    double arrival_s = step && plan->pace_s > 0 ? runner->opened_s + step->arrival_s : 0;
    if (runner->next == BEGIN_STAGE) {
        idle_until(runner, runner->at_s + plan->startup_s, STARTED_UP);
        return join(runner, plan, error);
    }
    if (stage->phase->service) {
        serve_tokens(runner, stage, cost);
    } else if (runner->next == STARTED_UP) {
        runner->opened_s = stage->opens_service ? runner->at_s : runner->opened_s;
        printer_begin_stage(&runner->printer, stage, runner->at_s);
        runner->next = BEGIN_STEP;
    } else if (!step) {
        printer_end_stage(&runner->printer, stage, runner->at_s);
        runner->stage++;
        runner->step = 0;
        runner->next = BEGIN_STAGE;
    } else if (runner->next == BEGIN_STEP) {
        idle_until(runner, arrival_s, ARRIVED);
    } else if (runner->next == END_STEP) {
        if (plan->pace_s > 0)
            cost_add_request(cost, runner->at_s - arrival_s);
        printer_end_step(&runner->printer, stage, runner->at_s);
        runner->step++;
        runner->next = BEGIN_STEP;
    } else {
        do_step(runner, stage->phase, step);
    }
    return true;
}

/* Adds the GPUs' running totals to the cost, or with a `sign` of -1 takes them from it. */
static void add_totals(const Script *script, double sign, Cost *cost)
{
    for (const Worker *w = script->workers; w < script->workers + script->worker_count; w++)
        for (unsigned i = 0; i < w->gpus.count; i++) {
            SimGpu *gpu = w->gpus.gpus[i];
            sim_gpu_lock(gpu);
            Moment now = history_at(&gpu->history, gpu->now_s);
            sim_gpu_unlock(gpu);
            cost->energy_j += sign * now.energy_j;
            cost->busy_s += sign * now.busy_s;
        }
    cost->time_s += sign * sim_now_s();
}

bool runner_run(const Script *script, FILE *out, FILE *err, const bool *is_cancelled, Cost *cost,
                GError **error)
{
    g_autofree Runner *runners = g_new0(Runner, script->worker_count);
    Runner *end = runners + script->worker_count;
    add_totals(script, -1, cost);
    double now_s = sim_now_s();
    for (unsigned i = 0; i < script->worker_count; i++)
        runners[i] =
            (Runner){&script->workers[i], script, .printer = {&script->workers[i], out, err},
                     .at_s = now_s, .due_s = now_s};
    bool is_well = true;
    while (is_well && !*is_cancelled) {
        Runner *first = runners;
        for (Runner *runner = runners; runner < end; runner++)
            first = runner->due_s < first->due_s ? runner : first;
        if (first->next == ENDED)
            break;
        if (first->due_s > now_s)
            now_s = sim_now_s();
        if (first->due_s > now_s)
            sim_sleep(fmin(first->due_s - now_s, LONGEST_SLEEP_S));
        else
            is_well = act(first, cost, error);
    }
    for (Runner *runner = runners; runner < end; runner++)
        end_worker(runner);
    add_totals(script, 1, cost);
    return is_well;
}
