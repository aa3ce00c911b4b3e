#include "collect/task_results.h"

#include "collect/row.h"

/* Whether the campaign's store has this very result, or a later one in its place. */
static bool is_taken(Campaign *campaign, Shelf shelf, const json_t *row, bool *taken,
                     GError **error)
{
    json_t *key = row_pick(row, ROW_CASE_KEYS);
    json_object_set(key, "profiler", json_object_get(row, "profiler"));
    json_object_set(key, "version", json_object_get(row, "version"));
    if (shelf == SHELF_SIMULATIONS)
        json_object_set(key, "s3_path", json_object_get(row, "s3_path"));
    g_autoptr(json_t) rows = shelf_find(campaign->place.store, shelf, key, error);
    *taken = row_number(json_array_get(rows, 0), "saved_unix_s") >= row_number(row, "saved_unix_s");
    return rows != NULL;
}

/* A simulation follows its trace, whose id in this store may be another. */
static bool keep_simulation(Campaign *campaign, json_t *row, GError **error)
{
    g_autoptr(json_t) traces =
        shelf_find(campaign->place.store, SHELF_TRACES,
                   json_pack("{ss}", "s3_path", row_text(row, "s3_path") ?: ""), error);
    const json_t *trace = json_array_get(traces, 0);
    if (!trace)
        return traces != NULL;
    row_set_text(row, "trace_id", row_text(trace, "id"));
    if (!row_text(trace, "owed_to") && !row_text(trace, "shared_id"))
        row_set_text(row, "owed_to", NULL);
    return shelf_put(campaign->place.store, SHELF_SIMULATIONS, row, error);
}

static bool take_shelf(Store *theirs, Shelf shelf, bool (*keep)(Campaign *, json_t *, GError **),
                       bool owed, Campaign *campaign, GError **error)
{
    g_autoptr(json_t) rows = shelf_find(theirs, shelf, json_object(), error);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        bool taken;
        row_set_text(row, "owed_to", owed ? shared_name(campaign->shared) : NULL);
        if (!is_taken(campaign, shelf, row, &taken, error) ||
            (!taken && !row_has_lost_folder(row) && !keep(campaign, row, error)))
            return false;
    }
    return rows != NULL;
}

bool task_results_take(const char *task_store, const Agenda *agenda, Campaign *campaign,
                       GError **error)
{
    if (!g_file_test(task_store, G_FILE_TEST_EXISTS))
        return true;
    g_autoptr(Store) theirs = store_open(task_store, false, error);
    bool owed = agenda->cases->uploads;
    return theirs &&
           take_shelf(theirs, SHELF_PROFILES, PROFILES_STAGE.keep, owed, campaign, error) &&
           take_shelf(theirs, SHELF_TRACES, TRACES_STAGE.keep, owed, campaign, error) &&
           take_shelf(theirs, SHELF_SIMULATIONS, keep_simulation,
                      agenda->model && agenda->model->uploads, campaign, error);
}
