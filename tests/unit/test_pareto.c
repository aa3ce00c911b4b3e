#include "optimize/pareto.h"

static void test_front_matches_its_definition(void)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int trial = 0; trial < 500; trial++) {
        enum { COUNT = 12 };
        Cost costs[COUNT];
        bool on_front[COUNT];
        /* So few values that ties are common. */
        for (int i = 0; i < COUNT; i++)
            costs[i] =
                (Cost){g_rand_int_range(random, 1, 7), g_rand_int_range(random, 0, 7) ?: NAN};
        pareto_find(costs, COUNT, on_front);
        for (int i = 0; i < COUNT; i++) {
            bool beaten = false;
            for (int j = 0; j < COUNT; j++)
                beaten |= costs[j].time_s <= costs[i].time_s &&
                          costs[j].energy_j <= costs[i].energy_j &&
                          costs[j].time_s + costs[j].energy_j < costs[i].time_s + costs[i].energy_j;
            g_assert_cmpint(on_front[i], ==, !beaten && known(costs[i].energy_j));
        }
    }
}

static void test_best(void)
{
    const Cost costs[] = {{3, 100}, {3.1, 95}, {3.6, 80}, {5, 70}, {4, 70}, {2, NAN}, {NAN, 1}};
    size_t count = G_N_ELEMENTS(costs);
    g_assert_cmpint(pareto_best(costs, count, 3, 0), ==, 0);
    g_assert_cmpint(pareto_best(costs, count, 3, 19.99), ==, 1);
    g_assert_cmpint(pareto_best(costs, count, 3, 20), ==, 2);
    g_assert_cmpint(pareto_best(costs, count, 3, INFINITY), ==, 4);
    g_assert_cmpint(pareto_best(costs, count, 2, 10), ==, -1);
    g_assert_cmpint(pareto_best(costs, 0, 3, INFINITY), ==, -1);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/front/definition", test_front_matches_its_definition);
    g_test_add_func("/front/best", test_best);
    return g_test_run();
}
