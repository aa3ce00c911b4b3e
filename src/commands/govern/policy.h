/* Chooses each app's X from observations. It has no clock, device or file, so it can be replayed.
 */
#pragma once

#include "commands/govern/workload.h"

typedef struct {
    unsigned x;       /* to put in force; the app's own if nothing is to change */
    unsigned safe_x;  /* the highest at which the tasks in sight are known to fit; at least 1 */
    char reason[256]; /* for a change, in words that follow "X 3 -> 2: " */
    int restart;      /* a running task that must give up its old share at once, or -1 */
} PolicyDecision;

/* Learns from the observation, and fills in a decision for each app. A decision may fail or be
 * ignored: the next observation tells. Observations come every few seconds or minutes, and there
 * may be gaps. */
void policy_step(Workload *workload, const PolicyGoal *goal, const Observation *observation,
                 PolicyDecision *decisions);

/* Says what keeps an app from a higher X, after a step that left its X as it was. */
char *policy_explain(Workload *workload, PolicyDecision *decisions, size_t app);
