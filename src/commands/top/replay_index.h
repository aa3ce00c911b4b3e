/* A log in a form that can be played from any moment. Its rows are in a temporary file, so
 * a pipe will do, and memory holds 16 bytes for each REEL_PAGE of them. */
#pragma once

#include "logs/log_roster.h"
#include "logs/summary_query.h"

enum { REEL_PAGE = 128 };

/* A piece of the reel's text. */
typedef struct {
    guint64 offset;
    guint32 length;
} Clip;

typedef struct {
    double at_s;    /* never goes back */
    double until_s; /* when the next frame comes; unknown if a gap follows, or nothing */
    double wall_s, energy_j;
    float value[LOG_READING_COUNT];
    Clip processes;
    int throttle;
    bool has_date, energy_partial;
} Frame;

/* The frames of one GPU. */
typedef struct {
    const LogGpu *gpu;
    double peak[LOG_READING_COUNT];
    struct Pages *pages;
} Strip;

typedef struct {
    GPtrArray *strips; /* in the order of their indices */
    double start_s, end_s, step_s;
} ReelHost;

typedef struct Reel Reel;

/* Reads the logs to their end. Bad rows are told to `notify`. */
Reel *reel_read(char *const *paths, const SummaryQuery *query, Notify notify, GError **error);
void reel_free(Reel *reel);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Reel, reel_free)

/* Of ReelHost, by name. There is at least one. */
const GArray *reel_hosts(const Reel *reel);

/* The strip's last frame at or before `at_s`, or NULL. It lasts until the next call on the strip.
 */
const Frame *reel_frame(Reel *reel, const Strip *strip, double at_s);

/* The time of its first frame after `at_s`, or INFINITY. */
double reel_next_s(Reel *reel, const Strip *strip, double at_s);

char *reel_text(Reel *reel, Clip clip);

/* Whether every use of the file so far has worked. */
bool reel_check(const Reel *reel, GError **error);
