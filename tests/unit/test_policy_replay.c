/* The policy in charge of the benchmark's host, for whole days. */
#include "../../bench/govern_replay.h"
#include "near.h"

#define BIT(x) (1U << (x))

enum { ANY_X = 0x1fe };

static QueueTask *task_at(const Queue *queue, size_t i)
{
    return &g_array_index(queue->tasks, QueueTask, i);
}

/* Tasks of ten minutes and 1,000 MiB on a headless card of 16 GiB. */
static Queue plain_queue(unsigned best_x)
{
    Queue queue = queue_draw(1, (QueueKind){.is_steady = true});
    queue_set_curve(&queue, best_x, 0.6, 0.08, 0.3);
    queue.total_mib[0] = 16 * GIB;
    memset(queue.desktop_mib, 0, sizeof queue.desktop_mib);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (size_t i = 0; i < queue.tasks->len; i++) {
        task_at(&queue, i)->class_index = 4;
        task_at(&queue, i)->peak_mib = 1000;
        task_at(&queue, i)->alone_s = 600 * draw_scatter(random, 0.02);
    }
    return queue;
}

static unsigned run_for(Replay *replay, double seconds)
{
    replay_run_until(replay, replay->host.now_s + seconds);
    return replay->host.x[0];
}

static double learnt_peak_mib(const Replay *replay)
{
    g_autoptr(json_t) learnt = workload_learnt(replay->policy);
    const json_t *peak = json_array_get(json_object_get(learnt, "peaks"), 0);
    return json_number_value(json_object_get(peak, "peak_mib"));
}

static void test_finds_the_best_x_and_stays(void)
{
    for (unsigned best_x = 2; best_x <= 4; best_x++) {
        g_auto(Queue) queue = plain_queue(best_x);
        g_autoptr(Replay) replay = replay_new(&queue, 1);
        g_assert_cmpuint(run_for(replay, DAY_S), ==, best_x);
        g_assert_cmpuint(replay->host.tally.reversals, <=, 3);
        assert_near(learnt_peak_mib(replay), 1000, 1);
    }
}

static void test_comes_down_from_too_high_an_x(void)
{
    g_auto(Queue) queue = plain_queue(2);
    g_autoptr(Replay) replay = replay_new(&queue, 4);
    g_assert_cmpuint(run_for(replay, HOUR_S / 4.0), ==, 4);
    g_assert_cmpuint(run_for(replay, DAY_S), ==, 2);
}

static void test_energy(void)
{
    g_auto(Queue) queue = plain_queue(4);
    queue.power_w[3] = queue.power_w[4] = 300;
    g_autoptr(Replay) replay = replay_new(&queue, 1);
    replay->goal.least_energy = true;
    g_assert_cmpuint(run_for(replay, DAY_S / 2.0), ==, 2);
}

static void test_mix_of_classes(void)
{
    g_auto(Queue) queue = plain_queue(2);
    /* Each class is quicker than the last, which looks like a gain from each raise. */
    for (size_t i = 0; i < queue.tasks->len; i++) {
        task_at(&queue, i)->class_index = 4 + MIN(i / 5, 5);
        task_at(&queue, i)->alone_s *= 3 * pow(0.8, task_at(&queue, i)->class_index - 4);
    }
    g_autoptr(Replay) replay = replay_new(&queue, 1);
    while (replay->host.now_s < DAY_S)
        g_assert_cmpuint(run_for(replay, 600), <=, 4);
    g_assert_cmpuint(replay->host.x[0], ==, 2);
}

static void test_pauses_and_a_dry_queue(void)
{
    g_auto(Queue) queue = plain_queue(3);
    g_autoptr(Replay) replay = replay_new(&queue, 1);
    Host *host = &replay->host;
    host->supply = 0;
    for (int batch = 0; batch < 12; batch++) {
        host->supply += 10;
        unsigned x = run_for(replay, 1500);
        host->is_paused = true;
        g_assert_cmpuint(run_for(replay, 900), ==, x);
        host->is_paused = false;
        run_for(replay, 1.5 * HOUR_S);
    }
    g_assert_cmpuint(host->x[0], ==, 3);
    g_assert_cmpuint(host->tally.reversals, <=, 3);
}

static void test_memory_from_the_total(void)
{
    g_auto(Queue) queue = plain_queue(6);
    queue.total_mib[0] = 4 * GIB;
    for (size_t i = 0; i < DESKTOP_CHANGES; i++)
        queue.desktop_mib[i] = 300;
    g_autoptr(Replay) replay = replay_new(&queue, 1);
    replay->hides_task_memory = true;
    g_assert_cmpuint(run_for(replay, 6 * HOUR_S), ==, 3);
    g_assert_cmpfloat(replay->host.tally.overcommitted_s, ==, 0);
    assert_near(learnt_peak_mib(replay), 1100, 60);
}

static void test_collapse(void)
{
    g_auto(Queue) queue = plain_queue(6);
    for (unsigned x = 3; x <= GOVERN_MAX_X; x++)
        queue.rate[x] = 0.001;
    g_autoptr(Replay) replay = replay_new(&queue, 1);
    run_for(replay, DAY_S);
    g_assert_cmpfloat(replay->host.tally.work_s, >, 0.9 * queue.rate[2] * DAY_S);
    g_assert_cmpuint(replay->host.tally.reversals, <=, 12);
}

static void test_one_stalled_task(void)
{
    g_auto(Queue) queue = plain_queue(3);
    task_at(&queue, 5)->alone_s *= 6;
    g_autoptr(Replay) replay = replay_new(&queue, 1);
    g_assert_cmpuint(run_for(replay, DAY_S / 2.0), ==, 3);
    g_assert_cmpuint(replay->host.tally.reversals, <=, 2);
}

/* The order for the host as it is now, which nobody obeys. */
static PolicyDecision ask(Replay *replay, double after_s, bool is_stale, bool is_paused)
{
    PolicyDecision order;
    host_run_until(&replay->host, replay->host.now_s + after_s);
    replay_look(replay);
    replay->observation.is_stale = is_stale;
    replay->observation.is_paused = is_paused;
    policy_step(replay->policy, &replay->goal, &replay->observation, &order);
    return order;
}

static void test_no_raise_while_unsure(void)
{
    for (int doubt = 0; doubt < 3; doubt++) {
        g_auto(Queue) queue = plain_queue(4);
        g_autoptr(Replay) replay = replay_new(&queue, 1);
        replay->allowed = BIT(1);
        run_for(replay, HOUR_S);
        replay->allowed = ANY_X;
        g_assert_cmpuint(ask(replay, doubt == 0 ? 1000 : 0, doubt == 1, doubt == 2).x, ==, 1);
        for (int i = 1; i < 60; i++)
            g_assert_cmpuint(ask(replay, 10, false, false).x, ==, 1);
        g_assert_cmpuint(ask(replay, 10, false, false).x, ==, 2);
    }
}

static void test_orders_without_effect(void)
{
    g_auto(Queue) queue = plain_queue(6);
    g_autoptr(Replay) replay = replay_new(&queue, 1);
    host_schedule(&replay->host);
    unsigned raises = 0;
    for (int i = 0; i < 3 * HOUR_S / 10; i++) {
        unsigned x = ask(replay, 10, false, false).x;
        g_assert_cmpuint(x, <=, 2);
        raises += x == 2;
    }
    g_assert_cmpuint(raises, >, 0);
    g_assert_cmpuint(raises, <=, 18);
}

static void test_fewer_run_than_allowed(void)
{
    g_auto(Queue) queue = plain_queue(6);
    g_autoptr(Replay) replay = replay_new(&queue, 2);
    host_schedule(&replay->host);
    for (int i = 0; i < 6 * HOUR_S / 10; i++) {
        PolicyDecision order;
        host_run_until(&replay->host, replay->host.now_s + 10);
        replay_look(replay);
        replay->apps[0].x = 3;
        policy_step(replay->policy, &replay->goal, &replay->observation, &order);
        g_assert_cmpuint(order.x, ==, 3);
    }
}

static void test_seconds_in_place_of_hours(void)
{
    for (int lingers = 0; lingers <= 1; lingers++) {
        g_auto(Queue) queue = plain_queue(2);
        for (unsigned x = 1; x <= GOVERN_MAX_X; x++)
            queue.rate[x] = x;
        for (size_t i = 0; i < queue.tasks->len; i++) {
            task_at(&queue, i)->alone_s = 3;
            task_at(&queue, i)->class_index = i < 200 ? 4 : 18;
            task_at(&queue, i)->peak_mib = i < 200 ? 800 : 2600;
        }
        g_autoptr(Replay) replay = replay_new(&queue, 1);
        replay->host.shares_linger = lingers;
        replay->allowed = ANY_X;
        replay->goal.patience_s = 1;
        replay->interval_s = 0.2;
        replay->lag_s = 0.1;
        g_assert_cmpuint(run_for(replay, 55), ==, 8);
        g_assert_cmpuint(run_for(replay, 60), ==, 5);
        g_assert_cmpfloat(replay->host.tally.overcommitted_s, ==, 0);
    }
}

static void test_round_trip(void)
{
    g_auto(Queue) queue = plain_queue(4);
    g_autoptr(Replay) replay = replay_new(&queue, 1);
    run_for(replay, DAY_S / 2.0);
    g_autoptr(json_t) learnt = workload_learnt(replay->policy);
    g_autofree char *text = json_dumps(learnt, 0);
    g_autoptr(json_t) loaded = json_loads(text, 0, NULL);

    g_autoptr(Replay) next = replay_new(&queue, 1);
    workload_free(next->policy);
    next->policy = workload_new(loaded);
    g_autoptr(json_t) again = workload_learnt(next->policy);
    g_assert_true(json_equal(json_object_get(learnt, "peaks"), json_object_get(again, "peaks")));
    g_assert_cmpuint(run_for(next, 700), ==, 4);
    g_assert_cmpuint(next->host.tally.changes, ==, 1);
}

static void test_ill_formed_learning(void)
{
    static const char *const TEXTS[] = {
        "[]",
        "{\"peaks\": 3, \"apps\": [1, {\"name\": 2}, {\"name\": \"gravity\", \"tasks\": {}}]}",
        "{\"peaks\": [null, {\"model\": \"first\", \"app\": \"gravity\", \"class\": \"DF 30\","
        " \"peak_mib\": 1, \"tasks\": 1e300, \"shared_by\": -4, \"length_s\": -1, \"length_x\": "
        "0}],"
        " \"apps\": [{\"name\": \"gravity\", \"tasks\": [{\"kind\": -1, \"time_s\": 0},"
        " {\"kind\": 1e99, \"time_s\": 1e308, \"by_x_pct\": [-5, 1e9, \"x\"]}]}]}",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(TEXTS); i++) {
        g_autoptr(json_t) learnt = json_loads(TEXTS[i], 0, NULL);
        g_assert_nonnull(learnt);
        g_auto(Queue) queue = plain_queue(2);
        g_autoptr(Replay) replay = replay_new(&queue, 1);
        workload_free(replay->policy);
        replay->policy = workload_new(learnt);
        g_assert_cmpuint(run_for(replay, 4 * HOUR_S), ==, 2);
    }
}

static void test_drawn_queues(void)
{
    for (unsigned seed = 0; seed < 8; seed++) {
        QueueKind kind = {
            .has_small_card = true, .has_two_cards = seed & 1, .has_two_apps = seed & 2};
        g_auto(Queue) queue = queue_draw(seed, kind);
        g_autoptr(Replay) replay = replay_new(&queue, 1);
        replay->host.shares_linger = seed & 4;
        run_for(replay, DAY_S);
        const Tally *tally = &replay->host.tally;
        g_assert_cmpuint(tally->bad_plans, ==, 0);
        g_assert_cmpfloat(tally->overcommitted_s, <, 60);
        g_assert_cmpfloat(tally->lost_s, <, 0.005 * tally->work_s);
    }
}

/* Small tasks, then a class that is far larger than them and than any published figure. */
static void test_an_unseen_class_overfills_nothing(void)
{
    static const char *const SERIES[] = {"O3AS1", "O4AS"};
    for (size_t series = 0; series < G_N_ELEMENTS(SERIES); series++) {
        g_auto(Queue) queue = plain_queue(4);
        queue.series = SERIES[series];
        queue.total_mib[0] = 4 * GIB;
        for (size_t i = 0; i < queue.tasks->len; i++) {
            task_at(&queue, i)->class_index = i < 60 ? 0 : 2;
            task_at(&queue, i)->peak_mib = i < 60 ? 600 : 2500;
        }
        g_autoptr(Replay) replay = replay_new(&queue, 1);
        g_assert_cmpuint(run_for(replay, 3 * HOUR_S), >=, 3);
        g_assert_cmpuint(run_for(replay, 9 * HOUR_S), ==, 1);
        g_assert_cmpfloat(replay->host.tally.overcommitted_s, ==, 0);
    }
}

static void test_the_audit_can_fail(void)
{
    g_auto(Queue) queue = plain_queue(6);
    queue.total_mib[0] = 3100;
    g_autoptr(Replay) replay = replay_new(&queue, 3);
    replay->allowed = BIT(3);
    run_for(replay, HOUR_S);
    g_assert_cmpuint(replay->host.tally.bad_plans, >, 0);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/policy/memory/total", test_memory_from_the_total);
    g_test_add_func("/policy/trouble/collapse", test_collapse);
    g_test_add_func("/policy/wait/unsure", test_no_raise_while_unsure);
    g_test_add_func("/policy/wait/ignored", test_orders_without_effect);
    g_test_add_func("/policy/wait/fewer", test_fewer_run_than_allowed);
    g_test_add_func("/policy/work/best", test_finds_the_best_x_and_stays);
    g_test_add_func("/policy/work/too-high", test_comes_down_from_too_high_an_x);
    g_test_add_func("/policy/work/energy", test_energy);
    g_test_add_func("/policy/work/mix", test_mix_of_classes);
    g_test_add_func("/policy/work/stall", test_one_stalled_task);
    g_test_add_func("/policy/work/pauses", test_pauses_and_a_dry_queue);
    g_test_add_func("/policy/seconds", test_seconds_in_place_of_hours);
    g_test_add_func("/policy/learnt/round-trip", test_round_trip);
    g_test_add_func("/policy/learnt/ill-formed", test_ill_formed_learning);
    g_test_add_func("/policy/drawn", test_drawn_queues);
    g_test_add_func("/policy/memory/unseen", test_an_unseen_class_overfills_nothing);
    g_test_add_func("/policy/audit", test_the_audit_can_fail);
    return g_test_run();
}
