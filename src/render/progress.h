/* Progress through a known number of steps, on stderr: a bar on a terminal, else a line a step. */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef struct {
    unsigned done, total;
    double started_s, guess_s;
    bool has_bar;
} Progress;

/* Says how long it should take, if `step_s` is known. No bar is drawn amid other output. */
Progress progress_start(unsigned total, double step_s, bool is_alone, bool may_end_early);

/* A step has ended. Under a bar its text stays only if it is `notable`. */
void progress_step(Progress *progress, bool notable, const char *format, ...) G_GNUC_PRINTF(3, 4);

void progress_end(Progress *progress);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Progress, progress_end)
