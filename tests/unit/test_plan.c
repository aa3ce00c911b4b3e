#include "commands/sweep/plan.h"
#include "job/record.h"
#include "near.h"

static void assert_axis(const char *text, const KnobState *state, const char *expected)
{
    Axis axis;
    g_assert_true(axis_parse(&axis, KNOB_POWER_CAP, "--power-caps", text, NULL));
    axis_expand(&axis, KNOB_POWER_CAP, state);
    axis_drop_repeats(&axis);
    g_autoptr(GString) values = g_string_new("");
    for (guint i = 0; i < axis.values->len; i++)
        g_string_append_printf(values, "%g ", g_array_index(axis.values, double, i));
    axis_clear(&axis);
    g_assert_cmpstr(g_strchomp(values->str), ==, expected);
}

static void test_axes(void)
{
    static const KnobState CAP = {.now = {180, 180, ""}, .least = 100, .most = 400};
    assert_axis("100:200:50", &CAP, "100 150 200");
    assert_axis("200:110:-40", &CAP, "200 160 120");
    assert_axis(" 250W, Default,250,default", &CAP, "250 nan");
    assert_axis("all", &CAP, "105 130 155 180");
}

static void test_shuffle_is_a_fair_permutation(void)
{
    unsigned first[4] = {0};
    for (guint32 seed = 0; seed < 4000; seed++) {
        g_autofree unsigned *order = plan_shuffle(4, seed);
        g_assert_cmpuint(1U << order[0] | 1U << order[1] | 1U << order[2] | 1U << order[3], ==, 15);
        first[order[0]]++;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(first); i++)
        assert_near(first[i] / 1000.0, 1, 0.1);
}

static void test_trace_keeps_means_and_gaps(void)
{
    PowerTrace trace = {0};
    for (int tenth = 0; tenth < 36000; tenth++)
        if (tenth < 10240 || tenth >= 20480)
            power_trace_add(&trace, tenth / 10.0, tenth % 2 ? 100 : 300, tenth != 20480);
    assert_near(trace.step_s, 51.2, 1e-9);
    g_assert_cmpuint(trace.length, ==, 71);
    assert_near((double)trace.mean_w[0], 200, 0.5);
    g_assert_false(known(trace.mean_w[30]));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/plan/axes", test_axes);
    g_test_add_func("/plan/shuffle", test_shuffle_is_a_fair_permutation);
    g_test_add_func("/trace/thinning", test_trace_keeps_means_and_gaps);
    return g_test_run();
}
