/* Traces from S3, kept on disk up to a limit. Several programs may use one cache at once. */
#pragma once

#include "commands/collect/shared.h"
#include "commands/collect/workspace.h"

/* Removes the trace, if it is there. One that is in use is an error. */
bool cache_entry_evict(const char *work_folder, const char *s3_path, GError **error);

typedef struct {
    char *folder; /* absolute; it holds kernelslist.g */
    int lock;     /* keeps it from being evicted */
    char *work_folder;
    double cache_bytes;
} CachedTrace;

/* Whether it is there and complete. */
bool trace_cache_has(const Workspace *workspace, const char *s3_path);

/* The cache keeps each shared trace's record under its id, so that it can be found while offline.
 * That is only a help, so failures are ignored. trace_cache_recall gives NULL unless the trace is
 * there and complete. */
void trace_cache_remember(const Workspace *workspace, const char *id, const json_t *record);
json_t *trace_cache_recall(const Workspace *workspace, const char *id);
void trace_cache_forget(const Workspace *workspace, const char *id);

/* Downloads what is missing or differs, and evicts the traces that were used least recently.
 * Without `shared`, it gives only a trace that is complete in the cache. */
CachedTrace *trace_cache_get(Shared *shared, const Workspace *workspace, const char *s3_path,
                             GError **error);
void trace_cache_release(CachedTrace *trace);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CachedTrace, trace_cache_release)

/* Moves a folder that has been uploaded into the cache, or removes it if that cannot be done. */
bool trace_cache_adopt(const Workspace *workspace, const char *folder, const char *s3_path,
                       GError **error);
