/* What the cells of sacct's output mean. */
#pragma once

#include "base/slice.h"

typedef struct {
    const char *id, *name;         /* may be empty */
    const char *output, *work_dir; /* may be NULL */
} SacctJob;

/* "1-02:03:04" or "02:03:04", or whole seconds; else NAN. */
double sacct_elapsed_s(const char *text);

/* Whether a job in this state did not run to its end or its time limit. */
bool sacct_is_unfinished(Slice state);

/* Whether sacct has cut the cell to fit its column. */
bool sacct_is_cut(Slice cell);

/* Fills in the job's id and name in a pattern such as "out/%x-%j.log". */
char *sacct_expand_path(const char *pattern, const SacctJob *job);
