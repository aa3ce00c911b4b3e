/* Estimates a job's speed from its GPUs' own counters, and gives that as reports of progress. Each
 * signal that can be trusted is a series, so the tuner goes by the slowest, as it does of workers.
 */
#pragma once

#include "optimize/progress_report.h"

/* Of one GPU, as shares. A counter that it lacks is unknown; a GPU that is absent is all zeros. */
typedef struct {
    double busy, memory; /* its two utilisations */
    double dram, math;   /* GPM's activities; `math` is of the FP and tensor pipes */
    double clock_mhz, power_w;
} GpuActivity;

/* From the most to the least exact. The last two give the most that a job can have lost. */
typedef enum {
    SIGNAL_PROGRESS,
    SIGNAL_DRAM_AND_FP,
    SIGNAL_DRAM,
    SIGNAL_FP,
    SIGNAL_MEMORY,
    SIGNAL_BUSY,
    SIGNAL_CLOCK,
    SIGNAL_SERVER, /* no estimate: the time per token on its page */
    SIGNAL_COUNT,
} SpeedSignal;

/* As in JSON and the store, such as "dram-and-fp". SIGNAL_COUNT has no name, and is any other. */
const char *speed_signal_name(SpeedSignal signal);
SpeedSignal speed_signal_named(const char *name);

static inline bool speed_signal_is_bound(SpeedSignal signal)
{
    return signal == SIGNAL_BUSY || signal == SIGNAL_CLOCK;
}

/* Such as "the GPU's DRAM activity". */
const char *speed_signal_title(SpeedSignal signal);

enum { LIVE_SIGNAL_SERIES = LIVE_MOST_SERIES - PROGRESS_MOST_SERIES };

/* Of a utilisation, which comes in whole percent. */
typedef struct {
    double last;
    double dither; /* the share of its readings that differ from the one before */
} SignalSteps;

typedef struct {
    GpuActivity usual; /* while at work, lately */
    double worked_s;   /* when last */
    double memory_peak;
    SignalSteps memory_steps, busy_steps;
    bool has_dram, has_math, has_memory, has_busy;
} SignalGpu;

/* Zero-initialise it. */
typedef struct {
    SignalGpu gpus[LIVE_MOST_GPUS];
    SpeedSignal signal;
    double at_s, reported_s, chosen_s;
    double top_mhz, baseline_mhz;
    double drop;   /* the share by which the clock is under the baseline's */
    double margin; /* the share that is taken off the rates for what the signal may miss */
    double rates[LIVE_SIGNAL_SERIES], done[LIVE_SIGNAL_SERIES];
} LiveSignals;

typedef struct {
    double at_s;
    const GpuActivity *gpus; /* LIVE_MOST_GPUS of them */
    bool is_batch, is_at_baseline;
    bool is_distrusted; /* so only the clock will do */
} SignalSample;

void live_signals_add(LiveSignals *signals, const SignalSample *sample);

/* Gives the number of reports that are due, of up to LIVE_SIGNAL_SERIES. */
unsigned live_signals_report(LiveSignals *signals, ProgressReport *reports);

/* The present rates of all the GPUs together: by the first signal, and by the second or else the
 * first again. */
void live_signals_totals(const LiveSignals *signals, double totals[2]);

/* Whether the work is of another kind than it was at `then`. */
bool live_signals_have_changed(const LiveSignals *signals, const LiveSignals *then);
