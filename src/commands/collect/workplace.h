/* Where a campaign keeps things, as the flags give it. */
#pragma once

#include "store/campaign_store.h"

typedef struct {
    Store *store;
    const char *folder; /* absolute; it holds mnt-collector/ and the cache, mnt-traces/ */
    double cache_bytes; /* the most that the cache keeps */
    Notify notify;
} Workplace;
