#include "commands/govern/overdue.h"

/* Some apps stand still for several minutes while they work on the CPU. */
static const double LONGEST_STALL_S = 30 * 60;

typedef struct {
    double fraction_done, elapsed_s; /* when it last moved */
    bool told;
} Record;

struct Overdue {
    GHashTable *records; /* by task name */
};

static GHashTable *records_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

Overdue *overdue_new(void)
{
    Overdue *overdue = g_new(Overdue, 1);
    overdue->records = records_new();
    return overdue;
}

void overdue_free(Overdue *overdue)
{
    g_hash_table_unref(overdue->records);
    g_free(overdue);
}

Label overdue_check(Overdue *overdue, const BoincTask *task, double most_s)
{
    Record *record = g_hash_table_lookup(overdue->records, task->name);
    if (!record) {
        record = g_new(Record, 1);
        *record = (Record){NAN, NAN, false};
        g_hash_table_insert(overdue->records, g_strdup(task->name), record);
    }
    if (task->fraction_done != record->fraction_done || task->elapsed_s < record->elapsed_s) {
        record->fraction_done = task->fraction_done;
        record->elapsed_s = task->elapsed_s;
    }
    bool is_long = task->elapsed_s > most_s;
    if (record->told || !(is_long || task->elapsed_s - record->elapsed_s > LONGEST_STALL_S))
        return units_label("%s", "");
    record->told = true;
    return is_long ? units_label("has run for more than %s", units_duration(most_s).text)
                   : units_label("has made no progress for %.0f min", LONGEST_STALL_S / 60);
}

void overdue_forget_rest(Overdue *overdue, const BoincHost *host)
{
    GHashTable *kept = records_new();
    for (guint i = 0; i < host->tasks->len; i++) {
        const char *name = ((const BoincTask *)host->tasks->pdata[i])->name;
        Record *record = g_hash_table_lookup(overdue->records, name);
        if (record) {
            Record *copy = g_new(Record, 1);
            *copy = *record;
            g_hash_table_insert(kept, g_strdup(name), copy);
        }
    }
    g_hash_table_unref(overdue->records);
    overdue->records = kept;
}
