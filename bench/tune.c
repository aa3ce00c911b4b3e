/* Replays the tuner of repeated runs on recorded and synthetic curves, and prints Markdown tables.
 */
#include "tune_corpus.h"

#include <stdio.h>

static const double LIMITS_PCT[] = {5, 10, NAN};
enum { LIMITS = G_N_ELEMENTS(LIMITS_PCT), TRIALS = 1000, SYNTHETIC_CURVES = 40 };

static GArray *new_values(void)
{
    return g_array_new(FALSE, FALSE, sizeof(double));
}

/* The simulator's model with other parameters. */
static void add_synthetic(GArray *recordings)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int i = 0; i < SYNTHETIC_CURVES; i++) {
        double fixed = g_rand_double_range(random, 0, 0.95);
        double ridge_mhz = g_rand_double_range(random, 750, 1250);
        double top_w = g_rand_double_range(random, 150, 400);
        Recording recording = {"synthetic", curve_simulated(fixed, ridge_mhz, top_w)};
        g_array_append_val(recordings, recording);
    }
    Recording simulator = {"simulator", curve_simulated(0.6, 1020, 300)};
    g_array_append_val(recordings, simulator);
}

static GPtrArray *curves_of(GArray *recordings, const char *group)
{
    GPtrArray *curves = g_ptr_array_new();
    for (size_t i = 0; i < recordings->len; i++)
        if (g_str_equal(g_array_index(recordings, Recording, i).group, group))
            g_ptr_array_add(curves, &g_array_index(recordings, Recording, i).curve);
    return curves;
}

/* Whole passes over the curves and the limits, to at least so many trials. */
static unsigned trials_for(const GPtrArray *curves, unsigned least)
{
    unsigned pass = curves->len * LIMITS;
    return (least + pass - 1) / pass * pass;
}

static void print_regret(const char *name, const GPtrArray *curves, double noise_pct)
{
    if (curves->len == 0)
        return;
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    g_autoptr(GArray) regrets = new_values();
    unsigned trials = trials_for(curves, noise_pct > 0 ? 2 * TRIALS : 1);
    double over = 0, far_over = 0, declined = 0, all_runs = 0, sum = 0;
    for (unsigned trial = 0, runs; trial < trials; trial++) {
        const Curve *curve = curves->pdata[trial / LIMITS % curves->len];
        double limit_pct = LIMITS_PCT[trial % LIMITS];
        SearchGoal goal = curve_goal(curve, limit_pct);
        TunerResult result = curve_tune(curve, &goal, noise_pct, random, &runs);
        double regret = curve_regret_pct(curve, limit_pct, result.setting);
        g_array_append_val(regrets, regret);
        sum += regret;
        over += curve_slowdown_pct(curve, result.setting) > limit_pct;
        far_over += curve_slowdown_pct(curve, result.setting) > limit_pct + 2;
        declined += result.verdict == TUNER_NO_DIFFERENCE;
        all_runs += runs;
    }
    printf("| %s (%u) | %g%% | %.2f | %.2f | %.2f | %.1f | %.1f | %.1f | %.1f |\n", name,
           curves->len, noise_pct, quantile(regrets, 0.5), quantile(regrets, 0.9), sum / trials,
           100 * over / trials, 100 * far_over / trials, 100 * declined / trials,
           all_runs / trials);
}

static void print_regrets(GArray *recordings)
{
    static const char *const GROUPS[] = {"smooth", "rough", "coarse", "power", "synthetic"};
    puts("| Curves | Noise | Median regret | 90th percentile | Mean | Over the limit | "
         "By 2 points | No difference | Runs |\n|---|---|---|---|---|---|---|---|---|");
    for (size_t g = 0; g < G_N_ELEMENTS(GROUPS); g++) {
        g_autoptr(GPtrArray) curves = curves_of(recordings, GROUPS[g]);
        for (int noise_pct = 0; noise_pct <= 2; noise_pct++)
            print_regret(GROUPS[g], curves, noise_pct);
    }
    g_autoptr(GPtrArray) smooth = curves_of(recordings, "smooth");
    for (size_t half = 0; half < 2; half++) {
        g_autoptr(GPtrArray) curves = g_ptr_array_new();
        for (size_t i = half; i < smooth->len; i += 2)
            g_ptr_array_add(curves, smooth->pdata[i]);
        for (int noise_pct = 0; noise_pct <= 1; noise_pct++)
            print_regret(half ? "smooth, even" : "smooth, odd", curves, noise_pct);
    }
}

static TunerResult tune_by_runs(const Curve *curve, double limit_pct, GRand *random)
{
    SearchGoal goal = curve_goal(curve, limit_pct);
    unsigned runs;
    return curve_tune(curve, &goal, 1, random, &runs);
}

static void print_verdicts(const char *name, Curve curve)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    double saves = 0, paired = 0, energy = 0, time = 0;
    for (unsigned trial = 0; trial < TRIALS; trial++) {
        TunerResult result = tune_by_runs(&curve, LIMITS_PCT[trial % LIMITS], random);
        saves += result.verdict == TUNER_SAVES;
        paired += result.pairs > 0;
        energy += covers(result.energy_saved_pct, curve_saved_pct(&curve, result.candidate));
        time += covers(result.slowdown_pct, curve_slowdown_pct(&curve, result.candidate));
    }
    printf("| %s | %.1f | %.0f | %.1f | %.1f |\n", name, 100 * saves / TRIALS, paired,
           100 * energy / paired, 100 * time / paired);
}

int main(int argc, char **argv)
{
    const char *corpus = g_getenv("GPUGAUGE_CORPUS");
    if (argc > 2 || (argc < 2 && !corpus)) {
        fputs("Usage: tune-replay [FOLDER]\n"
              "FOLDER holds the recorded curves; the default is $GPUGAUGE_CORPUS/dvfs.\n",
              stderr);
        return ERROR_USAGE;
    }
    g_autofree char *folder = argc > 1 ? g_strdup(argv[1]) : g_build_filename(corpus, "dvfs", NULL);
    g_autoptr(GError) error = NULL;
    g_autoptr(GArray) recordings = corpus_load(folder, &error);
    if (!recordings) {
        fprintf(stderr, "tune-replay: %s\n", error->message);
        return ERROR_FAILED;
    }
    add_synthetic(recordings);
    print_regrets(recordings);
    puts("\n| Curve, 1% noise | Saves | Trials with pairs | Saving covered | Slowdown covered |\n"
         "|---|---|---|---|---|");
    print_verdicts("The same energy everywhere", curve_saving(0));
    print_verdicts("A saving of 9% at best", curve_saving(9));
    print_verdicts("The simulator's", curve_simulated(0.6, 1020, 300));
    return 0;
}
