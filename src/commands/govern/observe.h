/* Joins what the client and the GPUs say into an Observation. */
#pragma once

#include "commands/govern/boinc/host.h"
#include "commands/govern/observation.h"
#include "commands/govern/xdf.h"
#include "sample/sampler.h"

typedef struct {
    Observation observation;
    GPtrArray *gpus; /* of Gpu: the observation's cards */
    ObservedCard cards[GOVERN_MAX_CARDS];
    Sampler *sampler;
    guint32 seen;        /* the cards on which a task has been */
    guint32 in_use;      /* those that some app's tasks may get */
    double base_power_w; /* shared among those */
    GArray *apps, *tasks;
    GPtrArray *app_sources, *task_sources; /* the BoincApp and BoincTask behind each */
    GStringChunk *texts;
} Observer;

/* It takes over the list. */
Observer *observer_new(GPtrArray *gpus, double base_power_w);
void observer_free(Observer *observer);

/* Energy is followed closely only while it is asked for. */
void observer_follow_energy(Observer *observer, bool closely);

/* Reads the GPUs. The observation lasts as long as `host`, and allows no change to any app yet. */
void observer_update(Observer *observer, const BoincHost *host, const Xdf *xdf);
