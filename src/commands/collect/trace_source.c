#include "commands/collect/trace_source.h"

#include "commands/collect/row.h"

void trace_source_free(TraceSource *source)
{
    g_clear_pointer(&source->cached, trace_cache_release);
    json_decref(source->trace);
    g_free(source);
}

static bool find_here(const Campaign *campaign, const char *id, json_t **row, GError **error)
{
    for (const char *const *key = (const char *[]){"id", "shared_id", NULL}; *key && !*row; key++) {
        g_autoptr(json_t) rows = campaign_store_find(campaign->workspace.store, TABLE_TRACES,
                                                     json_pack("{ss}", *key, id), error);
        if (!rows)
            return false;
        *row = json_incref(json_array_get(rows, 0));
    }
    return true;
}

static json_t *find_shared(Campaign *campaign, const char *id, const json_t *ours, GError **error)
{
    const char *secrets = campaign_secrets_path(campaign);
    if (!campaign->shared && !g_file_test(secrets, G_FILE_TEST_EXISTS)) {
        error_set(error, ERROR_FAILED,
                  "this trace is not on this machine, and there is no secrets file %s to "
                  "fetch it by; name one with --secret",
                  secrets);
        return NULL;
    }
    if (!campaign->shared && !(campaign->shared = shared_open(secrets, true, error)))
        return NULL;
    json_t *trace = shared_find_trace(campaign->shared, id, error);
    if (!trace)
        return NULL;
    g_autoptr(json_t) names = ours ? row_pick(ours, ROW_CASE_KEYS) : json_object();
    json_object_update(trace, names);
    /* Someone else may have traced the case again. */
    bool is_ours = ours && !g_strcmp0(row_text(ours, "s3_path"), row_text(trace, "s3_path"));
    json_put_text(trace, "id", is_ours ? row_text(ours, "id") : id);
    return trace;
}

/* With --local or without a secrets file, the copy of our own upload is taken as it is. */
static bool is_cache_enough(const Campaign *campaign, const json_t *ours)
{
    return ours && !campaign->shared &&
           (campaign->request->local ||
            !g_file_test(campaign_secrets_path(campaign), G_FILE_TEST_EXISTS)) &&
           trace_cache_has(&campaign->workspace, row_text(ours, "s3_path"));
}

/* The store is asked first, so that a trace that was made here needs no secrets file. */
TraceSource *trace_source_find(Campaign *campaign, const char *id, GError **error)
{
    g_autoptr(json_t) ours = NULL;
    if (!find_here(campaign, id, &ours, error))
        return NULL;
    const char *shared_id = ours ? row_text(ours, "shared_id") : id;
    json_t *trace = shared_id && !is_cache_enough(campaign, ours)
                        ? find_shared(campaign, shared_id, ours, error)
                        : json_incref(ours);
    TraceSource *source = trace ? g_new(TraceSource, 1) : NULL;
    if (source)
        *source = (TraceSource){trace, shared_id || row_text(ours, "owed_to"), NULL};
    return source;
}

const char *trace_source_fetch(TraceSource *source, Campaign *campaign, GError **error)
{
    const char *folder = row_text(source->trace, "folder");
    if (row_has_lost_folder(source->trace)) {
        error_set(error, ERROR_FAILED, "its folder %s has gone; trace the case again", folder);
        return NULL;
    }
    if (folder)
        return folder;
    source->cached = trace_cache_get(campaign->shared, &campaign->workspace,
                                     row_text(source->trace, "s3_path"), error);
    return source->cached ? source->cached->folder : NULL;
}
