/* One child of a campaign, with its output in a file, under limits of time and disk space. */
#pragma once

#include "process/job.h"

#define ERRAND_LOG "output.log"

typedef struct {
    char **argv;
    char **variables;   /* NAME=VALUE; may be NULL */
    const char *folder; /* gets ERRAND_LOG, and is what `most_bytes` limits */
    double timeout_s;   /* 0 for none */
    double most_bytes;  /* likewise */
} Errand;

/* It reads nothing, and its stdout and stderr are appended to the log. */
bool errand_open(const Errand *errand, JobSpec *spec, GError **error);
void errand_close(JobSpec *spec);

/* Whether the folder is within its limit, and the disk has room. */
bool errand_check_size(const Errand *errand, GError **error);

/* On a full disk a program may fail without a word, or cut its output short and succeed. */
bool errand_check_room(const Errand *errand, GError **error);

/* Whether it ended by itself and with success. An interruption is an error with the code 128 + N.
 */
bool errand_judge(const Errand *errand, const JobOutcome *outcome, bool timed_out, GError **error);

/* Runs an errand that needs no GPU. */
bool errand_run(const Errand *errand, GError **error);

/* Prints it as a line for a shell. */
void errand_print(const Errand *errand);

/* The last line of a file that is not blank, or NULL. */
char *errand_last_line(const char *path);
