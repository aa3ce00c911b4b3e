/* Where the trace with some id is: in a folder of ours, or in S3. */
#pragma once

#include "commands/collect/campaign.h"
#include "commands/collect/trace_cache.h"

typedef struct {
    json_t *trace;  /* "id", "s3_path", ROW_CASE_KEYS, and perhaps "folder" and "shared_profile" */
    bool is_shared; /* or will be */
    CachedTrace *cached;
} TraceSource;

TraceSource *trace_source_find(Campaign *campaign, const char *id, GError **error);
void trace_source_free(TraceSource *source);

/* Its folder, which lasts as long as the source. */
const char *trace_source_fetch(TraceSource *source, Campaign *campaign, GError **error);
