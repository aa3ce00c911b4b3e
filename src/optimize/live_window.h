/* Cuts a running job into stretches, each from one report of progress to the next. It gathers the
 * usual ones into windows, in which the cost of a unit of work is measured, and sets apart as
 * pauses those that take far longer. */
#pragma once

#include "optimize/progress_report.h"

#include <glib.h>

typedef enum {
    LIVE_TIME,
    LIVE_BUSY,   /* the time for which the GPUs were at work */
    LIVE_WORK,   /* what the limit holds for: the time of a batch job, and else the busy time */
    LIVE_ENERGY, /* less the idle power over the time that is not in LIVE_WORK */
    LIVE_QUANTITIES,
} LiveQuantity;

/* A job whose limited work is less than this share of its time may be paced from outside. */
#define LIVE_PACED_BELOW 0.95

/* A driver's utilisation trails the truth by about this much, and understates the part of the time
 * that follows the clock by up to this factor. */
#define LIVE_BUSY_LAG_S 0.15
#define LIVE_BUSY_MARGIN 1.2

/* The memory utilisation of each GPU, and then the two rates of live_signals_totals. */
enum { LIVE_CHANNELS = LIVE_MOST_GPUS + 2 };

/* A setting's depth is the share by which it is under the baseline. A clock that is 10% deep can
 * hardly cost more than 10% of the time spent at it, so a quantity's exposure, which is its sum
 * weighted by depth, is the most that it can have grown by. */
typedef struct {
    double amount[LIVE_QUANTITIES], exposure[LIVE_QUANTITIES];
    double activity[LIVE_CHANNELS]; /* added up over time */
} LiveSpan;

void live_span_add(LiveSpan *sum, const LiveSpan *span, double share);

/* Stretches that ran wholly, or nearly so, at one setting. */
typedef struct {
    LiveSpan span;
    double units;
    struct {
        double seconds, units;
    } series[LIVE_MOST_SERIES];
} LiveMeasure;

void live_measure_add(LiveMeasure *sum, const LiveMeasure *measure);

typedef struct {
    LiveSpan span;       /* all since the last window, pauses aside */
    LiveMeasure measure; /* of a pause, nothing */
    unsigned series;     /* on whose reports it was cut */
    double scatter;      /* of a second's worth of work, going by single stretches; or unknown */
} LiveWindow;

enum { LIVE_HISTORY = 512, LIVE_RECENT_STRETCHES = 15 };

typedef struct {
    double at_s;
    LiveSpan total; /* without LIVE_WORK, and with all the energy */
} LiveMoment;

typedef struct {
    ProgressReport last;
    unsigned reports; /* since it was last silent */
    double stretch_s; /* usually */
    double woke_s;    /* the time of the first of those */
    double heard_s;   /* the time of its latest report, even if that is still waiting */
} LiveSeries;

typedef struct {
    double lag_s, idle_w;
    bool is_batch;  /* whatever the reports say */
    double least_s; /* of a window */
    bool is_over;   /* no more samples will come */

    LiveMoment history[LIVE_HISTORY];
    guint64 moments;
    double energy_j;  /* the last that was known */
    GQueue waiting;   /* of ProgressReport, until the sensors have caught up with them */
    double steady_s;  /* from when the sensors show the present setting */
    LiveSpan at_mark; /* the totals at the end of the last stretch */

    LiveSeries series[LIVE_MOST_SERIES];
    int lead;                             /* the series that is followed, or -1 */
    double recent[LIVE_RECENT_STRETCHES]; /* logarithms of the time of a unit */
    unsigned recent_count, pauses_in_a_row;
    double
        jitter; /* the deviation that successive ones show, which a change of pace does not move */
    double usual, scatter; /* their median, and their deviation */

    LiveWindow open;
    unsigned stretches;
    bool dropped_last; /* since the job changed inside it */
} LiveCutter;

void live_cutter_init(LiveCutter *cutter, bool is_batch);
void live_cutter_clear(LiveCutter *cutter);

/* The energy trails the truth by `lag_s`. A sensor may turn out slower than it first seemed. */
void live_cutter_note_lag(LiveCutter *cutter, double lag_s, double now_s);

/* `busy`, each channel's `activity` and `depth` are shares, and hold for the time since the last
 * sample. */
void live_cutter_sample(LiveCutter *cutter, double now_s, double energy_j, double busy,
                        const double *activity, double depth);
void live_cutter_report(LiveCutter *cutter, const ProgressReport *report);

/* No stretch that begins before the sensors have settled after `now_s` is measured. */
void live_cutter_unsettle(LiveCutter *cutter, double now_s);

/* Drops what the open window has measured. */
void live_cutter_restart(LiveCutter *cutter);

typedef enum { LIVE_CUT_NOTHING, LIVE_CUT_WINDOW, LIVE_CUT_PAUSE } LiveCut;

/* Call it after each sample until it gives nothing. */
LiveCut live_cutter_next(LiveCutter *cutter, LiveWindow *cut);

/* In place of reports: ends a stretch at this time. False until the sensors have caught up. */
bool live_cutter_take(LiveCutter *cutter, double at_s, LiveSpan *span);

/* All since the end of the last stretch. */
LiveSpan live_cutter_rest(const LiveCutter *cutter);

/* For how long the series that is followed has been silent, if that is a pause already; else 0. */
double live_cutter_silence_s(const LiveCutter *cutter, double now_s);

/* Whether the series is still reporting. */
bool live_cutter_is_active(const LiveCutter *cutter, unsigned series, double now_s);

/* Of the series that is followed. */
ProgressEnd live_cutter_end(const LiveCutter *cutter);

/* Whether the limit holds for the time, and not for the busy time. */
bool live_cutter_is_batch(const LiveCutter *cutter);

/* How long a window takes, and the settling before it; unknown before the first stretch. */
double live_cutter_window_s(const LiveCutter *cutter);
double live_cutter_settle_s(const LiveCutter *cutter);
