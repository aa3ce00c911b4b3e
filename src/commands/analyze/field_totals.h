/* What the further columns of a set of samples add up to. */
#pragma once

#include "logs/log_fields.h"
#include "optimize/stats.h"

typedef struct {
    Spread value[METRIC_COUNT];
    double increase[METRIC_COUNT]; /* of the counters */
} FieldTotals;

/* `*totals` is NULL until something is added, and is then to be freed. `before` is the GPU's sample
 * before, or NULL if no step joins the two. */
void field_totals_add(FieldTotals **totals, const LogFields *fields, const LogFields *before);
void field_totals_merge(FieldTotals **into, const FieldTotals *from);

/* These take NULL too. */
const Spread *field_totals_spread(const FieldTotals *totals, Metric metric);
double field_totals_increase(const FieldTotals *totals, Metric metric);
