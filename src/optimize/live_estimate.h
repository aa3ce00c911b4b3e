/* When the live tuner goes by the GPUs' counters in place of the job's progress, and how well they
 * agree with it otherwise. */
#pragma once

#include "optimize/live.h"
#include "optimize/live_noise.h"

/* Zero-initialise it. */
typedef struct {
    LiveSignals signals;
    SpeedSignal in_use;
    double heard_s;              /* when the job last reported progress, or 0 */
    double used_s[SIGNAL_COUNT]; /* the busy time that each has covered */
    double margin_s,
        bound_s;     /* what has been charged for a signal's margin, and by the clock alone */
    double worked_s; /* the estimated time in which a GPU was not idle */
    struct {
        double seconds, drop_s, safe_drop_s;
    } trial; /* of the signal, against what the clock alone would allow */
    double distrusted_until_s;
    LiveSignals on_trial; /* as they were early in that */
    struct {
        double excess, depth;
        SpeedSignal signal;
    } check; /* of the counters against the progress, over all comparisons */
} LiveEstimate;

/* False if the report is not to be used. */
bool live_estimate_hears(Live *live, const ProgressReport *report);

/* Gives the cutter the sample's reports, if the counters are in use. */
void live_estimate_sample(Live *live, const LiveSample *sample);

/* Takes a comparison that was made by the job's progress. */
void live_estimate_check(Live *live, const LiveMeasure *at_setting, const LiveMeasure *baseline,
                         const LivePair *pair);

/* Once the job is over: closes the account, as nearly true as can be and no longer cautious. */
void live_estimate_finish(Live *live);

/* What was charged by the clock alone may not have been lost at all. */
void live_estimate_widen(const Live *live, LiveResult *result);

/* As in LiveResult. */
SpeedSignal live_estimate_main_signal(const LiveEstimate *estimate);
