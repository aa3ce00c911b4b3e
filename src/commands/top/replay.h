/* Plays logs back, one host at a time. */
#pragma once

#include "commands/top/source.h"
#include "logs/log_query.h"

typedef struct ReplayIndex ReplayIndex;

/* Reads the logs to their end. Bad rows are reported through `notify`. */
ReplayIndex *replay_index_read(char *const *paths, const LogQuery *query, Notify notify,
                               GError **error);
void replay_index_free(ReplayIndex *index);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ReplayIndex, replay_index_free)

/* The index must outlive the source. */
Source *replay_new(ReplayIndex *index);
