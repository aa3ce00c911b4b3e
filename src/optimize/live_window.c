#include "optimize/live_window.h"

/* Reports this close to the first of them came in one write. Only the last tells the truth. */
#define BURST_S 0.005
/* A pause shows only beside other stretches, so a window has a few unless it is this long. */
#define LONG_WINDOW_S 120.0
/* Settling for less than this share of a stretch is not worth the loss of that stretch. */
#define SLIGHT_SHARE 0.02
/* A stretch that takes this many times what its work should is a pause. */
#define PAUSE_FACTOR 1.5
/* Beyond this the steps of a sensor no longer matter, and the ends give the exact mean. */
#define EXACT_FROM_S 30.0

/* A counter that stands still for longer was stuck, not waiting for its refresh. */
#define LONGEST_REFRESH_S 2.0

enum { LEAST_STRETCHES = 6, LEAST_READINGS = 3, REMEMBERED_REFRESHES = 1000 };

void live_cutter_init(LiveCutter *cutter, double least_s)
{
    *cutter = (LiveCutter){
        .least_s = least_s,
        .steady_s = -INFINITY,
        .sensor = {.energy_j = NAN, .seen_s = NAN},
        .burst.at_s = NAN,
        .reported = NAN,
        .fallen = NAN,
        .stride = 1,
        .mark_s = NAN,
        .began_s = NAN,
    };
}

static void open_window(LiveCutter *cutter)
{
    cutter->began_s = cutter->mark_s;
    cutter->units = cutter->stretches = 0;
    cutter->slowest.seconds = 0;
    cutter->slowest.units = 1;
    cutter->slope = (LiveSlope){0};
}

void live_cutter_restart(LiveCutter *cutter, double now_s, double settle_s)
{
    cutter->steady_s = now_s + settle_s;
    cutter->settled = false;
    open_window(cutter);
}

static void slope_add(LiveSlope *slope, double at_s, double energy_j)
{
    if (slope->count++ == 0) {
        slope->origin_s = at_s;
        slope->origin_j = energy_j;
    }
    double s = at_s - slope->origin_s, j = energy_j - slope->origin_j;
    slope->s += s;
    slope->j += j;
    slope->ss += s * s;
    slope->sj += s * j;
}

static double mean_power_w(const LiveCutter *cutter)
{
    const LiveSlope *slope = &cutter->slope;
    double span_s = cutter->sensor.taken_s - slope->origin_s;
    if (slope->count < LEAST_READINGS || span_s < (cutter->mark_s - cutter->began_s) / 2)
        return NAN;
    if (span_s > EXACT_FROM_S)
        return (cutter->sensor.energy_j - slope->origin_j) / span_s;
    return (slope->count * slope->sj - slope->s * slope->j) /
           (slope->count * slope->ss - slope->s * slope->s);
}

/* A counter that stood still at the last poll was refreshed at some time since. Its rhythm tells
 * when, far better than the poll does, and a window of a few refreshes needs that. */
static void date_refresh(LiveSensor *sensor, double now_s)
{
    double gap_s = now_s - sensor->seen_s;
    if (!(sensor->polled_s > sensor->seen_s) || gap_s > LONGEST_REFRESH_S) {
        sensor->taken_s = now_s;
        return;
    }
    /* A refresh that the polls missed is no sign of a slower sensor. */
    double periods =
        sensor->refreshes > LEAST_READINGS ? fmax(round(gap_s / sensor->period_s), 1) : 1;
    sensor->refreshes = MIN(sensor->refreshes + 1, REMEMBERED_REFRESHES);
    sensor->period_s += (gap_s / periods - sensor->period_s) / sensor->refreshes;
    sensor->taken_s = CLAMP(sensor->taken_s + periods * sensor->period_s, sensor->polled_s, now_s);
}

void live_cutter_energy(LiveCutter *cutter, double now_s, double energy_j)
{
    LiveSensor *sensor = &cutter->sensor;
    if (!known(energy_j))
        return;
    if (energy_j < sensor->energy_j)
        cutter->slope = (LiveSlope){0};
    if (energy_j != sensor->energy_j) {
        date_refresh(sensor, now_s);
        sensor->energy_j = energy_j;
        sensor->seen_s = now_s;
        slope_add(&cutter->slope, sensor->taken_s, energy_j);
    }
    sensor->polled_s = now_s;
}

/* A count that falls has begun a new epoch, and is taken to have moved as far as last time. Only
 * the next count tells that from a line that mentions an earlier step. */
static double units_reported(LiveCutter *cutter, double count)
{
    double units = 0;
    if (known(cutter->fallen) && count <= cutter->reported) {
        units = cutter->stride;
        cutter->reported = cutter->fallen;
    }
    cutter->fallen = count < cutter->reported ? count : NAN;
    if (known(cutter->fallen))
        return units;
    if (count > cutter->reported)
        cutter->stride = count - cutter->reported;
    cutter->reported = count;
    return units + cutter->stride;
}

void live_cutter_progress(LiveCutter *cutter, double now_s, double count)
{
    if (!isfinite(count) || count == (known(cutter->fallen) ? cutter->fallen : cutter->reported))
        return;
    double units = units_reported(cutter, count);
    if (units == 0)
        return;
    if (!known(cutter->burst.at_s)) {
        cutter->burst.began_s = now_s;
        cutter->burst.units = 0;
    }
    cutter->burst.at_s = now_s;
    cutter->burst.units += units;
}

static LiveWindow close_window(LiveCutter *cutter)
{
    double seconds = cutter->mark_s - cutter->began_s, unit_s = seconds / cutter->units;
    LiveWindow window = {
        .unit = {unit_s, unit_s * mean_power_w(cutter)},
        .middle_s = cutter->began_s + seconds / 2,
        .seconds = seconds,
    };
    if (cutter->stretches > 1) {
        double due_s = (seconds - cutter->slowest.seconds) * cutter->slowest.units /
                       (cutter->units - cutter->slowest.units);
        if (cutter->slowest.seconds > PAUSE_FACTOR * due_s)
            window.pause_s = cutter->slowest.seconds - due_s;
    }
    window.stretch_s = (seconds - window.pause_s) / cutter->stretches;
    open_window(cutter);
    return window;
}

bool live_cutter_advance(LiveCutter *cutter, double now_s, LiveWindow *window)
{
    if (!known(cutter->burst.at_s) || now_s - cutter->burst.began_s < BURST_S)
        return false;
    double seconds = cutter->burst.at_s - cutter->mark_s, units = cutter->burst.units;
    if (cutter->steady_s - cutter->began_s < SLIGHT_SHARE * seconds)
        cutter->settled = true;
    cutter->mark_s = cutter->burst.at_s;
    cutter->burst.at_s = NAN;
    if (!cutter->settled) {
        cutter->settled = cutter->mark_s >= cutter->steady_s;
        open_window(cutter);
        return false;
    }

    cutter->units += units;
    cutter->stretches++;
    if (seconds * cutter->slowest.units > cutter->slowest.seconds * units) {
        cutter->slowest.seconds = seconds;
        cutter->slowest.units = units;
    }
    double length_s = cutter->mark_s - cutter->began_s;
    if (length_s < cutter->least_s ||
        (cutter->stretches < LEAST_STRETCHES && length_s < LONG_WINDOW_S))
        return false;
    *window = close_window(cutter);
    return true;
}
