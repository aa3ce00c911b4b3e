#include "job/attribution.h"

#include <glib.h>

enum { L = SEEN_LIST, BUSY = SEEN_LIST | SEEN_ACTIVITY };

static void test_verdicts(void)
{
    const struct {
        const char *story;
        unsigned evidence[3];
        Attribution how;
        const char *used; /* the third GPU is not visible to the job */
    } CASES[] = {
        {"nothing seen", {L, L, L}, BY_DEFAULT, "110"},
        {"own process", {L, BUSY | SEEN_JOB, L}, BY_PROCESS, "010"},
        {"a neighbour starts", {BUSY | SEEN_OUTSIDE, L | SEEN_JOB, L}, BY_PROCESS, "010"},
        {"an unseen neighbour", {BUSY, L | SEEN_JOB, L}, BY_PROCESS, "010"},
        {"the job chose for itself", {L, L, L | SEEN_JOB}, BY_PROCESS, "001"},
        {"one GPU has no list", {SEEN_ACTIVITY, L | SEEN_JOB, L}, BY_PROCESS, "110"},
        {"in a container", {L | SEEN_UNTRACED, L, BUSY}, BY_ACTIVITY, "100"},
        {"through docker run", {BUSY | SEEN_OTHER, BUSY | SEEN_OUTSIDE, L}, BY_ACTIVITY, "010"},
        {"activity alone", {0, SEEN_ACTIVITY, 0}, BY_ACTIVITY, "010"},
        {"another user's activity", {BUSY | SEEN_OTHER, L, L}, BY_DEFAULT, "110"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        g_test_message("%s", CASES[i].story);
        GpuUse uses[3];
        for (int gpu = 0; gpu < 3; gpu++)
            uses[gpu] = (GpuUse){gpu < 2, CASES[i].evidence[gpu], false};
        g_assert_cmpint(attribution_decide(uses, 3), ==, CASES[i].how);
        for (int gpu = 0; gpu < 3; gpu++)
            g_assert_cmpint(uses[gpu].used, ==, CASES[i].used[gpu] == '1');
    }
}

static void test_outside_process_is_sharing_only_when_ids_are_sound(void)
{
    g_assert_true(attribution_is_shared(SEEN_OUTSIDE | SEEN_JOB, BY_PROCESS));
    g_assert_false(attribution_is_doubtful(SEEN_OUTSIDE | SEEN_JOB | SEEN_LIST, BY_PROCESS));
    g_assert_false(attribution_is_shared(SEEN_OUTSIDE, BY_ACTIVITY));
    g_assert_true(attribution_is_doubtful(SEEN_OUTSIDE, BY_ACTIVITY));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/attribution/verdicts", test_verdicts);
    g_test_add_func("/attribution/outside",
                    test_outside_process_is_sharing_only_when_ids_are_sound);
    return g_test_run();
}
