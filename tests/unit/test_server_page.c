#include "base/units.h"
#include "job/server_page.h"
#include "optimize/server_queue.h"

static ServerPage read_page(ServerReader *reader, const char *text)
{
    ServerPage page;
    g_assert_true(server_reader_read(reader, slice_of(text), &page, NULL));
    return page;
}

static ServerPage from_start(const char *text)
{
    g_autoptr(ServerReader) reader = server_reader_new();
    server_reader_expect_start(reader);
    return read_page(reader, text);
}

static void test_engines_are_added_and_an_old_name_counts_once(void)
{
    ServerPage page = from_start(
        "# TYPE vllm:generation_tokens_total counter\r\n"
        "vllm:generation_tokens_total{engine=\"0\",model_name=\"a} 7 \\\"b\"} 1.5e+03\r\n"
        "vllm:generation_tokens_total{engine=\"1\",model_name=\"c\",} 500.0 1700000000000\n"
        "vllm:generation_tokens_created{engine=\"1\"} 1.7e+09\n"
        "vllm:e2e_request_latency_seconds_count 11\n"
        "vllm:request_success_total{finished_reason=\"stop\"} 7\n"
        "vllm:request_success_total{finished_reason=\"length\"} 3\n"
        "vllm:time_per_output_token_seconds_sum 40\n"
        "vllm:inter_token_latency_seconds_sum 40\n"
        "vllm:num_requests_waiting_by_reason{reason=\"capacity\"} 2\n"
        "vllm:num_requests_waiting 2\n"
        "vllm:num_requests_running NaN\n# EOF");
    const double *value = page.counts.value;
    g_assert_cmpstr(page.server, ==, "vLLM");
    g_assert_cmpfloat(value[SERVER_TOKENS], ==, 2000);
    g_assert_cmpfloat(value[SERVER_REQUESTS], ==, 10);
    g_assert_cmpfloat(value[SERVER_TOKEN_S], ==, 40);
    g_assert_cmpfloat(value[SERVER_WAITING], ==, 2);
    g_assert_true(isnan(value[SERVER_RUNNING]) && isnan(value[SERVER_PROMPT_TOKENS]));
}

static void test_a_histogram_gives_quantiles(void)
{
    ServerPage page =
        from_start("sglang_time_to_first_token_seconds_bucket{le=\"+Inf\",a=\"1\"} 60\n"
                   "sglang_time_to_first_token_seconds_bucket{a=\"1\",le=\"0.1\"} 30\n"
                   "sglang_time_to_first_token_seconds_bucket{a=\"1\",le=\"0.5\"} 58\n"
                   "sglang_time_to_first_token_seconds_bucket{role=\"9\",le=\"0.1\"} 20\n"
                   "sglang_time_to_first_token_seconds_bucket{le=\"0.5\",role=\"9\"} 40\n"
                   "sglang_time_to_first_token_seconds_bucket{le=\"+Inf\",role=\"9\"} 40\n");
    const Latencies *first = &page.latencies[LATENCY_FIRST_TOKEN];
    g_assert_cmpstr(page.server, ==, "SGLang");
    g_assert_cmpfloat(fabs(latencies_quantile_s(first, 0.74) - 0.3), <, 1e-9);
    g_assert_cmpfloat(latencies_bucket_at(first, 0.3).over, ==, 50);
    g_assert_cmpfloat(latencies_bucket_at(first, 0.3).to_s, ==, 0.5);
    g_assert_cmpfloat(latencies_bucket_at(first, 0.5).over, ==, 2);
    g_assert_cmpfloat(latencies_bucket_at(first, 100).over, ==, 2);
    g_assert_true(isinf(latencies_quantile_s(first, 0.99)));
    g_assert_true(isnan(latencies_quantile_s(&page.latencies[LATENCY_TOKEN], 0.5)));
}

#define TOKENS(engine, count) "vllm:generation_tokens_total{engine=\"" #engine "\"} " #count "\n"

static void test_series_come_go_and_restart_one_by_one(void)
{
    static const struct {
        const char *text;
        double rise;
        bool is_after_break;
    } PAGES[] = {
        {TOKENS(0, 1000) TOKENS(1, 900), 0, true},
        {TOKENS(0, 1010) TOKENS(1, 905) TOKENS(2, 3), 18, false},
        {TOKENS(0, 1020), 10, false},
        {TOKENS(0, 1030) TOKENS(1, 906) TOKENS(2, 3), 11, false},
        {TOKENS(0, 4) TOKENS(1, 907) TOKENS(2, 3), 5, true},
    };
    g_autoptr(ServerReader) reader = server_reader_new();
    for (size_t i = 0; i < G_N_ELEMENTS(PAGES); i++) {
        ServerCounts counts = read_page(reader, PAGES[i].text).counts;
        g_assert_cmpfloat(counts.value[SERVER_TOKENS], ==, PAGES[i].rise);
        g_assert_cmpint(counts.is_after_break, ==, PAGES[i].is_after_break);
    }
}

static void test_a_page_that_is_cut_off_counts_for_nothing(void)
{
    g_autoptr(ServerReader) reader = server_reader_new();
    read_page(reader, TOKENS(0, 5000) TOKENS(1, 7000));
    const char whole[] = TOKENS(0, 5010) TOKENS(1, 7020);
    for (size_t length = strlen(TOKENS(0, 5010)) + 1; length < strlen(whole); length++) {
        ServerPage page;
        g_autoptr(GError) error = NULL;
        g_assert_false(server_reader_read(reader, (Slice){whole, length}, &page, &error));
        g_assert_nonnull(strstr(error->message, "cut off"));
    }
    ServerCounts counts = read_page(reader, whole).counts;
    g_assert_cmpfloat(counts.value[SERVER_TOKENS], ==, 30);
    g_assert_false(counts.is_after_break);
}

static void test_too_many_series_are_refused(void)
{
    g_autoptr(GString) text = g_string_new("");
    for (int i = 0; i <= SERVER_MOST_SERIES; i++)
        g_string_append_printf(text, "vllm:prompt_tokens_total{n=\"%d\"} 1\n", i);
    g_autoptr(ServerReader) reader = server_reader_new();
    g_autoptr(GError) error = NULL;
    g_assert_false(server_reader_read(reader, slice_of_string(text), &(ServerPage){0}, &error));
    g_assert_nonnull(strstr(error->message, "100000"));
}

static bool is_long_after(ServerQueue *queue, int pages, double waiting)
{
    for (int i = 0; i < pages; i++)
        server_queue_add(queue, &(ServerCounts){queue->at_s + 0.25,
                                                {[SERVER_RUNNING] = 1, [SERVER_WAITING] = waiting},
                                                false});
    return queue->is_long;
}

static void test_only_a_short_queue_that_soon_passes_becomes_usual(void)
{
    ServerQueue queue = {0};
    g_assert_false(is_long_after(&queue, 100, 0));
    g_assert_true(is_long_after(&queue, 1, 1));
    g_assert_true(is_long_after(&queue, 1000, 1));
    g_assert_false(is_long_after(&queue, 1, 0));
    g_assert_true(is_long_after(&queue, 1, 1));
    for (int i = 0; i < 50; i++) {
        is_long_after(&queue, 2, 1);
        is_long_after(&queue, 4, 0);
    }
    g_assert_false(is_long_after(&queue, 2, 1));
    g_assert_true(is_long_after(&queue, 1, 2));
    g_assert_true(is_long_after(&queue, 45, 1));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/server/engines", test_engines_are_added_and_an_old_name_counts_once);
    g_test_add_func("/server/quantiles", test_a_histogram_gives_quantiles);
    g_test_add_func("/server/restarts", test_series_come_go_and_restart_one_by_one);
    g_test_add_func("/server/cut", test_a_page_that_is_cut_off_counts_for_nothing);
    g_test_add_func("/server/limit", test_too_many_series_are_refused);
    g_test_add_func("/server/queue", test_only_a_short_queue_that_soon_passes_becomes_usual);
    return g_test_run();
}
