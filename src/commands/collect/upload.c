#include "commands/collect/upload.h"

#include "base/signals.h"
#include "base/text.h"
#include "commands/collect/leftovers.h"
#include "commands/collect/row.h"
#include "commands/collect/upload_row.h"
#include "store/sql.h"

enum { MOST_CAUSES = 5 };

/* Traces go before the simulations that refer to them. */
static const struct {
    CampaignTable table;
    const char *noun;
    bool (*send)(Shared *shared, const Workplace *workplace, const json_t *row, GError **error);
} STAGES[] = {
    {TABLE_PROFILES, "profile", upload_profile},
    {TABLE_TRACES, "trace", upload_trace},
    {TABLE_SIMULATIONS, "simulation", upload_simulation},
};

typedef struct {
    unsigned count;
    GHashTable *causes;
    GString *lines; /* the first result that each cause stopped */
} Failures;

FileLock upload_lock(const Workplace *workplace, GError **error)
{
    g_autofree char *path = g_strconcat(workplace->store->path, "-upload", NULL);
    FileLock lock = file_lock_try(path);
    if (lock >= 0)
        return lock;
    workplace->notify("waiting for another program that uploads from %s", workplace->store->path);
    return file_lock_take(path, LOCK_EX, error);
}

static void add_failure(Failures *failures, const char *noun, const json_t *row,
                        const GError *cause)
{
    failures->count++;
    if (g_hash_table_size(failures->causes) == MOST_CAUSES ||
        !g_hash_table_add(failures->causes, g_strdup(cause->message)))
        return;
    g_autofree char *label = row_label(row), *shown = text_printable(label, NULL);
    g_string_append_printf(failures->lines, "; the %s of %s: %s", noun, shown, cause->message);
}

static json_t *find_owed(const Shared *shared, const Workplace *workplace, CampaignTable table,
                         GError **error)
{
    return campaign_store_find(workplace->store, table,
                               json_pack("{ss}", "owed_to", shared_name(shared)), error);
}

/* A trace that is replaced loses its folder, which is no failure. */
static bool was_replaced(const Workplace *workplace, CampaignTable table, const json_t *row)
{
    json_t *filter = upload_row_filter(row);
    json_object_del(filter, "owed_to");
    g_autoptr(json_t) rows = campaign_store_find(workplace->store, table, filter, NULL);
    return rows && !json_array_size(rows);
}

static bool send_stages(Shared *shared, const Workplace *workplace, Failures *failures,
                        GError **error)
{
    for (size_t stage = 0; stage < G_N_ELEMENTS(STAGES); stage++) {
        g_autoptr(json_t) rows = find_owed(shared, workplace, STAGES[stage].table, error);
        if (!rows)
            return false;
        size_t i;
        json_t *row;
        json_array_foreach (rows, i, row) {
            g_autoptr(GError) cause = NULL;
            if (STAGES[stage].send(shared, workplace, row, &cause))
                continue;
            if (signals_stop_was_asked())
                return signals_check(error) && error_fail(error, "interrupted");
            if (!was_replaced(workplace, STAGES[stage].table, row))
                add_failure(failures, STAGES[stage].noun, row, cause);
        }
    }
    return true;
}

bool upload_tell_others(const Shared *shared, const Workplace *workplace, GError **error)
{
    g_autoptr(json_t) counts = json_object();
    for (size_t stage = 0; stage < G_N_ELEMENTS(STAGES); stage++) {
        g_autoptr(json_t) rows =
            campaign_store_find(workplace->store, STAGES[stage].table, json_object(), error);
        if (!rows)
            return false;
        size_t i;
        json_t *row;
        json_array_foreach (rows, i, row) {
            const char *file = row_text(row, "owed_to");
            if (file && !g_str_equal(file, shared_name(shared)))
                json_put(counts, file, json_number_value(json_object_get(counts, file)) + 1);
        }
    }
    const char *file;
    json_t *count;
    json_object_foreach (counts, file, count)
        workplace->notify("%.0f %s owed to the services of %s; name that file with --secret, or "
                          "run the campaign again with this one",
                          json_number_value(count),
                          json_number_value(count) == 1 ? "result is" : "results are", file);
    return true;
}

bool upload_owed(Shared *shared, const Workplace *workplace, GError **error)
{
    g_auto(FileLock) lock = upload_lock(workplace, error);
    g_autoptr(GHashTable) causes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GString) lines = g_string_new("");
    Failures failures = {0, causes, lines};
    if (lock < 0 || !send_stages(shared, workplace, &failures, error))
        return false;
    g_autoptr(GError) cause = NULL;
    if (!leftovers_sweep(shared, workplace, &cause) && !failures.count)
        return error_fail(
            error, "an old trace is still in S3, until `gpugauge collect upload` succeeds: %s",
            cause->message);
    return !failures.count ||
           error_fail(error,
                      "%u %s not uploaded%s; the store keeps what is owed, and `gpugauge collect "
                      "upload` tries again",
                      failures.count, failures.count == 1 ? "result was" : "results were",
                      lines->str);
}
