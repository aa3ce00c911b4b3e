/* Figures that a job prints, such as its throughput, picked out by regular expressions. */
#pragma once

#include "base/units.h"

typedef struct {
    char *name;
    GRegex *pattern;
    double value;   /* from the last line that matched */
    char *rejected; /* what the last match held, if that was no number */
} Figure;

typedef struct {
    GPtrArray *all; /* of Figure */
    GMutex lock;
} Figures;

/* Each of `specs`, which may be NULL, is NAME=REGEX. The figure is what the first group matched,
 * or the whole match if there is no group. */
Figures *figures_new(char **specs, GError **error);
void figures_free(Figures *figures);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Figures, figures_free)

void figures_forget(Figures *figures);

/* A TapListener whose data is the Figures. */
void figures_read_line(const char *line, void *data);

/* The number that a match holds, by the rule above; else unknown. */
double figure_of_match(const GMatchInfo *match);
