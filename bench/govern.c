/* Replays the governor's policy on made-up queues beside its rivals, and prints Markdown tables. */
#include "govern_replay.h"
#include "optimize/stats.h"

#include <stdio.h>

enum { QUEUES = 1000, FIRST_SEED = 1000000, VARIANT_SHARE = 5 };

typedef struct {
    const char *name;
    QueueKind kind;
    bool least_energy, shares_linger, hides_task_memory, is_second_day, oracle_has_one_x;
} Setting;

typedef enum { POLICY, TASKXDF, TASKXDF_5, FIXED_SAFE, FIXED_ANY, RULES } Rule;

static const char *const RULE_NAMES[RULES] = {"gpugauge", "taskXDF, X up to 3 (its default)",
                                              "taskXDF, X up to 5", "Safe fixed X", "Best fixed X"};

typedef struct {
    GArray *work_pct;
    Spread overcommitted_s, crowded_s, lost_pct, changes, reversals, restarts, bad_plans;
} Score;

typedef struct {
    Score scores[RULES];
} Outcome;

static double taskxdf_next_mib(const Host *host)
{
    double waiting_gib = 0, ready_gib = 0;
    for (size_t i = 0; i < MIN(host->count, host->started + host->queue->card_count); i++) {
        const Slot *slot = &host->slots[i];
        double *gib = slot->has_started ? &waiting_gib : &ready_gib;
        if (slot->card < 0 && slot->task->class_index < DF_COUNT)
            *gib = MAX(*gib, TABLE_GIB[slot->task->class_index]);
    }
    return GIB * (waiting_gib > 0 ? waiting_gib : ready_gib);
}

/* With its default limits, on a host with 16 GiB. */
static unsigned taskxdf_choose(const Host *host, unsigned most_x)
{
    static const double MOST_USED = 0.97, LEAST_USED = 0.09, MOST_GTT_MIB = 0.08 * 16 * GIB;
    double used = 0, used_mib = 0, gtt_mib = 0, smallest_mib = INFINITY;
    for (size_t card = 0; card < host->queue->card_count; card++) {
        unsigned running;
        double total_mib = host->queue->total_mib[card];
        double mib = fmin(host_demand_mib(host, card, &running), total_mib);
        used = MAX(used, mib / total_mib);
        used_mib = MAX(used_mib, mib);
        gtt_mib = fmax(gtt_mib, host_gtt_mib(host, card));
        smallest_mib = MIN(smallest_mib, total_mib);
    }
    unsigned x = host->x[0];
    if (gtt_mib >= MOST_GTT_MIB)
        return 1;
    if (used >= MOST_USED)
        return MAX(1, x - 1);
    for (size_t i = 0; i < host->started; i++)
        if (slot_fraction(&host->slots[i]) < 0.05 || slot_fraction(&host->slots[i]) > 0.98)
            return x;
    double next_mib = taskxdf_next_mib(host);
    bool fits = next_mib > 0 && (used_mib + next_mib) / smallest_mib < MOST_USED;
    return fits && used >= LEAST_USED ? MIN(x + 1, most_x) : x;
}

static void run_taskxdf(Host *host, unsigned most_x, double until_s)
{
    enum { CYCLE_S = 60, LAG_S = 2 };
    while (host->now_s < until_s) {
        double now_s = host->now_s;
        unsigned x = taskxdf_choose(host, most_x);
        if (x != host->x[0]) {
            host_run_until(host, now_s + LAG_S);
            host_set_x(host, 0, x);
            host_schedule(host);
        }
        host_run_until(host, now_s + CYCLE_S);
    }
}

/* Under taskXDF up to `most_x`, or with X left alone if that is 0. */
static Tally run_rival(const Setting *setting, Host host, unsigned most_x)
{
    host.shares_linger = setting->shares_linger;
    host.least_energy = setting->least_energy;
    host_schedule(&host);
    for (int day = 1; day <= 1 + setting->is_second_day; day++) {
        host.tally = (Tally){0};
        if (most_x > 0)
            run_taskxdf(&host, most_x, day * DAY_S);
        host_run_until(&host, day * DAY_S);
    }
    return host.tally;
}

static Tally run_policy(const Setting *setting, const Queue *queue)
{
    g_autoptr(Replay) replay = replay_new(queue, 1);
    replay->goal.least_energy = setting->least_energy;
    replay->host.shares_linger = setting->shares_linger;
    replay->hides_task_memory = setting->hides_task_memory;
    replay_run_until(replay, DAY_S);
    if (setting->is_second_day) {
        replay->host.tally = (Tally){0};
        replay_restart(replay);
        replay_run_until(replay, 2 * DAY_S);
    }
    return replay->host.tally;
}

static double yield(const Setting *setting, const Tally *tally)
{
    return tally->work_s / (setting->least_energy ? tally->energy_j : 1);
}

static void replay_queue(const Setting *setting, guint32 seed, Outcome *outcome)
{
    g_auto(Queue) queue = queue_draw(seed, setting->kind);
    Tally tallies[RULES] = {run_policy(setting, &queue), run_rival(setting, host_new(&queue, 1), 3),
                            run_rival(setting, host_new(&queue, 1), 5)};
    for (unsigned x = 1; x <= HOST_MOST_X; x++) {
        Tally tally = run_rival(setting, host_new(&queue, x), 0);
        for (Rule rule = FIXED_SAFE; rule <= FIXED_ANY; rule++)
            if (x == 1 || (yield(setting, &tally) > yield(setting, &tallies[rule]) &&
                           (rule == FIXED_ANY || tally.overcommitted_s == 0)))
                tallies[rule] = tally;
    }
    Host host = host_new(&queue, 1);
    host.is_oracle = true;
    host.oracle_has_one_x = setting->oracle_has_one_x;
    Tally oracle = run_rival(setting, host, 0);
    double best = MAX(yield(setting, &oracle), yield(setting, &tallies[FIXED_SAFE]));
    for (Rule rule = 0; rule < RULES; rule++) {
        const Tally *tally = &tallies[rule];
        Score *score = &outcome->scores[rule];
        double work_pct = 100 * yield(setting, tally) / best;
        g_array_append_val(score->work_pct, work_pct);
        spread_add(&score->overcommitted_s, tally->overcommitted_s);
        spread_add(&score->crowded_s, tally->crowded_s);
        spread_add(&score->lost_pct, 100 * tally->lost_s / tally->work_s);
        spread_add(&score->changes, tally->changes);
        spread_add(&score->reversals, tally->reversals / 24.0);
        spread_add(&score->restarts, tally->restarts);
        spread_add(&score->bad_plans, setting->hides_task_memory ? NAN : tally->bad_plans);
    }
}

static int ascending(gconstpointer one, gconstpointer other)
{
    double a = *(const double *)one, b = *(const double *)other;
    return (a > b) - (a < b);
}

static Outcome replay_setting(const Setting *setting, guint32 first_seed, unsigned queues)
{
    Outcome outcome = {0};
    for (Rule rule = 0; rule < RULES; rule++)
        outcome.scores[rule].work_pct = g_array_new(FALSE, FALSE, sizeof(double));
    for (unsigned i = 0; i < queues; i++)
        replay_queue(setting, first_seed + i, &outcome);
    for (Rule rule = 0; rule < RULES; rule++)
        g_array_sort(outcome.scores[rule].work_pct, ascending);
    return outcome;
}

static void outcome_clear(Outcome *outcome)
{
    for (Rule rule = 0; rule < RULES; rule++)
        g_array_unref(outcome->scores[rule].work_pct);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Outcome, outcome_clear)

static double mean_work_pct(const Score *score)
{
    return stats_estimate((const double *)score->work_pct->data, score->work_pct->len).mean;
}

static double tenth_work_pct(const Score *score)
{
    return g_array_index(score->work_pct, double, score->work_pct->len / 10);
}

static void print_rules(const Outcome *outcome)
{
    puts("| Rule | Work, % of the oracle's | 10th percentile | Overcommitted, s a day | "
         "With one task alone | With more than one | "
         "Work lost to pre-emption, % | Changes a day |\n|---|---|---|---|---|---|---|---|");
    for (Rule rule = 0; rule < RULES; rule++) {
        const Score *score = &outcome->scores[rule];
        printf("| %s | %.1f | %.1f | %.1f | %.1f | %.2f | %.2f | %.1f |\n", RULE_NAMES[rule],
               mean_work_pct(score), tenth_work_pct(score), spread_mean(&score->overcommitted_s),
               spread_mean(&score->overcommitted_s) - spread_mean(&score->crowded_s),
               spread_mean(&score->crowded_s), spread_mean(&score->lost_pct),
               spread_mean(&score->changes));
    }
}

static void print_setting(const Setting *setting, const Outcome *outcome)
{
    const Score *scores = outcome->scores, *ours = &scores[POLICY];
    printf("| %s | %u | %.1f | %.1f | %.1f | %.1f (%.2f) | %.0f (%.0f) | %s | %.2f (%.2f) |\n",
           setting->name, ours->work_pct->len, mean_work_pct(ours), mean_work_pct(&scores[TASKXDF]),
           mean_work_pct(&scores[FIXED_SAFE]), spread_mean(&ours->overcommitted_s),
           spread_mean(&ours->crowded_s), spread_mean(&scores[TASKXDF].overcommitted_s),
           spread_mean(&scores[TASKXDF].crowded_s),
           units_fixed(ours->bad_plans.count ? ours->bad_plans.sum : NAN, 0, "").text,
           spread_mean(&ours->reversals), spread_max(&ours->reversals));
    fflush(stdout);
}

int main(int argc, char **argv)
{
    static const Setting FIRST_DAY = {.name = "First day"};
    static const Setting VARIANTS[] = {
        {.name = "Second day", .is_second_day = true},
        {.name = "No published sizes", .kind.is_new_search = true},
        {.name = "The same, second day", .kind.is_new_search = true, .is_second_day = true},
        {.name = "Up to twice the published sizes", .kind.has_larger_tasks = true},
        {.name = "Steady queue", .kind.is_steady = true},
        {.name = "Cards of 4 and 6 GiB", .kind.has_small_card = true},
        {.name = "Work per kWh", .least_energy = true},
        {.name = "Lingering shares", .shares_linger = true},
        {.name = "No per-task memory", .hides_task_memory = true},
        {.name = "Two unlike cards", .kind.has_two_cards = true},
        {.name = "The same, oracle held to one X",
         .kind.has_two_cards = true,
         .oracle_has_one_x = true},
        {.name = "Two apps", .kind.has_two_apps = true},
    };
    unsigned queues = QUEUES, seed = FIRST_SEED;
    g_autoptr(GError) error = NULL;
    if (argc > 3 || !units_parse_count("QUEUES", argv[1], VARIANT_SHARE, &queues, &error) ||
        !units_parse_count("SEED", argc > 2 ? argv[2] : NULL, 0, &seed, &error)) {
        fprintf(stderr, "Usage: govern-replay [QUEUES [SEED]]\n%s\n", error ? error->message : "");
        return ERROR_USAGE;
    }
    g_auto(Outcome) first = replay_setting(&FIRST_DAY, seed, queues);
    print_rules(&first);
    puts("\n| Setting | Queues | Work | taskXDF's | Safe fixed X's | Overcommitted, s a day (with "
         "more than one task) | "
         "taskXDF's | Plans past the budget | Reversals an hour (worst queue) |\n"
         "|---|---|---|---|---|---|---|---|---|");
    print_setting(&FIRST_DAY, &first);
    for (size_t i = 0; i < G_N_ELEMENTS(VARIANTS); i++) {
        g_auto(Outcome) outcome = replay_setting(&VARIANTS[i], seed, queues / VARIANT_SHARE);
        print_setting(&VARIANTS[i], &outcome);
    }
    return 0;
}
