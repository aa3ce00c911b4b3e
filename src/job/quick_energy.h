/* A running total of some GPUs' energy that is right over spans of half a second, for a live tuner.
 */
#pragma once

#include "job/record.h"

typedef struct QuickEnergy QuickEnergy;

QuickEnergy *quick_energy_new(const SensorSet *sensors);
void quick_energy_free(QuickEnergy *energy);

typedef struct {
    double joules; /* since the first call; unknown while a sensor gives nothing */
    double watts;  /* by the quickest sensors */
    double lag_s;  /* by how much `joules` trails the truth */
} QuickTotal;

/* Of the power domains of `gpus`, a list of Gpu that may grow, and of a quick group of host meters.
 * Call it for every snapshot. */
QuickTotal quick_energy_add(QuickEnergy *energy, const Snapshot *snapshot, const GPtrArray *gpus,
                            MeterGroup group, double now_s);
