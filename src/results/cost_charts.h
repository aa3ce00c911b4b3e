/* The charts of any comparison of settings: time and energy against the setting, and energy against
 * time with the Pareto front and the chosen point. What is unknown is left out. */
#pragma once

#include "optimize/stats.h"

#include <stdio.h>

typedef struct {
    const char *name; /* "1260 MHz" */
    double setting;   /* its place on the axis; unknown makes the reference a level */
    Estimate time_s, energy_j;
    bool on_front, is_reference, is_chosen;
} CostPoint;

typedef struct {
    /* "Clock" and "MHz". If a point other than the reference has no setting, names take the place
     * of the axis. */
    const char *setting_title, *setting_unit;
    const char *per;            /* ends "Time" and "Energy" in titles, as " per run"; or NULL */
    const char *reference_name; /* in the legend, as "Baseline" */
    const char *chosen_name;    /* likewise */
    const CostPoint *points;
    size_t count;
} CostCharts;

/* `out` is a page's. */
void cost_charts_draw(FILE *out, const CostCharts *charts);
