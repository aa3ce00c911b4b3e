/* Follows one GPU: its energy, and its last whole reading for as long as that is fresh. */
#pragma once

#include "commands/serve/snapshot.h"
#include "device/gpus.h"
#include "sample/energy.h"

typedef struct {
    const Gpu *gpu;
    EnergyTally energy;
    Reading reading; /* the last whole one */
    double glance_from_s;
    bool glance_is_late;
} Tracker;

/* What a glance reads. */
#define TRACKER_GLANCE (METRIC_BIT(METRIC_POWER) | METRIC_BIT(METRIC_ENERGY))

Tracker *tracker_new(const Gpu *gpu, double interval_s);
void tracker_free(Tracker *tracker);

/* After gpus_read. A change of state is announced. */
void tracker_take_reading(Tracker *tracker, Notify notify);

/* Samples that are far apart miss bursts of power. So a GPU gets glances in between until they have
 * proven its counter, and for good if it has no sound one. */
bool tracker_wants_glance(const Tracker *tracker, double now_s);
void tracker_take_glance(Tracker *tracker, double now_s);

/* Without its id, driver and occupants. A reading from before `oldest_s` gives no values. */
Card tracker_card(const Tracker *tracker, MetricSet shown, double oldest_s);
