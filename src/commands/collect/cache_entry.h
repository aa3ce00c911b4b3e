/* The places of one trace in the cache, and its eviction. */
#pragma once

#include "commands/collect/workplace.h"

typedef struct {
    char *folder;   /* mnt-traces/S3_PATH; the time of its last change is that of its last use */
    char *use_lock; /* shared by all who need the folder */
    char *fill_lock;
    char *proofs;  /* JSON: what each file looked like when it was last proved right */
    char *partial; /* a folder of downloads, which is there as long as the trace is incomplete */
} CacheEntry;

/* It makes the folders above those places. */
CacheEntry *cache_entry_new(const char *work_folder, const char *s3_path, GError **error);
void cache_entry_free(CacheEntry *entry);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CacheEntry, cache_entry_free)

/* Removes the trace, if it is there. One that is in use is an error. */
bool cache_entry_evict(const char *work_folder, const char *s3_path, GError **error);

/* Evicts idle traces, least recently used first, until all take no more than `most_bytes`. */
void cache_entry_trim(const char *work_folder, double most_bytes);
