#include "base/batch_queue.h"

static void expect_next(const void *item, void *data)
{
    int *count = data;
    g_assert_cmpint(*(const int *)item, ==, *count);
    ++*count;
}

static void test_every_item_arrives_in_order(void)
{
    static const int COUNTS[] = {0, 1, 2047, 2048, 2049, 65536, 100001};
    for (size_t i = 0; i < G_N_ELEMENTS(COUNTS); i++) {
        int arrived = 0;
        BatchQueue *queue = batch_queue_new(sizeof(int), expect_next, &arrived);
        for (int item = 0; item < COUNTS[i]; item++)
            *(int *)batch_queue_add(queue) = item;
        batch_queue_finish(queue);
        g_assert_cmpint(arrived, ==, COUNTS[i]);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/batch-queue/every-item-arrives-in-order", test_every_item_arrives_in_order);
    return g_test_run();
}
