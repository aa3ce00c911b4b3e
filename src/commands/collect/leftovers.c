#include "commands/collect/leftovers.h"

#include "base/text.h"
#include "commands/collect/bucket_folder.h"
#include "commands/collect/cache_entry.h"
#include "commands/collect/records.h"
#include "commands/collect/row.h"
#include "commands/collect/shared_services.h"

static json_t *key_of(const Shared *shared, const char *s3_path)
{
    return json_pack("{ssss}", "s3_path", s3_path, "owed_to", shared_name(shared));
}

bool leftovers_note(Shared *shared, Store *store, const char *s3_path, const json_t *trace,
                    GError **error)
{
    g_autoptr(json_t) row = key_of(shared, s3_path);
    json_object_set_new(row, "trace", row_pick(trace, ROW_CASE_KEYS));
    return campaign_store_put(store, TABLE_LEFTOVERS, row, error);
}

bool leftovers_forget(Shared *shared, Store *store, const char *s3_path, GError **error)
{
    return campaign_store_remove(store, TABLE_LEFTOVERS, key_of(shared, s3_path), error);
}

/* The records that name the folder. The backend can be asked only for that of its own case. */
static json_t *find_owners(Shared *shared, const char *s3_path, const json_t *trace, GError **error)
{
    if (shared->mongo)
        return mongo_find(shared->mongo, records_collection(RECORD_TRACE),
                          json_pack("{ss}", "s3_path", s3_path), error);
    g_autoptr(json_t) place = records_environment_key(trace);
    g_autoptr(json_t) environment = records_find(shared, RECORD_ENVIRONMENT, place, error);
    if (!json_is_object(environment))
        return environment ? json_array() : NULL;
    g_autoptr(json_t) key = records_case_key(row_text(environment, "id"), trace);
    g_autoptr(json_t) record = records_find(shared, RECORD_TRACE, key, error);
    if (bucket_folder_overlaps(s3_path, row_text(record, "s3_path")))
        return json_pack("[O]", record);
    return record ? json_array() : NULL;
}

static bool remove_orphan(Shared *shared, const Workplace *workplace, const char *s3_path,
                          const json_t *trace, GError **error)
{
    BucketFolder found;
    if (!bucket_folder_inspect(shared, s3_path, trace, &found, error))
        return false;
    if (found.obstacle) {
        g_autofree char *shown = text_printable(s3_path, NULL);
        workplace->notify("the old folder '%s' stays in S3: %s", shown, found.obstacle);
        return true;
    }
    cache_entry_evict(workplace->folder, s3_path, NULL);
    return bucket_folder_remove(shared, s3_path, error);
}

static bool sweep_one(Shared *shared, const Workplace *workplace, const json_t *row, GError **error)
{
    const char *s3_path = row_text(row, "s3_path");
    const json_t *trace = json_object_get(row, "trace");
    g_autoptr(json_t) owed =
        campaign_store_find(workplace->store, TABLE_TRACES, key_of(shared, s3_path), error);
    if (!owed || json_array_size(owed))
        return owed;
    g_autoptr(json_t) owners = find_owners(shared, s3_path, trace, error);
    if (!owners)
        return false;
    /* The record that was to leave this folder may still do so, and notes it again then. */
    return (json_array_size(owners) || remove_orphan(shared, workplace, s3_path, trace, error)) &&
           leftovers_forget(shared, workplace->store, s3_path, error);
}

bool leftovers_sweep(Shared *shared, const Workplace *workplace, GError **error)
{
    g_autoptr(json_t) rows =
        campaign_store_find(workplace->store, TABLE_LEFTOVERS,
                            json_pack("{ss}", "owed_to", shared_name(shared)), error);
    bool is_clean = rows;
    size_t i;
    json_t *row;
    json_array_foreach (rows, i, row)
        is_clean &= sweep_one(shared, workplace, row, is_clean ? error : NULL);
    return is_clean;
}
