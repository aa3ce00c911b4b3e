/* The running account of a live tuning: what the job has lost and saved so far, against running at
 * the baseline throughout. */
#pragma once

#include "optimize/live_window.h"

/* A figure and its standard deviation. */
typedef struct {
    double mean, doubt;
} LiveFigure;

/* The share of each quantity that a setting has added, for each unit of its depth. So `work` is 0
 * for a job that does not mind the clock and 1 for one that follows it, and `energy` is negative.
 */
typedef struct {
    LiveFigure work, energy;
    double lag[LIVE_MOST_SERIES]; /* what a worker's own `work` has beyond that */
    bool is_forecast;             /* its error is the same as last time, and adds up */
} LivePrice;

/* Pauses of about one length. Their work cannot be seen, but if they recur alike, their lengths at
 * different depths show what the setting does to them. */
typedef struct {
    LiveSpan span;
    double count, at_baseline;
    double mean_depth, mean_log, depth_depth, depth_log, log_log; /* a regression of their length */
    double least_busy_lost_s; /* if their work is like the rest */
    double energy_exposure_j; /* as it would have been at the baseline's power */
} LivePauses;

enum { LIVE_KINDS_OF_PAUSE = 24 };

typedef struct {
    double sum, variance, bias;
    double settled; /* a variance that later news of the job's scatter does not change */
} LiveSum;

/* Zero-initialise it. */
typedef struct {
    LiveSpan spent;  /* all that has been entered */
    double priced_s; /* the exposure of the limited work, pauses aside */
    bool is_served;  /* its clients set its pace */
    double woken_s;  /* and that of work which began at the low clock of an idle */
    double idle_saved_j;
    LiveSum work_s, energy_j;
    double lag_s[LIVE_MOST_SERIES];
    LivePauses pauses[LIVE_KINDS_OF_PAUSE];
    struct {
        double count, work_work, work_time, time_time;
    } pace; /* a regression of the time that comparisons showed on their limited work */
} LiveAccount;

void live_account_enter(LiveAccount *account, const LiveSpan *span, const LivePrice *price);

/* `price` is that of the work around it, at the setting of this `depth`. */
void live_account_enter_pause(LiveAccount *account, const LiveSpan *span, const LivePrice *price,
                              double depth);

/* A comparison has shown so many seconds more of the time and of the limited work. */
void live_account_note_pace(LiveAccount *account, LiveFigure time_s, double work_s);

/* How much of a second more of limited work the job's time grows by: 1 for a batch job, and 0 for
 * one that is paced from outside. */
LiveFigure live_account_pace(const LiveAccount *account);

/* The share of their time that such pauses lose for each unit of depth. */
LiveFigure live_pauses_price(const LivePauses *pauses);

/* Whether pauses at least this long are known well enough to be run at a setting. */
bool live_account_knows_pause(const LiveAccount *account, double seconds);

/* Whether seeing one more pause at the baseline would much narrow the account. It gives how long
 * that is likely to take, or else 0. */
double live_account_awaits_pause_s(const LiveAccount *account);

typedef struct {
    LiveFigure work_s, time_s, energy_j; /* what the settings have added */
    double unseen_s;                     /* how much more the pauses may have lost at their worst */
    double seen_doubt_s;                 /* the deviation of the rest */
    double cautious_pause_price; /* their loss at its worst, for each second of all exposure */
} LiveTotals;

/* For the worker of this series. */
LiveTotals live_account_totals(const LiveAccount *account, unsigned series, double idle_w);
