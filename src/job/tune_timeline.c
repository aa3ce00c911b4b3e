#include "job/tune_timeline.h"

#include "base/units.h"

/* About one for each pixel across a chart. */
enum { MOST_POINTS = 720 };

const char *const TIMELINE_NAMES[TIMELINE_CHANNELS] = {
    [TIMELINE_SETTING] = "setting", [TIMELINE_BASELINE] = "at_baseline",
    [TIMELINE_CLOCK] = "clock_mhz", [TIMELINE_SPEED] = "units_per_s",
    [TIMELINE_POWER] = "power_w",   [TIMELINE_ESTIMATE] = "estimated_speed_pct",
};

void tune_timeline_add(TuneTimeline *timeline, TimelinePoint point)
{
    bool is_set = is_above(point.setting, 0);
    double values[BUCKET_CHANNELS] = {
        [TIMELINE_SETTING] = is_set ? point.setting : NAN,
        [TIMELINE_BASELINE] = !is_set,
        [TIMELINE_CLOCK] = point.clock_mhz,
        [TIMELINE_SPEED] = point.speed,
        [TIMELINE_POWER] = point.power_w,
        [TIMELINE_ESTIMATE] = point.speed_pct,
    };
    for (int i = 0; i < BUCKET_CHANNELS; i++)
        if (i >= TIMELINE_CHANNELS || !isfinite(values[i]))
            values[i] = NAN;
    downsample_add(timeline, MOST_POINTS, point.at_s, values, false);
}
