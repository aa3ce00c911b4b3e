#include "commands/collect/upload_row.h"

#include "commands/collect/bucket_folder.h"
#include "commands/collect/leftovers.h"
#include "commands/collect/records.h"
#include "commands/collect/row.h"
#include "commands/collect/shared_services.h"
#include "commands/collect/trace_cache.h"
#include "commands/collect/trace_ids.h"

json_t *upload_row_filter(const json_t *row)
{
    static const char *const KEYS[] = {
        "gpu",     "machine",  "cuda_version", "suite", "benchmark",    "param",   "profiler",
        "version", "trace_id", "s3_path",      "stamp", "saved_unix_s", "owed_to", NULL};
    json_t *filter = json_object();
    for (const char *const *key = KEYS; *key; key++)
        json_object_set(filter, *key, json_object_get(row, *key));
    return filter;
}

static bool settle(const Workplace *workplace, CampaignTable table, const json_t *row,
                   GError **error)
{
    return campaign_store_update(workplace->store, table, upload_row_filter(row),
                                 json_pack("{sn}", "owed_to"), error);
}

static json_t *make_case_key(Shared *shared, const json_t *row, GError **error)
{
    g_autoptr(json_t) key = records_environment_key(row), none = json_object();
    g_autofree char *env_id = records_save(shared, RECORD_ENVIRONMENT, key, none, error);
    return env_id ? records_case_key(env_id, row) : NULL;
}

static json_t *as_integer(const json_t *row, const char *key)
{
    return known(row_number(row, key)) ? json_integer(llround(row_number(row, key))) : json_null();
}

static json_t *as_double(const json_t *row, const char *key)
{
    return json_real(row_number(row, key)) ?: json_null();
}

bool upload_profile(Shared *shared, const Workplace *workplace, const json_t *row, GError **error)
{
    g_autoptr(json_t) key = make_case_key(shared, row, error);
    if (!key)
        return false;
    if (g_strcmp0(row_text(row, "profiler"), "ncu") == 0)
        row_set_text(json_object_get(key, "param"), "profile_type", "ncu");
    g_autoptr(json_t) fields = json_object();
    json_object_set_new(fields, "repeat_times", as_integer(row, "repeat_times"));
    json_object_set_new(fields, "avg_nano_sec", as_double(row, "avg_nano_sec"));
    json_object_set_new(fields, "frequency", as_integer(row, "frequency"));
    json_object_set_new(fields, "max_frequency", as_integer(row, "max_frequency"));
    g_autofree char *id = records_save(shared, RECORD_PROFILE, key, fields, error);
    return id && settle(workplace, TABLE_PROFILES, row, error);
}

/* It comes before the record changes: afterwards, old simulations cannot be told from new ones. */
static bool retire(Shared *shared, const Workplace *workplace, const json_t *row, const json_t *old,
                   GError **error)
{
    const char *id = row_text(old, "id"), *s3_path = row_text(old, "s3_path");
    if (s3_path && !leftovers_note(shared, workplace->store, s3_path, row, error))
        return false;
    if (shared->mongo)
        return mongo_remove(shared->mongo, records_collection(RECORD_SIMULATION),
                            json_pack("{ss}", "trace_id", id), error);
    workplace->notify("old simulations of the trace %s remain, since the backend cannot delete; "
                      "they would go if the secrets file named 'mongodb' too",
                      id);
    return true;
}

/* A record names a folder only when all of it is there. */
static char *publish(Shared *shared, const Workplace *workplace, const json_t *row, GError **error)
{
    const char *s3_path = row_text(row, "s3_path") ?: "";
    g_autoptr(json_t) key = make_case_key(shared, row, error);
    g_autoptr(json_t) before = key ? records_find(shared, RECORD_TRACE, key, error) : NULL;
    if (!before)
        return NULL;
    if (g_strcmp0(row_text(before, "s3_path"), s3_path) == 0)
        return g_strdup(row_text(before, "id"));
    workplace->notify("uploading %s (%s)", s3_path, units_bytes(row_number(row, "bytes")).text);
    if (!leftovers_note(shared, workplace->store, s3_path, row, error) ||
        !bucket_folder_upload(shared, row_text(row, "folder"), s3_path, error))
        return NULL;
    /* That may have taken hours. */
    g_autoptr(json_t) old = records_find(shared, RECORD_TRACE, key, error);
    if (!old || (json_is_object(old) && !retire(shared, workplace, row, old, error)))
        return NULL;
    g_autoptr(json_t) fields =
        json_pack("{ssss}", "s3_path", s3_path, "size", row_text(row, "size") ?: "");
    return records_save(shared, RECORD_TRACE, key, fields, error);
}

/* Those of the trace that had this id until now, which was downloaded. Any that are owed are seen
 * to in their turn. */
static json_t *simulations_before(const char *shared_id)
{
    return json_pack("{sssn}", "trace_id", shared_id, "owed_to");
}

bool upload_trace(Shared *shared, const Workplace *workplace, const json_t *row, GError **error)
{
    const char *folder = row_text(row, "folder"), *s3_path = row_text(row, "s3_path");
    g_autofree char *id = publish(shared, workplace, row, error);
    return id && leftovers_forget(shared, workplace->store, s3_path, error) &&
           campaign_store_remove(workplace->store, TABLE_SIMULATIONS, simulations_before(id),
                                 error) &&
           trace_ids_note(row, id, row_text(row, "id"), error) &&
           (!folder || trace_cache_adopt(workplace, folder, s3_path, error)) &&
           campaign_store_update(workplace->store, TABLE_TRACES, upload_row_filter(row),
                                 json_pack("{sssnsn}", "shared_id", id, "folder", "owed_to"),
                                 error);
}

static bool save_simulation(Shared *shared, const json_t *row, const char *trace_id, GError **error)
{
    g_autoptr(json_t) version = json_pack("{ss}", "version", row_text(row, "version") ?: ""),
                      message = json_pack("{ss}", "message", row_text(row, "message") ?: "");
    g_autofree char *exp_id = records_save(shared, RECORD_EXPERIMENT, version, message, error);
    if (!exp_id)
        return false;
    g_autoptr(json_t) key = json_pack("{ssss}", "exp_id", exp_id, "trace_id", trace_id),
                      fields = json_pack("{so}", "predict_cycle", as_double(row, "predict_cycle"));
    g_autofree char *id = records_save(shared, RECORD_SIMULATION, key, fields, error);
    return id;
}

bool upload_simulation(Shared *shared, const Workplace *workplace, const json_t *row,
                       GError **error)
{
    const char *id = row_text(row, "trace_id") ?: "", *s3_path = row_text(row, "s3_path");
    g_autoptr(json_t) rows =
        campaign_store_find(workplace->store, TABLE_TRACES, json_pack("{ss}", "id", id), error);
    if (!rows)
        return false;
    const json_t *local = json_array_get(rows, 0);
    if (local && g_strcmp0(row_text(local, "s3_path"), s3_path) == 0) {
        if (row_text(local, "owed_to"))
            return error_fail(error, "its trace has not been uploaded yet");
        if (row_text(local, "folder"))
            return settle(workplace, TABLE_SIMULATIONS, row, error) &&
                   error_fail(error,
                              "its trace was made with uploads off, so it stays in the store "
                              "alone; trace the case with uploads on");
    }
    id = row_text(local, "shared_id") ?: id;
    g_autoptr(json_t) trace = records_get(shared, RECORD_TRACE, id, error);
    if (!trace)
        return false;
    if (!json_is_object(trace) || g_strcmp0(row_text(trace, "s3_path"), s3_path) != 0)
        workplace->notify("a simulation of %s is not uploaded: its trace has been replaced or "
                          "deleted since",
                          id);
    else if (!save_simulation(shared, row, id, error))
        return false;
    return settle(workplace, TABLE_SIMULATIONS, row, error);
}
