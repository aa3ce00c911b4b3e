/* Passes a job's output on unchanged, and shows each line of it to a function. It works on a
 * thread of its own, so that a slow reader of the output never delays a sample. */
#pragma once

#include "base/error.h"

/* Called on the tap's thread with valid UTF-8. A carriage return ends a line too. */
typedef void (*TapListener)(const char *line, void *data);

typedef struct Tap Tap;

Tap *tap_new(int destination_fd, TapListener listener, void *data, GError **error);

/* The descriptor for the job to write to. */
int tap_fd(const Tap *tap);

/* Passes on what has been written so far, then stops. */
void tap_free(Tap *tap);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Tap, tap_free)
