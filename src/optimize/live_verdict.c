#include "optimize/live_verdict.h"

/* The best of many estimates looks better than it is, so a saving must be shown to exceed this. */
static const double LEAST_SAVED_PCT = 0.75;

static const double INTERVAL_DEVIATIONS = 2;

/* A setting is recommended only if its slowdown is this many deviations under the limit. */
static const double CAUTION = 0.5;

static double time_of(const LiveLoad *load, double work_s)
{
    return load->time_s + load->pace * (work_s - load->work_s);
}

static double energy_of(const LiveTerms *terms, const LiveLoad *load, double work_s,
                        double energy_j)
{
    return energy_j + terms->idle_w * (time_of(load, work_s) - work_s);
}

double live_objective(const LiveTerms *terms, const LiveLoad *load, double work_s, double energy_j)
{
    double time_s = time_of(load, work_s);
    double before_j =
        energy_of(terms, load, load->work_s, load->energy_j) + terms->rent_w * load->time_s;
    double after_j = energy_of(terms, load, work_s, energy_j) + terms->rent_w * time_s;
    return after_j / before_j * (terms->objective == SEARCH_EDP ? time_s / load->time_s : 1);
}

/* Pauses are slowed by what is known of them, and their power falls as that of the seen work. */
static LiveFixed whole_job(const LiveTerms *terms, const LivePhases *phases,
                           const LiveAccount *account, unsigned choice, double *unseen_doubt_s)
{
    LiveFixed job = live_phases_fixed(phases, choice);
    LiveFixed base = live_phases_fixed(phases, phases->baseline);
    double power = job.energy_j.mean / job.work_s.mean / (base.energy_j.mean / base.work_s.mean);
    double depth = phases->depths[choice];
    *unseen_doubt_s = 0;
    for (const LivePauses *kind = account->pauses;
         kind < account->pauses + LIVE_KINDS_OF_PAUSE && kind->count > 0; kind++) {
        const double *amount = kind->span.amount;
        LiveFigure price = live_pauses_price(kind);
        double work_s = amount[LIVE_WORK] - price.mean * kind->span.exposure[LIVE_TIME];
        double idle_j = terms->idle_w * fmax(amount[LIVE_WORK] - amount[LIVE_BUSY], 0);
        double busy_j = fmax(amount[LIVE_ENERGY] - idle_j, 0);
        double slowed_s = amount[LIVE_TIME] * depth / (1 - depth);
        double watts = power * busy_j / fmax(amount[LIVE_BUSY], 1e-9);
        job.work_s.mean += work_s + price.mean * slowed_s;
        job.energy_j.mean += idle_j + power * busy_j + watts * price.mean * slowed_s;
        job.energy_j.doubt += watts * price.doubt * slowed_s / 2;
        *unseen_doubt_s += price.doubt * slowed_s;
    }
    return job;
}

static Estimate estimate_pct(double share, double doubt)
{
    double half = INTERVAL_DEVIATIONS * doubt;
    return (Estimate){100 * share, 100 * (share - half), 100 * (share + half)};
}

static TunerResult describe(const LiveTerms *terms, const LiveLoad *load, LiveFixed job)
{
    TunerResult result = tuner_result_without_pairs(TUNER_NOT_SIGNIFICANT);
    double before_j = energy_of(terms, load, load->work_s, load->energy_j);
    double energy = energy_of(terms, load, job.work_s.mean, job.energy_j.mean) / before_j;
    double time = time_of(load, job.work_s.mean) / load->time_s;
    double work_doubt = job.work_s.doubt / load->work_s,
           energy_doubt = job.energy_j.doubt / before_j;
    result.slowdown_pct = estimate_pct(job.work_s.mean / load->work_s - 1, work_doubt);
    result.energy_saved_pct = estimate_pct(1 - energy, energy_doubt);
    result.edp_saved_pct = estimate_pct(1 - energy * time, energy_doubt + work_doubt);
    double exponent = search_time_exponent(terms->objective);
    bool is_slower = load->pace * result.slowdown_pct.mean > 0.05;
    result.break_even_w = is_slower
                              ? before_j / load->time_s * (1 - energy * pow(time, exponent - 1)) /
                                    (pow(time, exponent) - 1)
                              : INFINITY;
    return result;
}

TunerResult live_verdict(const LiveTerms *terms, const LivePhases *phases,
                         const LiveAccount *account, const bool *allowed, unsigned pairs)
{
    double unseen_doubt_s;
    LiveFixed base = whole_job(terms, phases, account, phases->baseline, &unseen_doubt_s),
              best = base;
    const double *spent = account->spent.amount;
    LiveLoad load = {base.work_s.mean + spent[LIVE_TIME] - spent[LIVE_WORK], base.work_s.mean,
                     base.energy_j.mean, live_account_pace(account).mean};
    unsigned winner = phases->baseline;
    double least = 1;
    for (unsigned i = phases->deepest; i < phases->baseline; i++) {
        LiveFixed job = whole_job(terms, phases, account, i, &unseen_doubt_s);
        double cautious_s = job.work_s.mean + CAUTION * job.work_s.doubt + unseen_doubt_s;
        double objective = live_objective(terms, &load, job.work_s.mean,
                                          job.energy_j.mean + CAUTION * job.energy_j.doubt);
        if (!allowed[i] || objective >= least ||
            is_above(100 * (cautious_s / load.work_s - 1), terms->max_slowdown_pct))
            continue;
        job.work_s.doubt = hypot(job.work_s.doubt, unseen_doubt_s / INTERVAL_DEVIATIONS);
        least = objective;
        winner = i;
        best = job;
    }
    if (winner == phases->baseline)
        return tuner_result_without_pairs(TUNER_NOTHING_PROMISING);

    TunerResult result = describe(terms, &load, best);
    result.candidate = phases->settings[winner];
    result.pairs = pairs;
    double at_worst =
        live_objective(terms, &load, best.work_s.mean,
                       best.energy_j.mean + INTERVAL_DEVIATIONS * best.energy_j.doubt);
    if (100 * (1 - at_worst) <= LEAST_SAVED_PCT) {
        result.break_even_w = NAN;
        return result;
    }
    result.verdict = TUNER_SAVES;
    result.reason = TUNER_CONFIRMED;
    result.setting = result.candidate;
    return result;
}
