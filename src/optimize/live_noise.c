#include "optimize/live_noise.h"

/* What is guessed of a second's worth before anything is known. */
static const double GUESSED_WORK = 0.02, GUESSED_POWER = 0.01;

/* No measure is better than these shares, or than its ends are known. */
static const double LEAST_WORK_DOUBT = 0.0005, LEAST_POWER_DOUBT = 0.0015, END_DOUBT_S = 0.0005;

/* A driver gives utilisation in whole percents. */
static const double BUSY_STEP = 0.003;

static const double FAR_DEVIATIONS = 3, REMEMBERED = 30, NEWS = 1.3;

static double per_unit(const LiveMeasure *measure, LiveQuantity q)
{
    return measure->span.amount[q] / measure->units;
}

static double power_of(const LiveMeasure *measure)
{
    return measure->span.amount[LIVE_ENERGY] / measure->span.amount[LIVE_WORK];
}

static double seconds_of(const LiveMeasure *measure)
{
    return measure->span.amount[LIVE_TIME];
}

void live_noise_guess(LiveNoise *noise, double scatter)
{
    if (noise->count > 0)
        return;
    double work = known(scatter) ? fmax(scatter, LEAST_WORK_DOUBT / 10) : GUESSED_WORK;
    *noise = (LiveNoise){work * work, GUESSED_POWER * GUESSED_POWER, work * work, 1, work * work};
}

static void add_square(double *variance, double ratio, double weight_s, double least, double count)
{
    double square = pow(log(ratio), 2) * weight_s;
    double most = pow(FAR_DEVIATIONS, 2) * (*variance + least * least * weight_s);
    *variance += (fmin(square, most) - *variance) / count;
}

/* Unknown unless it reported in both. */
static double ratio_of_series(const LiveMeasure *one, const LiveMeasure *other, unsigned i)
{
    if (one->series[i].units == 0 || other->series[i].units == 0)
        return NAN;
    return one->series[i].seconds / one->series[i].units /
           (other->series[i].seconds / other->series[i].units);
}

/* Any series of an estimate may decide, so the one that has moved most shows the scatter. */
static double work_ratio(const LiveMeasure *first, const LiveMeasure *second)
{
    double ratio = per_unit(second, LIVE_WORK) / per_unit(first, LIVE_WORK), most = ratio;
    double time = per_unit(second, LIVE_TIME) / per_unit(first, LIVE_TIME);
    for (unsigned i = PROGRESS_MOST_SERIES; i < LIVE_MOST_SERIES; i++) {
        double its = ratio * ratio_of_series(second, first, i) / time;
        most = is_above(fabs(log(its)), fabs(log(most))) ? its : most;
    }
    return most;
}

void live_noise_add(LiveNoise *noise, const LiveMeasure *first, const LiveMeasure *second)
{
    double weight_s = 1 / (1 / seconds_of(first) + 1 / seconds_of(second));
    noise->count = fmin(noise->count + 1, REMEMBERED);
    /* The first few may have been quiet by chance. */
    double least = GUESSED_WORK / noise->count;
    add_square(&noise->work, work_ratio(first, second), weight_s, least, noise->count);
    add_square(&noise->time, per_unit(second, LIVE_TIME) / per_unit(first, LIVE_TIME), weight_s,
               10 * least, noise->count);
    add_square(&noise->power, power_of(second) / power_of(first), weight_s, least, noise->count);
}

double live_noise_growth(LiveNoise *noise)
{
    double growth = noise->work / noise->work_told;
    noise->work_told = growth < 1 || growth > NEWS ? noise->work : noise->work_told;
    return growth > NEWS && noise->count < REMEMBERED ? sqrt(growth) : 1;
}

static double doubt_of(const LiveNoise *noise, double variance, double seconds, double least)
{
    /* A variance from few windows may well be too small. */
    return sqrt(variance * (1 + 2 / noise->count) / seconds + least * least);
}

LiveLevel live_level(const LiveNoise *noise, const LiveMeasure *measure)
{
    double seconds = seconds_of(measure), work_s = measure->span.amount[LIVE_WORK];
    double least = hypot(LEAST_WORK_DOUBT, END_DOUBT_S / seconds);
    double rounding = BUSY_STEP * (seconds / work_s - 1);
    return (LiveLevel){{log(per_unit(measure, LIVE_WORK)),
                        doubt_of(noise, noise->work, seconds, hypot(least, rounding))},
                       {log(power_of(measure)), doubt_of(noise, noise->power, seconds,
                                                         hypot(LEAST_POWER_DOUBT, rounding))}};
}

/* Each side would have been 1 - price * depth of itself at the baseline. */
static double price_of(double ratio, double depth, double baseline_depth)
{
    return (ratio - 1) / (ratio * depth - baseline_depth);
}

static double mean_depth(const LiveMeasure *measure)
{
    return measure->span.exposure[LIVE_TIME] / seconds_of(measure);
}

LivePair live_pair(const LiveNoise *noise, const LiveMeasure *at_setting,
                   const LiveMeasure *at_baseline, double depth, const double *lag_s)
{
    LiveLevel ours = live_level(noise, at_setting), theirs = live_level(noise, at_baseline);
    double work = exp(ours.work.mean - theirs.work.mean);
    double energy = work * exp(ours.power.mean - theirs.power.mean);
    double time = per_unit(at_setting, LIVE_TIME) / per_unit(at_baseline, LIVE_TIME);
    double work_doubt = hypot(ours.work.doubt, theirs.work.doubt);
    double power_doubt = hypot(ours.power.doubt, theirs.power.doubt);
    double deep = fmax(mean_depth(at_setting), depth / 2);
    double shallow = fmin(mean_depth(at_baseline), depth / 4);
    LivePrice price = {
        .work = {price_of(work, deep, shallow), work_doubt / work / (deep - shallow)},
        .energy = {price_of(energy, deep, shallow),
                   hypot(work_doubt, power_doubt) / energy / (deep - shallow)}};

    double sum = 0, count = 0, worst = 0, worst_lag_s = -INFINITY;
    for (unsigned i = 0; i < LIVE_MOST_SERIES; i++) {
        double ratio = ratio_of_series(at_setting, at_baseline, i);
        if (!known(ratio))
            continue;
        price.lag[i] = price_of(ratio, deep, shallow) - price_of(time, deep, shallow);
        sum += price.lag[i];
        count++;
        /* An estimate's series are alike, so the worse of two in one comparison is mostly chance.
         */
        double its_lag_s = lag_s[i] + (series_is_estimate(i) ? 1e-6 : 1) * price.lag[i] *
                                          at_setting->span.exposure[LIVE_WORK];
        worst = its_lag_s > worst_lag_s ? price.lag[i] : worst;
        worst_lag_s = fmax(worst_lag_s, its_lag_s);
    }
    /* The scatter that is known is that of the worker that is followed. Another's comes on top. */
    price.work.doubt *= worst > 2 * price.work.doubt ? 2 : 1;
    /* Each worker's GPU draws its power for as long as that worker takes. */
    double mean_lag = count > 0 ? sum / count : 0;
    price.energy.mean += mean_lag * (1 - price.energy.mean * depth) / (1 - price.work.mean * depth);

    double work_log = -log(fmax(1 - (price.work.mean + worst) * depth, 0.01));
    double power_log = (ours.power.mean - theirs.power.mean) * depth / (deep - shallow);
    double time_doubt =
        hypot(doubt_of(noise, noise->time, seconds_of(at_setting), LEAST_WORK_DOUBT),
              doubt_of(noise, noise->time, seconds_of(at_baseline), 0));
    double unit_s = per_unit(at_baseline, LIVE_TIME);
    return (LivePair){{{work_log, work_doubt}, {power_log, power_doubt}},
                      price,
                      {(time - 1) * unit_s, time_doubt * unit_s},
                      (work - 1) * per_unit(at_baseline, LIVE_WORK),
                      count > 1};
}
