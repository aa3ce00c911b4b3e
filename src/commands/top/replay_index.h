/* A log in a form that can be played from any moment. Its rows are in a temporary file, so
 * a pipe will do, and memory holds 16 bytes for each FRAMES_PER_PAGE of them. */
#pragma once

#include "logs/log_query.h"
#include "logs/log_roster.h"

enum { FRAMES_PER_PAGE = 128 };

/* A piece of the index's text. */
typedef struct {
    guint64 offset;
    guint32 length;
} TextRange;

typedef struct {
    double at_s;    /* never goes back */
    double until_s; /* when the next frame comes; unknown if a gap follows, or nothing */
    double wall_s, energy_j;
    float value[LOG_READING_COUNT];
    TextRange processes;
    int throttle;
    bool has_date, energy_partial;
} Frame;

/* The frames of one GPU. */
typedef struct {
    const LogGpu *gpu;
    double peak[LOG_READING_COUNT];
    struct Pages *pages;
} ReplayGpu;

typedef struct {
    GPtrArray *gpus; /* in the order of their indices */
    double start_s, end_s, step_s;
} ReplayHost;

typedef struct ReplayIndex ReplayIndex;

/* Reads the logs to their end. Bad rows are told to `notify`. */
ReplayIndex *replay_index_read(char *const *paths, const LogQuery *query, Notify notify,
                               GError **error);
void replay_index_free(ReplayIndex *index);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ReplayIndex, replay_index_free)

/* Of ReplayHost, by name. There is at least one. */
const GArray *replay_index_hosts(const ReplayIndex *index);

/* The GPU's last frame at or before `at_s`, or NULL. It lasts until the next call on that GPU.
 */
const Frame *replay_index_frame(ReplayIndex *index, const ReplayGpu *played, double at_s);

/* The time of its first frame after `at_s`, or INFINITY. */
double replay_index_next_s(ReplayIndex *index, const ReplayGpu *played, double at_s);

char *replay_index_text(ReplayIndex *index, TextRange range);

/* Whether every use of the file so far has worked. */
bool replay_index_check(const ReplayIndex *index, GError **error);
