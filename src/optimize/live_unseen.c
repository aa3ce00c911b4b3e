#include "optimize/live_unseen.h"

/* Memory utilisation comes in whole percent. */
static const double ACTIVITY_STEP = 0.01, LEAST_DOUBT = 0.005;

/* In deviations. No comparison counts for much, since the job may have changed inside it. */
static const double SLACK = 0.5, MOST_FOR = 3, MOST_AGAINST = 1, ENOUGH = 7;

static double activity_of(const LiveMeasure *measure, unsigned gpu, LiveQuantity over)
{
    return measure->span.activity[gpu] / measure->span.amount[over];
}

static void charge(LiveAccount *account, double price, double exposure_s, unsigned gpu_count)
{
    double lost_s = CLAMP(price, 0, 1) * exposure_s;
    account->work_s.sum += lost_s;
    account->work_s.bias += lost_s / 4;
    account->energy_j.sum +=
        lost_s / gpu_count * account->spent.amount[LIVE_ENERGY] / account->spent.amount[LIVE_WORK];
}

bool live_unseen_weigh(LiveUnseen *unseen, LiveAccount *account, const LiveTraffic *traffic,
                       double depth)
{
    unsigned count = 0, worst = 0;
    for (unsigned i = 0; i < LIVE_MOST_GPUS; i++) {
        double least = traffic[i].least, excess = traffic[i].excess;
        count += least > 0;
        if (least < LIVE_LEAST_ACTIVITY)
            continue;
        double deviations = (excess - ACTIVITY_STEP / least) / traffic[i].doubt;
        typeof(*unseen->gpus) *gpu = &unseen->gpus[i];
        if (gpu->evidence == 0)
            *gpu = (typeof(*gpu)){.priced_s = account->priced_s};
        gpu->evidence = fmax(gpu->evidence + CLAMP(deviations, -MOST_AGAINST, MOST_FOR) - SLACK, 0);
        gpu->excess += -expm1(-excess);
        gpu->depth += depth;
        worst = gpu->evidence > unseen->gpus[worst].evidence ? i : worst;
    }
    if (unseen->gpus[worst].evidence < ENOUGH)
        return false;
    charge(account, unseen->gpus[worst].excess / unseen->gpus[worst].depth,
           account->priced_s - unseen->gpus[worst].priced_s, count);
    *unseen = (LiveUnseen){0};
    return true;
}

bool live_unseen_add(LiveUnseen *unseen, LiveAccount *account, const LiveMeasure *at_setting,
                     const LiveMeasure *baseline, const LivePair *pair)
{
    double depth = at_setting->span.exposure[LIVE_TIME] / at_setting->span.amount[LIVE_TIME];
    double doubt = hypot(pair->ratio.work.doubt, LEAST_DOUBT) * (pair->has_others ? 2 : 1);
    LiveTraffic traffic[LIVE_MOST_GPUS];
    for (unsigned i = 0; i < LIVE_MOST_GPUS; i++)
        traffic[i] = (LiveTraffic){
            fmin(activity_of(at_setting, i, LIVE_TIME), activity_of(baseline, i, LIVE_TIME)),
            log(activity_of(baseline, i, LIVE_WORK) / activity_of(at_setting, i, LIVE_WORK)) -
                pair->ratio.work.mean,
            doubt};
    return live_unseen_weigh(unseen, account, traffic, depth);
}
