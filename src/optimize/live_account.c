#include "optimize/live_account.h"

#include "base/units.h"

/* Pauses are of one kind if their lengths differ by less than this share, beyond what a setting
 * explains; and they recur alike if they scatter by less than the second. */
static const double KIND_WIDTH = 0.25, ALIKE_SCATTER = 0.08, LEAST_SCATTER = 0.003;

static const double WELL_KNOWN = 0.1;

/* The doubt about pauses, as a share of the job, that is worth some time at the baseline. */
static const double WORTH_LEARNING = 0.002, LONGEST_WAIT_S = 15;

static const double PACE_DOUBT = 0.35, PRICE_SPREAD = 0.29, WOKEN_PRICE = 0.6, IDLE_DOUBT = 0.1;

enum { LEAST_PAUSES = 4, ENOUGH_AT_BASELINE = 3 };

static void add_to_sum(LiveSum *sum, double exposure, LiveFigure price, bool is_forecast)
{
    sum->sum += exposure * price.mean;
    if (is_forecast)
        sum->bias += fabs(exposure * price.doubt);
    else
        sum->variance += pow(exposure * price.doubt, 2);
}

void live_account_enter(LiveAccount *account, const LiveSpan *span, const LivePrice *price)
{
    live_span_add(&account->spent, span, 1);
    account->priced_s += span->exposure[LIVE_WORK];
    add_to_sum(&account->work_s, span->exposure[LIVE_WORK], price->work, price->is_forecast);
    add_to_sum(&account->energy_j, span->exposure[LIVE_ENERGY], price->energy, price->is_forecast);
    for (unsigned i = 0; i < LIVE_MOST_SERIES; i++)
        account->lag_s[i] += span->exposure[LIVE_WORK] * price->lag[i];
}

/* The kind that is nearest, unless none is near and there is room for another. */
static LivePauses *kind_of(LiveAccount *account, double length_log, double depth)
{
    LivePauses *nearest = NULL, *unused = NULL;
    double least = INFINITY;
    for (LivePauses *kind = account->pauses; kind < account->pauses + LIVE_KINDS_OF_PAUSE; kind++) {
        double deeper = depth - kind->mean_depth;
        double distance = fabs(length_log - kind->mean_log - deeper / 2) - fabs(deeper) / 2;
        if (kind->count == 0) {
            unused = unused ?: kind;
        } else if (distance < least) {
            least = distance;
            nearest = kind;
        }
    }
    return least < KIND_WIDTH || !unused ? nearest : unused;
}

void live_account_enter_pause(LiveAccount *account, const LiveSpan *span, const LivePrice *price,
                              double depth)
{
    double seconds = span->amount[LIVE_TIME];
    if (seconds <= 0)
        return;
    /* At the baseline it would have taken 1 - price * depth of its time. */
    double length_log = log(seconds), its_depth = span->exposure[LIVE_TIME] / seconds;
    double depth_log = -log1p(-its_depth);
    LivePauses *kind = kind_of(account, length_log, depth_log);
    double deeper = depth_log - kind->mean_depth, longer = length_log - kind->mean_log;
    kind->count++;
    kind->at_baseline += its_depth < 0.002;
    kind->mean_depth += deeper / kind->count;
    kind->mean_log += longer / kind->count;
    kind->depth_depth += deeper * (depth_log - kind->mean_depth);
    kind->depth_log += deeper * (length_log - kind->mean_log);
    kind->log_log += longer * (length_log - kind->mean_log);
    live_span_add(&kind->span, span, 1);
    live_span_add(&account->spent, span, 1);
    kind->least_busy_lost_s += price->work.mean * span->exposure[LIVE_BUSY];

    /* Its power is taken to fall as that of the work around it does, while the GPU is busy. */
    double busy = span->exposure[LIVE_BUSY] / fmax(span->exposure[LIVE_WORK], 1e-9);
    double power = (1 - price->energy.mean * depth) / (1 - price->work.mean * depth);
    double exposure_j = span->exposure[LIVE_ENERGY];
    account->energy_j.sum +=
        exposure_j * fmin(busy, 1) * (price->energy.mean - power * price->work.mean);
    kind->energy_exposure_j += exposure_j * power;
}

/* Unknown unless there are enough, which are alike. */
static double scatter_of(const LivePauses *pauses)
{
    if (pauses->count < LEAST_PAUSES)
        return NAN;
    double explained =
        pauses->depth_depth > 1e-9 ? pow(pauses->depth_log, 2) / pauses->depth_depth : 0;
    double scatter = sqrt(fmax(pauses->log_log - explained, 0) / (pauses->count - 2));
    /* A few may agree by chance. */
    scatter *= 1 + LEAST_PAUSES / pauses->count;
    return scatter < ALIKE_SCATTER ? fmax(scatter, LEAST_SCATTER) : NAN;
}

LiveFigure live_pauses_price(const LivePauses *pauses)
{
    const LiveSpan *span = &pauses->span;
    const double *weights = span->exposure[LIVE_TIME] > 0 ? span->exposure : span->amount;
    double worst = fmin(LIVE_BUSY_MARGIN * weights[LIVE_BUSY] / weights[LIVE_TIME], 1);
    double doubt = scatter_of(pauses) / sqrt(pauses->depth_depth);
    if (!is_below(doubt, worst / 4))
        return (LiveFigure){worst / 2, worst / 2};
    return (LiveFigure){CLAMP(pauses->depth_log / pauses->depth_depth, 0, 1), doubt};
}

#define EACH_KIND(kind, account)                     \
    for (const LivePauses *kind = (account)->pauses; \
         kind < (account)->pauses + LIVE_KINDS_OF_PAUSE && kind->count > 0; kind++)

bool live_account_knows_pause(const LiveAccount *account, double seconds)
{
    EACH_KIND(kind, account)
    if (known(scatter_of(kind)) && live_pauses_price(kind).doubt < WELL_KNOWN &&
        log(seconds) < kind->mean_log + KIND_WIDTH &&
        kind->span.amount[LIVE_BUSY] > kind->span.amount[LIVE_TIME] / 2)
        return true;
    return false;
}

double live_account_awaits_pause_s(const LiveAccount *account)
{
    double seconds = account->spent.amount[LIVE_TIME];
    EACH_KIND(kind, account)
    {
        double doubt_s = live_pauses_price(kind).doubt * kind->span.exposure[LIVE_TIME];
        if (known(scatter_of(kind)) && kind->at_baseline < ENOUGH_AT_BASELINE &&
            doubt_s > WORTH_LEARNING * seconds && seconds / kind->count < LONGEST_WAIT_S)
            return seconds / kind->count;
    }
    return 0;
}

void live_account_note_pace(LiveAccount *account, LiveFigure time_s, double work_s)
{
    double work = work_s / time_s.doubt, time = time_s.mean / time_s.doubt;
    account->pace.count++;
    account->pace.work_work += work * work;
    account->pace.work_time += work * time;
    account->pace.time_time += time * time;
}

/* Until comparisons show otherwise, a job whose GPU is mostly idle is taken to be paced. */
LiveFigure live_account_pace(const LiveAccount *account)
{
    if (account->is_served)
        return (LiveFigure){0, 0};
    const double *amount = account->spent.amount;
    double share = amount[LIVE_TIME] > 0 ? fmin(amount[LIVE_WORK] / amount[LIVE_TIME], 1) : 1;
    double doubt = PACE_DOUBT * fmin(4 * (1 - share), 1);
    if (doubt < 1e-6)
        return (LiveFigure){1, 0};
    /* A load that comes and goes makes the time scatter more than its windows showed. */
    double slope =
        account->pace.work_work > 0 ? account->pace.work_time / account->pace.work_work : 0;
    double misfit = (account->pace.time_time - slope * account->pace.work_time) /
                    fmax(account->pace.count - 1, 1);
    double shown = account->pace.work_work / fmax(misfit, 1), weight = shown + 1 / (doubt * doubt);
    double mean = (shown * slope + pow(share, 4) / (doubt * doubt)) / weight;
    /* GPUs that take turns each add their busy time. */
    return (LiveFigure){CLAMP(mean, 0, mean > 2 * (1 + 1 / sqrt(weight)) ? 1 / share : 1),
                        1 / sqrt(weight)};
}

static LiveFigure figure_of(const LiveSum *sum)
{
    return (LiveFigure){sum->sum, sqrt(sum->settled + sum->variance + sum->bias * sum->bias)};
}

LiveTotals live_account_totals(const LiveAccount *account, unsigned series, double idle_w)
{
    LiveFigure work = figure_of(&account->work_s), energy = figure_of(&account->energy_j);
    LiveFigure pace = live_account_pace(account), paused;
    /* A noisy job's price is still known to lie between 0 and 1. */
    double spread_s = PRICE_SPREAD * account->priced_s;
    double share = work.doubt > 0 ? pow(work.doubt / hypot(work.doubt, spread_s), 2) : 0;
    double shift_s = share * (account->priced_s / 2 - work.mean);
    energy.mean +=
        shift_s * account->spent.amount[LIVE_ENERGY] / fmax(account->spent.amount[LIVE_WORK], 1e-9);
    energy.doubt *= sqrt(1 - share);
    work = (LiveFigure){work.mean + shift_s + account->lag_s[series], work.doubt * sqrt(1 - share)};
    /* No setting changes the power by many times its depth. */
    energy.doubt = fmin(energy.doubt, fabs(account->spent.exposure[LIVE_ENERGY]));
    energy = (LiveFigure){energy.mean - account->idle_saved_j,
                          hypot(energy.doubt, IDLE_DOUBT * account->idle_saved_j)};
    double paused_work_s = WOKEN_PRICE * account->woken_s, paused_doubt_j = 0;
    paused = (LiveFigure){pace.mean * paused_work_s, account->woken_s - paused_work_s};
    EACH_KIND(kind, account)
    {
        const double *exposure = kind->span.exposure;
        LiveFigure price = live_pauses_price(kind);
        double lost_s = price.mean * exposure[LIVE_TIME],
               doubt_s = price.doubt * exposure[LIVE_TIME];
        /* A server's pause takes no longer for slower work in it. */
        bool is_batch = exposure[LIVE_WORK] == exposure[LIVE_TIME];
        double work_s = is_batch ? lost_s : fmax(lost_s, kind->least_busy_lost_s);
        double watts = kind->energy_exposure_j / fmax(exposure[LIVE_WORK], 1e-9);
        paused.mean += lost_s;
        paused.doubt += doubt_s;
        paused_work_s += work_s;
        energy.mean += work_s * watts;
        paused_doubt_j += doubt_s * watts;
    }
    /* The doubt about a pause is a bound, where the others are standard deviations. */
    LiveTotals totals = {
        .work_s = {work.mean + paused_work_s, hypot(work.doubt, paused.doubt / 2)},
        .time_s = {pace.mean * work.mean + paused.mean,
                   hypot(hypot(pace.mean * work.doubt, pace.doubt * work.mean), paused.doubt / 2)},
        .unseen_s = paused.doubt,
        .seen_doubt_s = work.doubt,
        .cautious_pause_price =
            (paused_work_s + paused.doubt) / fmax(account->spent.exposure[LIVE_WORK], 1e-9),
    };
    totals.energy_j = (LiveFigure){
        energy.mean + idle_w * (totals.time_s.mean - totals.work_s.mean),
        hypot(hypot(energy.doubt, paused_doubt_j / 2), idle_w * pace.doubt * work.mean)};
    return totals;
}
