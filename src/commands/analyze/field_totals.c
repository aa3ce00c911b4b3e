#include "commands/analyze/field_totals.h"

void field_totals_add(FieldTotals **totals, const LogFields *fields, const LogFields *before)
{
    FieldTotals *sums = *totals = *totals ?: g_new0(FieldTotals, 1);
    EACH_FIELD (metric, fields->metrics) {
        double value = fields->value[metric];
        spread_add(&sums->value[metric], value);
        if (before && METRICS[metric].kind == METRIC_TOTAL && value > before->value[metric])
            sums->increase[metric] += value - before->value[metric];
    }
}

void field_totals_merge(FieldTotals **into, const FieldTotals *from)
{
    if (!from)
        return;
    FieldTotals *sums = *into = *into ?: g_new0(FieldTotals, 1);
    for (Metric metric = 0; metric < METRIC_COUNT; metric++) {
        spread_merge(&sums->value[metric], &from->value[metric]);
        sums->increase[metric] += from->increase[metric];
    }
}

const Spread *field_totals_spread(const FieldTotals *totals, Metric metric)
{
    static const Spread NONE = {0};
    return totals ? &totals->value[metric] : &NONE;
}

double field_totals_increase(const FieldTotals *totals, Metric metric)
{
    return field_totals_spread(totals, metric)->count > 1 ? totals->increase[metric] : NAN;
}
