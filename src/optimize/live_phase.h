/* The phases of a running job. Each is known by the time and power of a unit of its work at the
 * baseline, and has a curve that its comparisons have taught. */
#pragma once

#include "optimize/belief.h"
#include "optimize/live_account.h"

/* The time of a unit of limited work, and the power over it: as logarithms, either of themselves or
 * of their ratios to the baseline's. */
typedef struct {
    LiveFigure work, power;
} LiveLevel;

/* In thresholds: over 1, they differ by more than their doubt explains, and by enough to matter. */
double live_levels_distance(LiveLevel a, LiveLevel b);

/* Whether they differ by more than their doubt explains, and by enough to matter. */
bool live_levels_differ(LiveLevel a, LiveLevel b);

typedef struct {
    unsigned choice;
    LiveLevel ratio;
    double at_s; /* when it was last added to */
} LiveFinding;

/* Of some work at the baseline. */
typedef struct {
    double work_s, energy_j;
} LiveCost;

enum { LIVE_MOST_FINDINGS = 10, LIVE_MOST_PHASES = 8 };

typedef struct {
    bool exists;
    unsigned series;
    LiveLevel level;
    LiveFinding findings[LIVE_MOST_FINDINGS];
    unsigned finding_count;
    LiveLevel *curve;        /* a ratio for each choice */
    double fitted_s, seen_s; /* when last */
    double share;            /* of the recent time */
    double trusted_s;        /* its time since it last gave a surprise */
    LiveCost *unfolded;      /* for each choice: what is not in the whole job's curve yet */
} LivePhase;

/* The whole job's seen work, had it all run at one setting. */
typedef struct {
    LiveFigure work_s, energy_j;
} LiveFixed;

typedef struct {
    double *settings; /* the choices, ascending; the last is SEARCH_BASELINE */
    double *depths;
    unsigned baseline; /* its place among them */
    unsigned deepest;  /* the lowest that has been measured */
    SearchPrior prior;
    LivePhase all[LIVE_MOST_PHASES];
    const LivePhase *latest;
    double changes, seconds; /* from one phase to another, in the recent time */
    LiveFixed *fixed;        /* for each choice */
} LivePhases;

void live_phases_init(LivePhases *phases, const SearchGoal *goal);
void live_phases_clear(LivePhases *phases);

/* The job is no longer the same, so that no phase will be recognised. */
void live_phases_forget(LivePhases *phases);

/* What has been learnt was wrong, so the work so far has no part in the whole job's curve either.
 */
void live_phases_discard(LivePhases *phases);

/* The progress, or else this series of an estimate, has turned out to scatter so many times as much
 * as was thought. */
void live_phases_doubt(LivePhases *phases, unsigned series, double factor);

/* Drops the findings at settings above `limit`, which were not what they seemed. */
void live_phases_unlearn_above(LivePhases *phases, double limit);

/* A window at a choice, and whether a phase is known to look like that there. */
typedef struct {
    unsigned series, choice;
    LiveLevel level;
} LiveSight;

LiveLevel live_phase_expects(const LivePhase *phase, unsigned choice);

/* Whether the phase's curve is known well at this choice. */
bool live_phase_is_sure(const LivePhase *phase, unsigned choice);

/* The phase that looks like all of `sights`, or NULL. `likely` is tried first, and may be NULL. */
LivePhase *live_phases_find(LivePhases *phases, LivePhase *likely, const LiveSight *sights,
                            unsigned count);

/* Whether a setting of this depth can have given that ratio, so that the job need not have changed.
 */
bool live_ratio_is_possible(LiveLevel ratio, double depth);

/* The only recent phase, other than `left`, that could look like this at a setting where its curve
 * is not known well; or NULL. `ratio` is then to that phase's baseline. */
LivePhase *live_phases_deduce(LivePhases *phases, const LivePhase *left, const LiveSight *sight,
                              LiveLevel *ratio);

/* Notes that the job has just spent so long in this phase. */
void live_phases_visit(LivePhases *phases, LivePhase *phase, double seconds, double now_s);

/* It takes the place of the one that was seen longest ago. `like`, which may be NULL, lends it a
 * first guess. */
LivePhase *live_phases_add(LivePhases *phases, const LiveSight *baseline, const LivePhase *like,
                           double now_s);

/* What has been measured loses weight with time, and loses it all to a ratio that contradicts it.
 */
void live_phase_learn(LivePhases *phases, LivePhase *phase, unsigned choice, LiveLevel ratio,
                      double now_s);

/* Lets the doubt grow that comes with time. */
void live_phase_age(LivePhases *phases, LivePhase *phase, double now_s);

/* The lowest choice that the phase has a finding for. */
unsigned live_phase_deepest(const LivePhases *phases, const LivePhase *phase);

/* By its curve. */
LivePrice live_phase_price(const LivePhases *phases, const LivePhase *phase, unsigned choice);

/* Counts work that would have cost this much at the baseline towards the whole job. */
void live_phase_count(LivePhases *phases, LivePhase *phase, double work_s, double energy_j);

LiveFixed live_phases_fixed(const LivePhases *phases, unsigned choice);

/* Its work has changed, so what was known of it is only a first guess. */
void live_phase_doubt(const LivePhases *phases, LivePhase *phase);
