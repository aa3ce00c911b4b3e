/* Turns the snapshots of one run into its record. Any number can share a sampler. */
#pragma once

#include "job/meter_response.h"
#include "job/record.h"

/* What one GPU has shown so far. */
typedef struct {
    GpuRun run;
    EnergyTrack start, module_start;
    double util_before, read_s, power_read_s;
    struct {
        double since_s;        /* the last reading, if that was idle */
        double s, j;           /* since it was last busy */
        double lead_s, lead_j; /* before it first was; unknown until then */
    } idle;
    struct {
        double since_s; /* from when its utilisation has been 0, or unknown */
        double last_w;
        Spread settled_w, brief_w;
    } rest;
    double util_pct;     /* the latest */
    Spread utilised_mhz; /* for a driver that says "idle" even under load */
} GpuAccumulator;

typedef struct {
    const SensorSet *sensors;
    const Snapshot *snapshot; /* the latest */
    GpuAccumulator *gpus;
    EnergyTrack *meter_starts;
    MeterResponse *meter_responses;
} Accumulator;

/* `first` is the labelled snapshot of sampler_start. With `is_running` the job was there already.
 */
void accumulator_init(Accumulator *accumulator, const SensorSet *sensors, const Snapshot *first,
                      bool is_running);
void accumulator_clear(Accumulator *accumulator);

/* A labelled snapshot from while the job runs. */
void accumulator_add(Accumulator *accumulator, const Snapshot *snapshot);

/* Whether a GPU that may be the job's was at work when last read, or does not say. */
bool accumulator_is_busy(const Accumulator *accumulator);

/* Fills in the GPUs and meters of a run whose outcome is set. `last` is from its end. */
void accumulator_finish(const Accumulator *accumulator, const Snapshot *last, Run *run);
