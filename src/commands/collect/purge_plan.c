#include "commands/collect/purge_plan.h"

#include "base/text.h"
#include "commands/collect/bucket_folder.h"
#include "commands/collect/records.h"
#include "commands/collect/row.h"
#include "commands/collect/shared_services.h"

static bool admits(const char *wanted, const json_t *row, const char *key)
{
    return !wanted || g_str_equal(wanted, row_text(row, key) ?: "");
}

static bool is_on_machine(const PurgeRequest *request, const json_t *row)
{
    return admits(request->machine, row, "machine") &&
           admits(request->cuda_version, row, "cuda_version") && admits(request->gpu, row, "gpu");
}

static void note_versions(PurgePlan *plan, const PurgeRequest *request, const json_t *rows)
{
    size_t i;
    json_t *row;
    json_array_foreach (rows, i, row)
        if (admits(request->machine, row, "machine") && row_text(row, "cuda_version"))
            json_object_set(plan->versions, row_text(row, "cuda_version"), json_true());
}

static bool matches(const PurgeRequest *request, const json_t *row)
{
    return is_on_machine(request, row) && admits(request->suite, row, "suite") &&
           admits(request->benchmark, row, "benchmark");
}

json_t *purge_plan_among(const char *key, const json_t *records)
{
    json_t *ids = json_array(), *record;
    size_t i;
    json_array_foreach (records, i, record)
        if (row_text(record, "id"))
            json_array_append(ids, json_object_get(record, "id"));
    return json_pack("{s{so}}", key, "$in", ids);
}

/* Adds the rows to an object, each under its value of `key`. */
static json_t *index_by(json_t *index, const json_t *rows, const char *key)
{
    size_t i;
    json_t *row;
    json_array_foreach (rows, i, row)
        json_object_set(index, row_text(row, key), row);
    return index;
}

/* Gives each record the case of the one that its `key` refers to, and keeps those that match. */
static void add_matching(const PurgeRequest *request, json_t *to, const json_t *records,
                         const char *key, const json_t *parents)
{
    g_autoptr(json_t) by_id = index_by(json_object(), parents, "id");
    size_t i;
    json_t *record;
    json_array_foreach (records, i, record) {
        const json_t *parent = json_object_get(by_id, row_text(record, key) ?: "");
        g_autoptr(json_t) inherited = row_pick(parent, ROW_CASE_KEYS);
        json_object_update_missing(record, inherited);
        if (parent && matches(request, record))
            json_array_append(to, record);
    }
}

static json_t *find_records(Shared *shared, RecordKind kind, json_t *filter, GError **error)
{
    return mongo_find(shared->mongo, records_collection(kind), filter, error);
}

static bool find_environments(PurgePlan *plan, const PurgeRequest *request, Shared *shared,
                              GError **error)
{
    if (!shared->mongo)
        return error_fail(error,
                          "the backend cannot delete; add 'mongodb' to %s, or pass --local to "
                          "delete only what is on this machine",
                          shared_name(shared));
    g_autoptr(json_t) all = find_records(shared, RECORD_ENVIRONMENT, json_object(), error);
    size_t i;
    json_t *environment;
    json_array_foreach (all, i, environment)
        if (is_on_machine(request, environment))
            json_array_append(plan->environments, environment);
    note_versions(plan, request, all);
    return all;
}

static bool find_shared(PurgePlan *plan, const PurgeRequest *request, Shared *shared,
                        const json_t *all_traces, GError **error)
{
    json_t *traces = plan->records[PURGE_TRACES];
    add_matching(request, traces, all_traces, "env_id", plan->environments);
    g_autoptr(json_t) profiles =
        find_records(shared, RECORD_PROFILE, purge_plan_among("env_id", plan->environments), error);
    if (!profiles)
        return false;
    add_matching(request, plan->records[PURGE_PROFILES], profiles, "env_id", plan->environments);
    g_autoptr(json_t) simulations =
        find_records(shared, RECORD_SIMULATION, purge_plan_among("trace_id", traces), error);
    add_matching(request, plan->records[PURGE_SIMULATIONS], simulations, "trace_id", traces);
    return simulations;
}

static bool find_local(PurgePlan *plan, const PurgeRequest *request, Store *store, GError **error)
{
    static const CampaignTable SHELVES[] = {TABLE_PROFILES, TABLE_TRACES, TABLE_SIMULATIONS};
    for (PurgeKind kind = 0; kind < PURGE_KINDS; kind++) {
        /* A simulation of a trace that came from the backend does not know its machine. */
        g_autoptr(json_t) doomed = index_by(json_object(), plan->records[PURGE_TRACES], "id");
        index_by(index_by(doomed, plan->rows[PURGE_TRACES], "id"), plan->rows[PURGE_TRACES],
                 "shared_id");
        g_autoptr(json_t) rows = campaign_store_find(store, SHELVES[kind], json_object(), error);
        if (!rows)
            return false;
        note_versions(plan, request, rows);
        size_t i;
        json_t *row;
        json_array_foreach (rows, i, row)
            if (matches(request, row) || json_object_get(doomed, row_text(row, "trace_id") ?: ""))
                json_array_append(plan->rows[kind], row);
    }
    return true;
}

char *purge_plan_quote_keys(json_t *object)
{
    GString *keys = g_string_new("");
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        g_autofree char *key = text_printable(json_object_iter_key(at), NULL);
        g_string_append_printf(keys, "%s'%s'", keys->len ? ", " : "", key);
    }
    return g_string_free(keys, keys->len == 0);
}

static bool check_one_gpu(const PurgePlan *plan, GError **error)
{
    g_autoptr(json_t) models = index_by(json_object(), plan->environments, "gpu");
    for (PurgeKind kind = 0; kind < PURGE_KINDS; kind++)
        index_by(models, plan->rows[kind], "gpu");
    if (json_object_size(models) < 2)
        return true;
    g_autofree char *names = purge_plan_quote_keys(models);
    return error_fail(error, "that machine has results of several GPUs; choose with --gpu among %s",
                      names);
}

static bool is_named_by_other(const PurgePlan *plan, const json_t *all_traces, const char *s3_path)
{
    size_t i, j;
    json_t *trace, *doomed;
    json_array_foreach (all_traces, i, trace) {
        bool stays = bucket_folder_overlaps(s3_path, row_text(trace, "s3_path"));
        for (j = 0; stays && (doomed = json_array_get(plan->records[PURGE_TRACES], j)); j++)
            stays = doomed != trace;
        if (stays)
            return true;
    }
    return false;
}

/* `owners` has, under each folder's path, something with its case. */
static bool inspect_folders(PurgePlan *plan, Shared *shared, json_t *owners,
                            const json_t *all_traces, GError **error)
{
    const char *s3_path;
    json_t *owner;
    json_object_foreach (owners, s3_path, owner) {
        BucketFolder found;
        if (!bucket_folder_inspect(shared, s3_path, owner, &found, error))
            return false;
        if (!found.obstacle && is_named_by_other(plan, all_traces, s3_path))
            found.obstacle = "a trace that stays names it too";
        json_array_append_new(plan->folders, json_pack("{sssososo}", "s3_path", s3_path, "objects",
                                                       json_quantity(found.objects), "bytes",
                                                       json_quantity(found.bytes), "kept",
                                                       json_text(found.obstacle)));
    }
    return true;
}

static bool find_folders(PurgePlan *plan, const PurgeRequest *request, Shared *shared, Store *store,
                         const json_t *all_traces, GError **error)
{
    g_autoptr(json_t) leftovers =
        store ? campaign_store_find(store, TABLE_LEFTOVERS,
                                    json_pack("{ss}", "owed_to", shared_name(shared)), error)
              : json_array();
    g_autoptr(json_t) owners = json_object();
    size_t i;
    json_t *row;
    json_array_foreach (leftovers, i, row)
        if (matches(request, json_object_get(row, "trace")))
            json_object_set(owners, row_text(row, "s3_path"), json_object_get(row, "trace"));
    index_by(owners, plan->records[PURGE_TRACES], "s3_path");
    return leftovers && inspect_folders(plan, shared, owners, all_traces, error);
}

static bool fill(PurgePlan *plan, const PurgeRequest *request, Shared *shared, Store *store,
                 GError **error)
{
    if (shared && !find_environments(plan, request, shared, error))
        return false;
    /* All of them, since any may name a folder of those that go. */
    g_autoptr(json_t) traces =
        shared ? find_records(shared, RECORD_TRACE, json_object(), error) : json_array();
    if (!traces || (shared && !find_shared(plan, request, shared, traces, error)) ||
        (store && !find_local(plan, request, store, error)) || !check_one_gpu(plan, error))
        return false;
    if (request->suite || request->benchmark)
        json_array_clear(plan->environments);
    return !shared || find_folders(plan, request, shared, store, traces, error);
}

PurgePlan *purge_plan_new(const PurgeRequest *request, Shared *shared, const Workplace *workplace,
                          GError **error)
{
    g_autoptr(PurgePlan) plan = g_new(PurgePlan, 1);
    *plan = (PurgePlan){
        .environments = json_array(), .versions = json_object(), .folders = json_array()};
    for (PurgeKind kind = 0; kind < PURGE_KINDS; kind++) {
        plan->rows[kind] = json_array();
        plan->records[kind] = json_array();
    }
    return fill(plan, request, shared, workplace->store, error) ? g_steal_pointer(&plan) : NULL;
}

void purge_plan_free(PurgePlan *plan)
{
    for (PurgeKind kind = 0; kind < PURGE_KINDS; kind++) {
        json_decref(plan->rows[kind]);
        json_decref(plan->records[kind]);
    }
    json_decref(plan->environments);
    json_decref(plan->versions);
    json_decref(plan->folders);
    g_free(plan);
}

bool purge_plan_is_empty(const PurgePlan *plan)
{
    size_t count = json_array_size(plan->environments) + json_array_size(plan->folders);
    for (PurgeKind kind = 0; kind < PURGE_KINDS; kind++)
        count += json_array_size(plan->rows[kind]) + json_array_size(plan->records[kind]);
    return !count;
}
