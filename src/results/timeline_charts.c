#include "results/timeline_charts.h"

#include "render/chart.h"

/* Unknown if it has no values. */
static double mean_of(const TuneTimeline *timeline, TimelineChannel channel)
{
    Spread means = {0};
    for (guint i = 0; i < timeline->count; i++) {
        const BucketChannel *values = &timeline->buckets[i].channel[channel];
        if (values->count > 0)
            spread_add(&means, values->sum / (double)values->count);
    }
    return spread_mean(&means);
}

/* Enough for three digits of the mean speed, which may be thousands or thousandths. */
static int speed_decimals(const TuneTimeline *timeline)
{
    double mean = mean_of(timeline, TIMELINE_SPEED);
    return is_above(mean, 0) ? (int)CLAMP(2 - floor(log10(mean)), 0, 6) : 0;
}

void timeline_charts_draw(FILE *out, const TuneRecord *tune)
{
    const struct {
        TimelineChannel channel;
        const char *title, *name, *unit;
        int decimals;
    } charts[] = {
        {TIMELINE_SETTING, "Power cap", "As set", "W", 0},
        {TIMELINE_CLOCK, "Clock", "Measured", "MHz", 0},
        {TIMELINE_SPEED, "Speed", tune->speed_signal == SIGNAL_SERVER ? "Tokens" : "Units of work",
         "/s", speed_decimals(&tune->timeline)},
        {TIMELINE_ESTIMATE, "Estimated speed", "Of the baseline's", "%", 0},
        {TIMELINE_POWER, "Power", "Measured", "W", 0},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(charts); i++) {
        /* The measured clock shows a lock already. */
        if (charts[i].channel == TIMELINE_SETTING && tune->knob != KNOB_POWER_CAP)
            continue;
        if (!known(mean_of(&tune->timeline, charts[i].channel)))
            continue;
        LaneChart chart = {
            .title = charts[i].title,
            .unit = charts[i].unit,
            .decimals = charts[i].decimals,
            .channel = (int)charts[i].channel,
            .shade_channel = TIMELINE_BASELINE,
            .shade_name = "At the baseline",
            .scale = TIME_ELAPSED,
            .lanes = &(Lane){charts[i].name, tune->timeline},
            .count = 1,
        };
        chart_lanes(out, &chart);
    }
}
