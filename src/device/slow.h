/* Reads one GPU's slow metrics on a thread of their own, for as long as they are asked for. */
#pragma once

#include "device/backend.h"

typedef struct Slow Slow;

/* Starts no thread yet. */
Slow *slow_new(const Backend *backend, void *state, unsigned index);

/* Puts the latest values of the wanted metrics in `value`, unless they are stale. It never waits.
 * They are renewed at the caller's pace, but no more often than `every_s`.
 * The caller must have signals blocked, as workers do. */
void slow_take(Slow *slow, MetricSet wanted, double every_s, double *value);

/* Whether it has been asked, and has yet to give its first answer. */
bool slow_is_pending(Slow *slow);

/* Begins no further call. False if one is under way: then nothing that it uses may be freed. */
bool slow_stop(Slow *slow);

/* After slow_stop has given true. */
void slow_free(Slow *slow);
