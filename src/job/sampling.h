/* The samples of one measurement, from just before the job until the sensors have caught up. */
#pragma once

#include "job/sensor_set.h"

/* Power is read this often where it jumps. */
#define SAMPLING_FINE_STEP_S 0.02

typedef struct {
    EnergyTrack track;
    unsigned resets_before;
} MeterWatch;

typedef struct {
    SensorSet *sensors;
    Watch *gpus;
    MeterWatch *meters;
    double ended_s;
} Sampling;

/* Takes the sample from before the job. */
void sampling_begin(Sampling *sampling, SensorSet *sensors);
void sampling_clear(Sampling *sampling);

/* Unless it is `full`, it is of the GPUs' power and energy alone. */
void sampling_take(Sampling *sampling, bool full);

void sampling_take_meters(Sampling *sampling);

/* Call it as soon as the job is over. It samples until the sensors have caught up, and notes in
 * `outcome` a request to stop that comes meanwhile. */
void sampling_settle(Sampling *sampling, JobOutcome *outcome);

/* Fills in one result for each of the rig's GPUs and meters. */
void sampling_finish(const Sampling *sampling, const JobOutcome *outcome, GpuRun *gpus,
                     Energy *meters);
