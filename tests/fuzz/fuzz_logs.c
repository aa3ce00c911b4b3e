/* A GPU log, analyze's options, and a second log. */
#include "commands/analyze/summary_view.h"
#include "fuzz.h"

static void check_summary(const Summary *summary)
{
    json_t *json = summary_view_json(summary);
    const json_t *all = json_object_get(json, "all"), *gpu;
    double rows = 0;
    size_t i;
    json_array_foreach (json_object_get(json, "gpus"), i, gpu)
        rows += json_number_value(json_object_get(gpu, "rows"));
    g_assert_cmpfloat(rows, ==, json_number_value(json_object_get(all, "rows")));
    g_assert_cmpfloat(json_number_value(json_object_get(all, "duration_s")), >=, 0);
    g_assert_cmpfloat(json_number_value(json_object_get(all, "energy_j")), >=, 0);
    fuzz_check_json(json);

    FILE *terminal = fuzz_terminal_open();
    summary_view_write(summary, TABLE_TEXT, terminal);
    fuzz_terminal_close(terminal);
    g_autofree char *csv = NULL;
    size_t size;
    FILE *memory = open_memstream(&csv, &size);
    summary_view_csv(summary, memory);
    fclose(memory);
    g_assert_true(g_str_has_suffix(csv, "\n"));
    summary_view_explain(summary);
}

void fuzz_one(Slice input)
{
    const char *paths[3] = {fuzz_file("first.log", fuzz_part(&input))};
    g_auto(GStrv) lines = fuzz_lines(&input);
    if (input.length > 0)
        paths[1] = fuzz_file("second.log", input);
    LogOptions options = {.since = fuzz_option(lines, "since"),
                          .until = fuzz_option(lines, "until"),
                          .by = fuzz_option(lines, "by"),
                          .columns = fuzz_option(lines, "columns"),
                          .gpu_count = fuzz_option(lines, "gpu-count"),
                          .interval = fuzz_option(lines, "interval"),
                          .date_order = fuzz_option(lines, "date-order"),
                          .decimal = fuzz_option(lines, "decimal"),
                          .html = fuzz_option(lines, "html")};
    GError *error = NULL;
    LogQuery query;
    if (!fuzz_outcome(log_query_parse(&options, &query, &error), &error))
        return;
    g_autoptr(Summary) summary = summary_read((char **)paths, &query, &error);
    if (!fuzz_outcome(summary, &error))
        return;
    check_summary(summary);
    if (options.html)
        g_assert_true(summary_page_save(summary, fuzz_file("page.html", SLICE_EMPTY), NULL));
}
