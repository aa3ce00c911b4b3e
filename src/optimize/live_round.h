/* One attempt at tuning a running job: a search among windows of settings, set between windows of
 * the baseline, and then confirmation pairs. */
#pragma once

#include "optimize/live_window.h"
#include "optimize/search.h"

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
