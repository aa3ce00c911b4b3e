/* One attempt at tuning a running job: a search among windows of settings, set between windows of
 * the baseline, and then confirmation pairs. */
#pragma once

#include "optimize/search.h"
#include "optimize/tuner_pairs.h"

/* Cuts a running job into windows that begin and end on its progress, and measures the time and
 * energy of a unit of work in each. */

/* A straight line through readings of energy. Its slope is the mean power, with far less of the
 * error that a sensor's steps put into the difference of two readings. */
typedef struct {
    double origin_s, origin_j;
    double count, s, j, ss, sj;
} LiveSlope;

typedef struct {
    double energy_j, seen_s; /* the last reading that differed from the one before */
    double taken_s;          /* when the sensor probably took it */
    double polled_s;         /* the last reading of any kind */
    double period_s;         /* the mean time between refreshes */
    unsigned refreshes;
} LiveSensor;

typedef struct {
    TunerRun unit; /* the energy is unknown if the sensor gave too little */
    double middle_s, seconds;
    double stretch_s; /* the usual time between reports */
    double pause_s;   /* how much longer than the others one stretch between reports took */
} LiveWindow;

typedef struct {
    double least_s;
    double steady_s; /* from when the readings show the present setting */
    LiveSensor sensor;
    struct {
        double began_s, at_s, units;
    } burst;         /* reports that have just arrived; `at_s` is unknown if none has */
    double reported; /* the last count that was believed */
    double fallen;   /* a lower one since, or unknown */
    double stride;   /* its last rise */
    double mark_s;   /* when the last burst ended */
    bool settled;    /* whether the window being filled, which the rest describes, counts */
    double began_s, units;
    unsigned stretches;
    struct {
        double seconds, units;
    } slowest;
    LiveSlope slope;
} LiveCutter;

void live_cutter_init(LiveCutter *cutter, double least_s);

/* Drops the open window. The next begins at the first progress after `settle_s` more. */
void live_cutter_restart(LiveCutter *cutter, double now_s, double settle_s);

/* Call this first whenever time has passed. True if a window is complete. */
bool live_cutter_advance(LiveCutter *cutter, double now_s, LiveWindow *window);

void live_cutter_energy(LiveCutter *cutter, double now_s, double energy_j);
void live_cutter_progress(LiveCutter *cutter, double now_s, double count);

enum { LIVE_MOST_PROBES = 6, LIVE_PROBES_A_BRACKET = 3, LIVE_MOST_FINDINGS = 4 };

typedef enum {
    LIVE_ROUND_SEARCHING,
    LIVE_ROUND_CONFIRMING,
    LIVE_ROUND_JUDGED,    /* it has a result */
    LIVE_ROUND_DISTURBED, /* the job changed under it, so its windows cannot be compared */
} LiveRoundState;

typedef struct {
    double setting;
    LiveWindow window;
} LiveProbe;

/* What the pairs of the latest rounds showed, for as long as the job stays the same. */
typedef struct {
    struct {
        double setting;
        TunerRun ratio;
    } found[LIVE_MOST_FINDINGS];
    unsigned count; /* the oldest are overwritten */
} LiveFindings;

/* Zero-initialise it before the first round. */
typedef struct {
    LiveRoundState state;
    double setting; /* for the next window */
    TunerResult result;

    Search *search; /* borrowed */
    TunerStandard standard;
    double tolerance;
    LiveProbe seen[2 * LIVE_MOST_PROBES + 1];
    unsigned count, probes;
    double winner;
    unsigned wanted_pairs;
    TunerPairs pairs;
    LiveFindings findings; /* kept from round to round */
} LiveRound;

/* Begins from a window of the baseline. Two windows of one setting whose times or energies differ
 * by more than the share `tolerance` disturb it. */
void live_round_begin(LiveRound *round, Search *search, const SearchGoal *goal, double tolerance,
                      const LiveWindow *baseline);

/* A window at `round->setting`, while it is searching or confirming. */
void live_round_add(LiveRound *round, const LiveWindow *window);

/* Goes on searching without a window at `round->setting`, which the search has excluded. */
void live_round_skip(LiveRound *round);

/* The larger of the logarithmic differences in time and in energy. */
double live_difference(TunerRun a, TunerRun b);
