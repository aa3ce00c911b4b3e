/* What an experiment comes to, in plain words. A tune has drawn its own
 * conclusion, from fresh runs and on its own terms, and nothing here picks another. */
#pragma once

#include "results/report_findings.h"

#include <stdio.h>

/* False also for a tune whose energy a facility's meter has replaced. */
bool conclusion_is_stored(const Findings *findings);

/* The sentence for a tune's result, or the text that another experiment stored, or NULL. */
char *conclusion_of_experiment(const StoredExperiment *experiment);

/* The point that the conclusion recommends in a group, or NULL. */
const PointFindings *conclusion_choice(const Findings *findings, const Group *group,
                                       double max_slowdown_pct);

/* Here and below, `max_slowdown_pct` must be a limit that the findings have a choice for. */
char *conclusion_sentence(const Group *group, double max_slowdown_pct);

/* As HTML. */
void conclusion_write(FILE *out, const Findings *findings, double max_slowdown_pct);
