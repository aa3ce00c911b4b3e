/* Energy from samples of a power sensor and of an energy counter, either of which may be missing.
 * The counter is used where it agrees with integrated power. A gap is never filled by a guess. */
#pragma once

#include "device/reading.h"

typedef struct {
    double at_s, power_w, counter_j;
} EnergySample;

static inline EnergySample energy_sample_of(const Reading *reading)
{
    return (EnergySample){reading->at_s, reading->value[METRIC_POWER],
                          reading->value[METRIC_ENERGY]};
}

/* Sums over all samples so far; its size does not grow. */
typedef struct {
    double longest_step_s; /* samples further apart than this have a gap between them */
    EnergySample first, last;
    double integral_j, integral_s; /* the trapezoid, and the time that it covers */
    double counter_j, counter_s;
    EnergySample counted;        /* the last sample that had a counter */
    double spanned_j, spanned_s; /* what the counter shows of gaps */
    unsigned counter_faults;     /* times that it went back, or stood still under power */
    double still_s;              /* how long it has now stood still under power */
    struct {
        double integral_j, counter_j, seconds;
        double doubt_j; /* how far the trapezoid could be off, given the jumps between samples */
    } both;
    double peak_w;
} EnergyTrack;

typedef enum { ENERGY_UNKNOWN, ENERGY_COUNTER, ENERGY_INTEGRAL, ENERGY_MIXED } EnergySource;

/* "counter", "power", "counter+power", or NULL. */
const char *energy_source_name(EnergySource source);

void energy_track_init(EnergyTrack *track, double longest_step_s);
void energy_track_add(EnergyTrack *track, EnergySample sample);

typedef struct {
    double joules;
    double mean_w; /* over the time that is not missing */
    EnergySource source;
    bool partial;                 /* some of the time is missing from it */
    bool counter_rejected;        /* there is a counter, and it was wrong */
    double counter_j, integral_j; /* what each gave */
} Energy;

/* The energy from `start_s` to `end_s`, for a track that begins just before that. `at_end` is its
 * state at the first sample after the end, and `settled` once the sensor has caught up. */
Energy energy_between(const EnergyTrack *at_end, const EnergyTrack *settled, double start_s,
                      double end_s, SensorLag lag);

/* Energy so far, for a log: it has a value at every sample, and never falls. */
typedef struct {
    EnergyTrack track;
    double joules; /* unknown until the first sample that has a value */
    EnergySource source;
    bool partial;
    bool on_counter;
    bool proven; /* the counter has agreed with samples that were close enough to check it */
    double
        unseen_j; /* what the counter has missed, if its last move turns out to be its final one */
} EnergyTally;

void energy_tally_init(EnergyTally *tally, double longest_step_s);
void energy_tally_add(EnergyTally *tally, EnergySample sample);
