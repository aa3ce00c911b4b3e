#include "commands/collect/task_results.h"

#include "commands/collect/row.h"

#include <unistd.h>

/* In a task's store, which owes nothing to any service, "owed_to" marks what has been taken. Times
 * cannot tell that, since the clocks of nodes differ and may be stepped. */
#define TAKEN "taken by its campaign"

static bool is_in_campaign(Campaign *campaign, CampaignTable table, const json_t *row, bool *is_in,
                           GError **error)
{
    g_autoptr(json_t) rows =
        campaign_store_find(campaign->place.store, table, row_pick(row, ROW_SEAL_KEYS), error);
    *is_in = json_array_size(rows) > 0;
    return rows != NULL;
}

/* A simulation follows its trace, whose id in this store may be another. */
static bool keep_simulation(Campaign *campaign, json_t *row, GError **error)
{
    g_autoptr(json_t) traces =
        campaign_store_find(campaign->place.store, TABLE_TRACES,
                            json_pack("{ss}", "s3_path", row_text(row, "s3_path") ?: ""), error);
    const json_t *trace = json_array_get(traces, 0);
    if (!trace)
        return traces != NULL;
    row_set_text(row, "trace_id", row_text(trace, "id"));
    if (!row_text(trace, "owed_to") && !row_text(trace, "shared_id"))
        row_set_text(row, "owed_to", NULL);
    return campaign_store_put(campaign->place.store, TABLE_SIMULATIONS, row, error);
}

static bool take_table(Store *theirs, CampaignTable table,
                       bool (*keep)(Campaign *, json_t *, GError **), bool owed, Campaign *campaign,
                       GError **error)
{
    g_autoptr(json_t) rows =
        campaign_store_find(theirs, table, json_pack("{sn}", "owed_to"), error);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        bool is_in; /* if a crash came before its mark */
        row_set_text(row, "owed_to", owed ? shared_name(campaign->shared) : NULL);
        if (!is_in_campaign(campaign, table, row, &is_in, error) ||
            (!is_in && !row_has_lost_folder(row) && !keep(campaign, row, error)))
            return false;
    }
    return rows != NULL;
}

static bool take_all(const char *task_store, const Agenda *agenda, Campaign *campaign,
                     GError **error)
{
    g_autoptr(Store) theirs = store_open(task_store, false, error);
    bool owed = agenda->cases->uploads;
    return theirs &&
           take_table(theirs, TABLE_PROFILES, PROFILES_STAGE.keep, owed, campaign, error) &&
           take_table(theirs, TABLE_TRACES, TRACES_STAGE.keep, owed, campaign, error) &&
           take_table(theirs, TABLE_SIMULATIONS, keep_simulation,
                      agenda->model && agenda->model->uploads, campaign, error);
}

/* What the campaign no longer has must go, or the next task would not make it again. */
static bool mark_table(Store *theirs, CampaignTable table, Campaign *campaign, GError **error)
{
    g_autoptr(json_t) rows = campaign_store_find(theirs, table, json_object(), error);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        bool is_in;
        if (!is_in_campaign(campaign, table, row, &is_in, error))
            return false;
        if (!is_in && !campaign_store_remove(theirs, table, row_pick(row, ROW_SEAL_KEYS), error))
            return false;
        if (is_in && !row_text(row, "owed_to") &&
            !campaign_store_update(theirs, table, row_pick(row, ROW_SEAL_KEYS),
                                   json_pack("{ss}", "owed_to", TAKEN), error))
            return false;
    }
    return rows != NULL;
}

static bool mark_all(const char *task_store, Campaign *campaign, GError **error)
{
    g_autoptr(Store) theirs = store_open(task_store, true, error);
    return theirs && mark_table(theirs, TABLE_PROFILES, campaign, error) &&
           mark_table(theirs, TABLE_TRACES, campaign, error) &&
           mark_table(theirs, TABLE_SIMULATIONS, campaign, error);
}

void task_results_take(const char *task_store, const Agenda *agenda, Campaign *campaign)
{
    if (!g_file_test(task_store, G_FILE_TEST_EXISTS))
        return;
    g_autoptr(GError) error = NULL;
    if (take_all(task_store, agenda, campaign, &error))
        mark_all(task_store, campaign, &error);
    else if (g_str_has_prefix(error->message, task_store))
        unlink(task_store); /* it is damaged, and holds nothing that cannot be made again */
    if (error)
        campaign->place.notify("%s", error->message);
}
