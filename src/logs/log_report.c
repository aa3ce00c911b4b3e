#include "logs/log_report.h"

enum { MOST_TEXTS = 1024 };

void text_set_add(TextSet *set, const GPtrArray *texts)
{
    for (guint i = 0; i < texts->len && set->list->len < MOST_TEXTS; i++) {
        if (g_hash_table_contains(set->seen, texts->pdata[i]))
            continue;
        char *copy = g_strdup(texts->pdata[i]);
        g_hash_table_add(set->seen, copy);
        g_ptr_array_add(set->list, copy);
    }
}

static TextSet text_set_new(void)
{
    return (TextSet){g_ptr_array_new_with_free_func(g_free),
                     g_hash_table_new(g_str_hash, g_str_equal)};
}

static void text_set_clear(TextSet *set)
{
    g_hash_table_unref(set->seen);
    g_ptr_array_unref(set->list);
}

void log_report_init(LogSetReport *report)
{
    *report = (LogSetReport){.names = g_ptr_array_new_with_free_func(g_free),
                             .unused = text_set_new(),
                             .remarks = text_set_new()};
}

void log_report_clear(LogSetReport *report)
{
    g_ptr_array_unref(report->names);
    g_free(report->first_bad_cause);
    text_set_clear(&report->unused);
    text_set_clear(&report->remarks);
}
