/* Joins what the client and the GPUs say into an Observation. */
#pragma once

#include "commands/govern/boinc/host.h"
#include "commands/govern/observation.h"
#include "commands/govern/xdf.h"
#include "device/gpus.h"
#include "sample/energy.h"

typedef struct {
    Observation observation;
    GPtrArray *gpus; /* of Gpu: the observation's cards */
    ObservedCard cards[GOVERN_MAX_CARDS];
    EnergyTally energy[GOVERN_MAX_CARDS];
    guint32 seen;        /* the cards on which a task has been */
    guint32 in_use;      /* those that some app's tasks may get */
    double base_power_w; /* shared among those */
    GArray *apps, *tasks;
    GPtrArray *app_sources, *task_sources; /* the BoincApp and BoincTask behind each */
    GStringChunk *texts;
} Observer;

/* It takes over the list. */
Observer *observer_new(GPtrArray *gpus, double interval_s, double base_power_w);
void observer_free(Observer *observer);

/* Only power and energy. */
void observer_read_energy(Observer *observer);

/* Reads the GPUs. The observation lasts as long as `host`, and allows no change to any app yet. */
void observer_update(Observer *observer, const BoincHost *host, const Xdf *xdf);
