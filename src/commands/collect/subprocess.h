/* One child of a campaign, with its output in a file, under limits of time and disk space. */
#pragma once

#include "process/job.h"

#define SUBPROCESS_LOG "output.log"

typedef struct {
    char **argv;
    char **variables;   /* NAME=VALUE; may be NULL */
    const char *folder; /* gets SUBPROCESS_LOG, and is what `most_bytes` limits */
    double timeout_s;   /* 0 for none */
    double most_bytes;  /* likewise */
} Subprocess;

/* It reads nothing, and its stdout and stderr are appended to the log. */
bool subprocess_open(const Subprocess *child, JobSpec *spec, GError **error);
void subprocess_close(JobSpec *spec);

/* Whether the folder is within its limit, and the disk has room. */
bool subprocess_check_size(const Subprocess *child, GError **error);

/* On a full disk a program may fail without a word, or cut its output short and succeed. */
bool subprocess_check_disk(const Subprocess *child, GError **error);

/* Whether it ended by itself and with success. An interruption is an error with the code 128 + N.
 */
bool subprocess_check_outcome(const Subprocess *child, const JobOutcome *outcome, bool timed_out,
                              GError **error);

/* Runs a subprocess that needs no GPU. */
bool subprocess_run(const Subprocess *child, GError **error);

/* Prints it as a line for a shell. */
void subprocess_print(const Subprocess *child);

/* The last line of a file that is not blank, or NULL. */
char *subprocess_last_line(const char *path);
