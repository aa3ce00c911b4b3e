#include "job/accumulator.h"

/* What is made of a computing process in a reading from time 1 that comes while no job runs. */
static Evidence evidence_of_a_process(double ended_s)
{
    g_autoptr(GHashTable) by_pid = g_hash_table_new(NULL, NULL);
    Reading reading;
    reading_init(&reading);
    reading.at_s = 1;
    reading_process(&reading, 5000000)->computes = true;
    reading.value[METRIC_PROCESSES] = 1;
    Watch watch;
    watch_init(&watch);
    watch_add(&watch, &reading, &(Origins){.by_pid = by_pid}, ended_s);
    reading_clear(&reading);
    return watch.run.evidence;
}

static void test_only_a_process_from_before_the_job_is_a_stranger(void)
{
    g_assert_true(evidence_of_a_process(INFINITY) & SEEN_STRANGER);
    g_assert_false(evidence_of_a_process(2) & SEEN_STRANGER);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/watch/late-answer", test_only_a_process_from_before_the_job_is_a_stranger);
    return g_test_run();
}
