/* Reads a job's output without changing the job. A process of its own carries the output to where
 * it was going, and outlives us. We read a copy on a thread, and the job never waits for that.
 *
 * The job writes to a terminal that changes no byte if the destination is a terminal, and else to a
 * pipe. Streams with one destination travel together, and so stay in order. */
#pragma once

#include "process/job.h"
#include "process/lines.h"

/* How far the copy may run ahead of its reader before the oldest part is lost. */
enum { CAPTURE_BACKLOG_MIB = 256 };

typedef struct {
    LinesListener out, err; /* either may be NULL; streams that travel together go to `err` */
    void *data;
    bool is_raw; /* they get bytes as they come, and not whole lines */
} OutputListeners;

typedef struct OutputCapture OutputCapture;

/* Puts itself between the job and the streams in `spec`. */
OutputCapture *output_capture_new(JobSpec *spec, const OutputListeners *listeners, GError **error);

/* Has a line of ours written between the job's lines on stderr, which needs a listener. It does not
 * wait for that. False if the caller must write it. An empty one has the next sync end the job's
 * last line. */
bool output_capture_say(OutputCapture *capture, const char *line);

/* Waits until all that has been written so far has been passed on and heard. */
void output_capture_sync(OutputCapture *capture);

/* The same for the last time. It fails if some of the output could not be written. What the job has
 * left running can go on writing. */
bool output_capture_finish(OutputCapture *capture, GError **error);

void output_capture_free(OutputCapture *capture);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(OutputCapture, output_capture_free)
