/* Where the trace to simulate is: in a folder that the user names, in one of ours, in the cache or
 * in S3. */
#pragma once

#include "commands/collect/campaign.h"
#include "commands/collect/trace_cache.h"

typedef struct {
    json_t *trace;   /* "id", "s3_path", ROW_CASE_KEYS, and perhaps "folder" and "shared_profile" */
    bool is_shared;  /* or will be */
    bool is_offline; /* the cache's copy is taken as it is */
    CachedTrace *cached;
} TraceSource;

/* `name` is an id, or the absolute path of a folder. */
TraceSource *trace_source_find(Campaign *campaign, const char *name, GError **error);
void trace_source_free(TraceSource *source);

/* Its folder, which lasts as long as the source. */
const char *trace_source_fetch(TraceSource *source, Campaign *campaign, GError **error);
