#include "commands/collect/purge.h"

#include "base/folder.h"
#include "base/io.h"
#include "base/signals.h"
#include "commands/collect/bucket_folder.h"
#include "commands/collect/cache_entry.h"
#include "commands/collect/leftovers.h"
#include "commands/collect/purge_view.h"
#include "commands/collect/records.h"
#include "commands/collect/row.h"
#include "commands/collect/shared_services.h"
#include "commands/collect/upload.h"
#include "commands/collect/upload_row.h"

#include <string.h>

static bool remove_records(Shared *shared, RecordKind kind, const char *key, const json_t *among,
                           GError **error)
{
    return !shared || !json_array_size(among) ||
           mongo_remove(shared->mongo, records_collection(kind), purge_plan_among(key, among),
                        error);
}

static bool remove_folders(const PurgePlan *plan, Shared *shared, const Workplace *workplace,
                           GError **error)
{
    size_t i;
    json_t *folder;
    json_array_foreach (plan->folders, i, folder) {
        const char *s3_path = row_text(folder, "s3_path");
        if (!row_text(folder, "kept") && !(cache_entry_evict(workplace->folder, s3_path, error) &&
                                           bucket_folder_remove(shared, s3_path, error)))
            return false;
        if (workplace->store && !leftovers_forget(shared, workplace->store, s3_path, error))
            return false;
    }
    return true;
}

static bool remove_files(const Workplace *workplace, const json_t *row, GError **error)
{
    const char *folder = row_own_folder(row);
    return (!folder || folder_remove(folder, error)) &&
           cache_entry_evict(workplace->folder, row_text(row, "s3_path"), error);
}

static bool remove_rows(const Workplace *workplace, CampaignTable table, const json_t *rows,
                        GError **error)
{
    size_t i;
    json_t *row;
    json_array_foreach (rows, i, row)
        if (!remove_files(workplace, row, error) ||
            !campaign_store_remove(workplace->store, table, upload_row_filter(row), error))
            return false;
    return true;
}

/* Each thing goes before that through which it is found, so a second run finds what is left. */
static bool carry_out(const PurgePlan *plan, Shared *shared, const Workplace *workplace,
                      GError **error)
{
    const json_t *traces = plan->records[PURGE_TRACES];
    return remove_folders(plan, shared, workplace, error) &&
           remove_rows(workplace, TABLE_SIMULATIONS, plan->rows[PURGE_SIMULATIONS], error) &&
           remove_rows(workplace, TABLE_PROFILES, plan->rows[PURGE_PROFILES], error) &&
           remove_rows(workplace, TABLE_TRACES, plan->rows[PURGE_TRACES], error) &&
           remove_records(shared, RECORD_SIMULATION, "trace_id", traces, error) &&
           remove_records(shared, RECORD_PROFILE, "id", plan->records[PURGE_PROFILES], error) &&
           remove_records(shared, RECORD_TRACE, "id", traces, error) &&
           remove_records(shared, RECORD_ENVIRONMENT, "id", plan->environments, error);
}

static bool is_confirmed(void)
{
    fputs("Delete these? [y/N] ", stderr);
    char line[64];
    if (!io_read_answer(line, sizeof line)) {
        fputc('\n', stderr);
        return false;
    }
    line[strcspn(line, "\n")] = '\0';
    g_strstrip(line);
    return g_ascii_strcasecmp(line, "y") == 0 || g_ascii_strcasecmp(line, "yes") == 0;
}

/* The question may have stood for hours. */
static PurgePlan *plan_again(const PurgeRequest *request, Shared *shared,
                             const Workplace *workplace, const json_t *shown, GError **error)
{
    g_autoptr(PurgePlan) plan = purge_plan_new(request, shared, workplace, error);
    g_autoptr(json_t) summary = plan ? purge_view_json(plan) : NULL;
    if (plan && json_equal(summary, shown))
        return g_steal_pointer(&plan);
    if (plan)
        error_set(error, ERROR_FAILED,
                  "the results have changed since they were shown, and nothing was deleted; run "
                  "the command again");
    return NULL;
}

static bool delete_shown(const PurgeRequest *request, Shared *shared, const Workplace *workplace,
                         const json_t *shown, GError **error)
{
    g_auto(FileLock) lock = workplace->store ? upload_lock(workplace, error) : -1;
    if (workplace->store && lock < 0)
        return false;
    g_autoptr(PurgePlan) plan = plan_again(request, shared, workplace, shown, error);
    g_autoptr(GError) cause = NULL;
    return plan && (carry_out(plan, shared, workplace, &cause) ||
                    error_fail(error, "%s; the same command deletes the rest", cause->message));
}

bool purge_run(const PurgeRequest *request, Shared *shared, const Workplace *workplace,
               GError **error)
{
    g_autoptr(PurgePlan) plan = purge_plan_new(request, shared, workplace, error);
    if (!plan)
        return false;
    g_autoptr(json_t) summary = purge_view_json(plan);
    bool goes = !purge_plan_is_empty(plan) && !request->dry_run;
    g_autofree char *versions = purge_plan_quote_keys(plan->versions);
    if (purge_plan_is_empty(plan))
        workplace->notify("nothing to delete: no result %s matches the machine '%s', the CUDA "
                          "version '%s' and the other filters; that machine has %s",
                          shared ? "here or in MongoDB" : "on this machine", request->machine,
                          request->cuda_version, versions ?: "no results");
    if (!request->json || (goes && !request->yes))
        purge_view_print(summary, request->json ? stderr : stdout);
    if (goes && !request->yes && !is_confirmed()) {
        if (signals_stop_was_asked())
            return signals_check(error) && error_fail(error, "interrupted");
        workplace->notify("nothing was deleted");
        goes = false;
    }
    if (goes && !delete_shown(request, shared, workplace, summary, error))
        return false;
    if (goes)
        workplace->notify("deleted");
    json_object_set_new(summary, "deleted", json_boolean(goes));
    if (request->json)
        json_print(g_steal_pointer(&summary), stdout);
    return true;
}
