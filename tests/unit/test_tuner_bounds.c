/* The tuner of repeated runs with rent, with a bound on a metric, and on jobs that idle. */
#include "../../bench/tune_curve.h"
#include "near.h"

enum { TRIALS = 12 };
static const double IDLE_W = 60;

/* A job whose work on the GPU follows a curve, and which idles besides. */
typedef struct {
    double fixed;      /* as in curve_simulated */
    double busy_share; /* at the baseline */
    bool is_paced;     /* the idle time gives way to the work */
    double rent_ratio, limit_pct;
    double max_latency; /* as a multiple of the baseline's; 0 for no bound */
    double noise_pct, busy_noise_pct, latency_noise_pct;
} Job;

typedef struct {
    TunerRun run;
    double busy_s, latency;
} Truth;

static Truth truth_at(const Job *job, const Curve *curve, double setting)
{
    TunerRun work = curve_at(curve, setting);
    double base_s = curve_at(curve, NAN).time_s, period_s = base_s / job->busy_share;
    double idle_s = fmax(period_s - (job->is_paced ? work.time_s : base_s), 0);
    /* The time in a queue grows without bound as the load nears the capacity. */
    double latency =
        work.time_s / base_s * (1 - job->busy_share) / fmax(1 - work.time_s / period_s, 0.005);
    return (Truth){{work.time_s + idle_s, work.energy_j + IDLE_W * idle_s}, work.time_s, latency};
}

typedef struct {
    TunerResult result;
    bool limits_busy_time;
    unsigned runs;
} Outcome;

static Outcome tune(const Job *job, const Curve *curve, GRand *random)
{
    SearchGoal goal = curve_goal(curve, job->limit_pct);
    goal.rent_ratio = job->rent_ratio;
    g_autoptr(Tuner) tuner = tuner_new(&goal, TUNER_DEFAULT_RUNS, truth_at(job, curve, NAN).run);
    if (job->max_latency)
        tuner_add_metric(tuner, job->max_latency);
    unsigned runs = 1;
    for (TunerStep step; tuner_next(tuner, &step); runs++) {
        Truth truth = truth_at(job, curve, step.setting);
        double time = scatter(random, job->noise_pct), power = scatter(random, job->noise_pct);
        TunerRun run = {truth.run.time_s * time, truth.run.energy_j * time * power};
        double busy_s = truth.busy_s * scatter(random, job->busy_noise_pct);
        double latency = truth.latency * scatter(random, job->latency_noise_pct);
        tuner_record_with(tuner, run, (TunerReadings){fmin(busy_s / run.time_s, 1), &latency, 60});
    }
    return (Outcome){tuner_result(tuner), tuner_limits_busy_time(tuner), runs};
}

/* Shares of the trials, and means over them. */
typedef struct {
    double saves, paced, over; /* over the bound, or by 2 points over the limit */
    double runs, of_best;      /* the share of the best setting's saving that was found */
} Summary;

static double excess_pct(const Job *job, const Curve *curve, double setting)
{
    Truth base = truth_at(job, curve, NAN), truth = truth_at(job, curve, setting);
    if (job->max_latency && truth.latency > job->max_latency)
        return INFINITY;
    double ratio = job->is_paced ? truth.busy_s / base.busy_s : truth.run.time_s / base.run.time_s;
    return 100 * (ratio - 1) - job->limit_pct;
}

static double saving_at(const Job *job, const Curve *curve, double setting)
{
    TunerRun base = truth_at(job, curve, NAN).run, run = truth_at(job, curve, setting).run;
    return 1 - run.energy_j / base.energy_j - job->rent_ratio * (run.time_s / base.time_s - 1);
}

static Summary summarise(Job job)
{
    Curve curve = curve_simulated(job.fixed, 1020, 300);
    double best = 0;
    for (size_t i = 0; i < curve.count; i++)
        if (!is_above(excess_pct(&job, &curve, curve.setting[i]), 0))
            best = fmax(best, saving_at(&job, &curve, curve.setting[i]));
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    Summary sum = {0};
    double trials = job.noise_pct > 0 ? TRIALS : 1;
    for (int i = 0; i < (int)trials; i++) {
        Outcome outcome = tune(&job, &curve, random);
        sum.saves += (outcome.result.verdict == TUNER_SAVES) / trials;
        sum.paced += outcome.limits_busy_time / trials;
        sum.over += is_above(excess_pct(&job, &curve, outcome.result.setting), 2) / trials;
        sum.runs += outcome.runs / trials;
        sum.of_best += saving_at(&job, &curve, outcome.result.setting) / best / trials;
    }
    g_test_message("fixed %g busy %g noise %g/%g/%g: saves %.2f, paced %.2f, over %.2f, %.1f runs, "
                   "%.2f of the best",
                   job.fixed, job.busy_share, job.noise_pct, job.busy_noise_pct,
                   job.latency_noise_pct, sum.saves, sum.paced, sum.over, sum.runs, sum.of_best);
    return sum;
}

static Job with_noise(Job job)
{
    job.noise_pct = 0.3;
    job.busy_noise_pct = 0.7;
    job.latency_noise_pct = 2;
    return job;
}

static void test_paced_job_is_limited_by_busy_time(void)
{
    /* The last has so little room that a slow GPU sets its pace. */
    const double shares[] = {0.1, 0.5, 0.9};
    for (size_t i = 0; i < G_N_ELEMENTS(shares); i++) {
        Job job = {.fixed = 0.5, .busy_share = shares[i], .is_paced = true, .limit_pct = 5};
        Summary exact = summarise(job), noisy = summarise(with_noise(job));
        g_assert_true(exact.paced == 1 && exact.of_best > 0.9 && exact.of_best < 1.001);
        g_assert_true(noisy.paced > 0.9 && noisy.over == 0 && noisy.of_best > 0.7);
    }
}

static void test_batch_job_that_idles_is_not_paced(void)
{
    const double shares[] = {0.1, 0.5, 0.9};
    for (size_t i = 0; i < G_N_ELEMENTS(shares); i++) {
        Summary noisy =
            summarise(with_noise((Job){.fixed = 0.5, .busy_share = shares[i], .limit_pct = 5}));
        g_assert_true(noisy.paced == 0 && noisy.of_best > 0.85);
    }
}

static void test_search_finds_the_bound(void)
{
    /* The second queue nears its capacity, where its latency soars. */
    const double shares[] = {0.3, 0.85};
    for (size_t i = 0; i < G_N_ELEMENTS(shares); i++) {
        Job job = {.fixed = 0.4,
                   .busy_share = shares[i],
                   .is_paced = true,
                   .limit_pct = NAN,
                   .max_latency = 1.3};
        Summary exact = summarise(job), noisy = summarise(with_noise(job));
        g_assert_true(exact.over == 0 && exact.of_best > 0.8);
        g_assert_true(noisy.over == 0 && noisy.saves > 0.8 && noisy.of_best > 0.65);
        job = with_noise(job);
        job.latency_noise_pct = 10;
        g_assert_cmpfloat(summarise(job).over, ==, 0);
    }
}

static void test_baseline_over_the_bound(void)
{
    Job job = {.fixed = 0.4, .busy_share = 0.5, .limit_pct = 5, .max_latency = 0.9};
    Curve curve = curve_simulated(job.fixed, 1020, 300);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    Outcome outcome = tune(&job, &curve, random);
    g_assert_cmpint(outcome.result.reason, ==, TUNER_BASELINE_OVER_LIMIT);
    g_assert_cmpuint(outcome.runs, ==, 3);
}

/* The metric is 1 until the pairs begin, and from then on 9 at the search's winner and below. */
static TunerResult tune_with_late_excess(unsigned max_runs, double *first_winner)
{
    Curve curve = curve_simulated(0.6, 1020, 300);
    SearchGoal goal = curve_goal(&curve, 5);
    g_autoptr(Tuner) tuner = tuner_new(&goal, max_runs, curve_at(&curve, NAN));
    tuner_add_metric(tuner, 2);
    *first_winner = NAN;
    for (TunerStep step; tuner_next(tuner, &step);) {
        if (step.role == TUNER_CONFIRM && !known(*first_winner))
            *first_winner = step.setting;
        double metric = step.setting != SEARCH_BASELINE && step.setting <= *first_winner ? 9 : 1;
        tuner_record_with(tuner, curve_at(&curve, step.setting),
                          (TunerReadings){NAN, &metric, NAN});
    }
    return tuner_result(tuner);
}

static void test_winner_that_passes_the_bound(void)
{
    double first;
    g_assert_cmpint(tune_with_late_excess(10, &first).reason, ==, TUNER_OVER_LIMIT);
    TunerResult result = tune_with_late_excess(20, &first);
    g_assert_true(result.verdict == TUNER_SAVES && result.setting > first);
}

static void test_rent(void)
{
    Job job = {.fixed = 0.9, .busy_share = 1, .rent_ratio = 3, .limit_pct = 5};
    g_assert_cmpfloat(summarise(with_noise(job)).of_best, >, 0.9);
    Curve curve = curve_simulated(job.fixed, 1020, 300);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    TunerResult result = tune(&job, &curve, random).result;
    assert_near(result.energy_saved_pct.mean, curve_saved_pct(&curve, result.setting), 1e-6);
    assert_near(result.cost_saved_pct.mean, 100 * saving_at(&job, &curve, result.setting) / 4,
                1e-6);

    job.rent_ratio = 45;
    Summary dear = summarise(with_noise(job));
    g_assert_true(dear.saves == 0 && dear.runs < 6);
    job.rent_ratio = 500;
    g_assert_cmpfloat(summarise(job).runs, ==, 1);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/tuner-bounds/paced", test_paced_job_is_limited_by_busy_time);
    g_test_add_func("/tuner-bounds/batch", test_batch_job_that_idles_is_not_paced);
    g_test_add_func("/tuner-bounds/metric", test_search_finds_the_bound);
    g_test_add_func("/tuner-bounds/baseline-over", test_baseline_over_the_bound);
    g_test_add_func("/tuner-bounds/late-excess", test_winner_that_passes_the_bound);
    g_test_add_func("/tuner-bounds/rent", test_rent);
    return g_test_run();
}
