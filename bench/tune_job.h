/* A long job on a curve, with a sensor that steps and trails, and the live tuner replayed on it.
 * The benchmark and the unit tests share this. */
#pragma once

#include "optimize/live.h"
#include "tune_curve.h"

/* Fields that are left 0 do nothing. Times are those at the baseline. */
typedef struct {
    const Curve *curve;
    double limit_pct;
    unsigned steps;
    double step_s;
    double noise_pct;       /* of each step's time and power */
    double idle_start_s;    /* before the first step */
    unsigned slow_steps;    /* the first takes three times as long, and the rest fall to normal */
    double sensor_window_s; /* the sensor's mean is over this; at most 1 s */
    double poll_s;          /* at least 20 ms */
    double drift_pct;       /* steps grow this much longer over the job */
    unsigned pause_every;   /* steps */
    double pause_s;
    bool pauses_work;      /* they are spent on `later`, and not idle */
    unsigned recall_every; /* steps after which a line names step 0 */
    unsigned epoch;        /* steps after which the count begins again */
    unsigned report_every; /* steps; the count jumps */
    unsigned flush_every;  /* steps; their reports come together */
    unsigned change_at;    /* the step from which the job follows `later` */
    const Curve *later;
    double refused_below; /* lower settings do not hold */
} LongJob;

/* "Plain" is at the baseline throughout, and "best" at the best fixed setting. */
typedef struct {
    LiveResult result;
    TunerRun tuned, plain, best;
    double lowest, last; /* of the settings that were ordered */
} LongJobOutcome;

#define JOB_IDLE_W 60.0
#define JOB_BUSY_W 300.0
#define JOB_REFRESH_S 0.1

typedef struct {
    const LongJob *job;
    Live *live;
    GRand *random;
    LongJobOutcome outcome;
    double poll_s, refresh_s;
    double recent_j[11], sensor_j; /* the true energy at the last refreshes, latest first */
} Replay;

static inline void replay_obey(Replay *replay, LiveOrder order)
{
    while (order.setting != SEARCH_BASELINE && order.setting < replay->job->refused_below)
        order = live_reject(replay->live, replay->outcome.tuned.time_s);
    replay->outcome.last = order.setting;
    if (order.setting != SEARCH_BASELINE)
        replay->outcome.lowest = fmin(replay->outcome.lowest, order.setting);
}

/* Lets up to `seconds` pass, stopping at the next refresh or poll. Returns how much did. */
static inline double replay_pass(Replay *replay, double seconds, double power_w)
{
    TunerRun *now = &replay->outcome.tuned;
    double until_s = fmin(now->time_s + seconds, fmin(replay->poll_s, replay->refresh_s));
    double passed_s = until_s - now->time_s;
    *now = (TunerRun){until_s, now->energy_j + passed_s * power_w};
    if (until_s == replay->refresh_s) {
        size_t span = MAX(1, lround(replay->job->sensor_window_s / JOB_REFRESH_S));
        for (size_t i = span; i > 0; i--)
            replay->recent_j[i] = replay->recent_j[i - 1];
        replay->recent_j[0] = now->energy_j;
        replay->sensor_j += (replay->recent_j[0] - replay->recent_j[span]) / span;
        replay->refresh_s += JOB_REFRESH_S;
    }
    if (until_s == replay->poll_s) {
        replay_obey(replay, live_energy(replay->live, until_s, replay->sensor_j));
        replay->poll_s +=
            fmax(replay->job->poll_s, 0.02) + g_rand_double_range(replay->random, 0, 0.002);
    }
    return passed_s;
}

static inline void run_add(TunerRun *total, double seconds, double power_w)
{
    total->time_s += seconds;
    total->energy_j += seconds * power_w;
}

static inline void replay_idle(Replay *replay, double seconds)
{
    run_add(&replay->outcome.plain, seconds, JOB_IDLE_W);
    run_add(&replay->outcome.best, seconds, JOB_IDLE_W);
    while (seconds > 1e-9)
        seconds -= replay_pass(replay, seconds, JOB_IDLE_W);
}

/* Work that takes `seconds` at the baseline of the job's first curve. */
static inline void replay_work(Replay *replay, const Curve *curve, double best, double seconds)
{
    TunerRun unit = curve_at(replay->job->curve, SEARCH_BASELINE);
    double watts = JOB_BUSY_W * unit.time_s / unit.energy_j;
    double work = seconds / unit.time_s * scatter(replay->random, replay->job->noise_pct);
    watts *= scatter(replay->random, replay->job->noise_pct);
    TunerRun run = curve_at(curve, SEARCH_BASELINE);
    run_add(&replay->outcome.plain, work * run.time_s, watts * run.energy_j / run.time_s);
    run = curve_at(curve, best);
    run_add(&replay->outcome.best, work * run.time_s, watts * run.energy_j / run.time_s);
    for (double setting = NAN; work * run.time_s > 1e-9;) {
        if (setting != replay->outcome.last)
            run = curve_at(curve, setting = replay->outcome.last);
        work -=
            replay_pass(replay, work * run.time_s, watts * run.energy_j / run.time_s) / run.time_s;
    }
}

static inline void replay_report(Replay *replay, unsigned done)
{
    const LongJob *job = replay->job;
    unsigned flush = MAX(job->flush_every, 1);
    if (done % flush != 0 || done % MAX(job->report_every, 1) != 0)
        return;
    for (unsigned step = done - flush + 1; step <= done; step++)
        replay_obey(replay, live_progress(replay->live, replay->outcome.tuned.time_s,
                                          job->epoch ? (step - 1) % job->epoch + 1 : step));
}

static inline LongJobOutcome long_job_tune(const LongJob *job, GRand *random)
{
    SearchGoal goal = curve_goal(job->curve, job->limit_pct);
    double lag_s = (fmax(job->sensor_window_s, JOB_REFRESH_S) + JOB_REFRESH_S) / 2;
    g_autoptr(Live) live = live_new(&goal, (LiveTiming){NAN, lag_s}, 0);
    Replay replay = {job, live, random, .outcome.lowest = INFINITY,
                     .refresh_s = g_rand_double_range(random, 0, JOB_REFRESH_S)};
    double best = curve_best(job->curve, job->limit_pct);
    replay_idle(&replay, job->idle_start_s);
    for (unsigned step = 0; step < job->steps; step++) {
        double seconds = job->step_s * (1 + job->drift_pct / 100 * step / job->steps);
        if (step < job->slow_steps)
            seconds *= 3 - 2.0 * step / job->slow_steps;
        bool changed = job->later && !job->pauses_work && step >= job->change_at;
        replay_work(&replay, changed ? job->later : job->curve, best, seconds);
        replay_report(&replay, step + 1);
        if (job->recall_every && step % job->recall_every == 0)
            replay_obey(&replay, live_progress(live, replay.outcome.tuned.time_s, 0));
        if (!job->pause_every || (step + 1) % job->pause_every != 0)
            continue;
        if (job->pauses_work)
            replay_work(&replay, job->later, best, job->pause_s);
        else
            replay_idle(&replay, job->pause_s);
    }
    replay.outcome.result = live_result(live);
    return replay.outcome;
}

/* 2,000 steps, after 3 s of idling and with 30 slow ones, each scattering by 1%. */
static inline LongJob long_job_usual(const Curve *curve, double limit_pct, double step_s)
{
    return (LongJob){curve,           limit_pct, 2000, step_s, .noise_pct = 1, .idle_start_s = 3,
                     .slow_steps = 30};
}

/* The part of the best fixed setting's saving that the tuner got. */
static inline double outcome_share_pct(const LongJobOutcome *outcome)
{
    return 100 * (outcome->plain.energy_j - outcome->tuned.energy_j) /
           (outcome->plain.energy_j - outcome->best.energy_j);
}

static inline double outcome_slowdown_pct(const LongJobOutcome *outcome)
{
    return 100 * (outcome->tuned.time_s / outcome->plain.time_s - 1);
}

static inline double outcome_saved_pct(const LongJobOutcome *outcome)
{
    return 100 * (1 - outcome->tuned.energy_j / outcome->plain.energy_j);
}
