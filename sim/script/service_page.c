#include "script/service_page.h"

#include <stdio.h>

#define LABEL "model_name=\"simulated\""

static const Service *open_service;

static double count_of(const ServiceTimes *times)
{
    double count = 0;
    for (unsigned i = 0; i < SERVICE_BUCKETS; i++)
        count += times->counts[i];
    return count;
}

/* Whole numbers are far quicker to print, which counts on the virtual clock. */
static void add_count(GString *text, const char *prefix, const char *name, double count)
{
    g_string_append_printf(text, "%s:%s{" LABEL "} %lu\n", prefix, name, (unsigned long)count);
}

static void add_times(GString *text, const char *prefix, const char *name,
                      const ServiceTimes *times)
{
    static char *edges[SERVICE_BUCKETS];
    unsigned long count = 0;
    for (unsigned i = 0; i < SERVICE_BUCKETS; i++) {
        if (!edges[i])
            edges[i] =
                i + 1 < SERVICE_BUCKETS ? g_strdup_printf("%g", SERVICE_BUCKETS_S[i]) : "+Inf";
        char line[160];
        snprintf(line, sizeof line, "%s:%s_seconds_bucket{le=\"%s\"," LABEL "} %lu\n", prefix, name,
                 edges[i], count += (unsigned long)times->counts[i]);
        g_string_append(text, line);
    }
    g_string_append_printf(text, "%s:%s_seconds_count{" LABEL "} %lu\n", prefix, name, count);
    g_string_append_printf(text, "%s:%s_seconds_sum{" LABEL "} %.6f\n", prefix, name, times->sum_s);
}

static void write_llama(GString *text, const ServiceTotals *totals)
{
    g_string_printf(text,
                    "llamacpp:prompt_tokens_total %.0f\nllamacpp:prompt_seconds_total %.3f\n"
                    "llamacpp:tokens_predicted_total %.0f\n"
                    "llamacpp:tokens_predicted_seconds_total %.3f\n"
                    "llamacpp:requests_processing %u\nllamacpp:requests_deferred %u\n",
                    totals->prompt_tokens, totals->prompt_s,
                    count_of(&totals->token) + totals->requests, totals->token.sum_s,
                    totals->running, totals->waiting);
}

bool service_page_read(GString *text)
{
    if (!open_service)
        return false;
    const ServiceSpec *spec = service_spec(open_service);
    const ServiceTotals *totals = service_totals(open_service);
    if (spec->style == PAGE_LLAMA) {
        write_llama(text, totals);
        return true;
    }
    bool is_vllm = spec->style == PAGE_VLLM;
    const char *prefix = is_vllm ? "vllm" : "sglang";
    g_string_truncate(text, 0);
    add_count(text, prefix, is_vllm ? "num_requests_running" : "num_running_reqs", totals->running);
    add_count(text, prefix, is_vllm ? "num_requests_waiting" : "num_queue_reqs", totals->waiting);
    add_count(text, prefix, is_vllm ? "request_success_total" : "num_requests_total",
              totals->requests);
    add_count(text, prefix, "prompt_tokens_total", totals->prompt_tokens);
    add_count(text, prefix, "generation_tokens_total",
              is_vllm && !spec->counts_at_end ? totals->tokens : totals->finished_tokens);
    add_times(text, prefix, "time_to_first_token", &totals->first_token);
    add_times(text, prefix, "inter_token_latency", &totals->token);
    add_times(text, prefix, "e2e_request_latency", &totals->request);
    if (is_vllm)
        g_string_append_printf(text, "vllm:request_prefill_time_seconds_sum{" LABEL "} %.6f\n",
                               totals->prompt_s);
    return true;
}

/* It is not synced to the disk, which would hold up the steps. */
void service_page_publish(const Service *service)
{
    open_service = service;
    const char *path = service ? service_spec(service)->page_path : NULL;
    if (!path)
        return;
    g_autoptr(GString) text = g_string_new("");
    g_autofree char *draft = g_strconcat(path, ".new", NULL);
    FILE *file = service_page_read(text) ? fopen(draft, "we") : NULL;
    if (!file)
        return;
    fputs(text->str, file);
    if (fclose(file) == 0)
        rename(draft, path);
}
