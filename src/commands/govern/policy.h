/* Chooses each app's X from observations. It has no clock, device or file, so it can be replayed.
 */
#pragma once

#include "commands/govern/observation.h"
#include "render/json.h"

typedef struct {
    bool least_energy;   /* work per kWh, in place of work per hour */
    double most_used;    /* the share of a card that may be planned; unknown for the default */
    double most_gtt_mib; /* GTT above this calls for the lowest X; may be unknown */
    double patience_s;   /* the least time at one X before a higher is tried */
} PolicyGoal;

#define POLICY_DEFAULT_PATIENCE_S 600.0

typedef struct {
    unsigned x;       /* to put in force; the app's own if nothing is to change */
    unsigned safe_x;  /* the highest at which the tasks in sight are known to fit; at least 1 */
    char reason[200]; /* for a change, in words that follow "X 3 -> 2: " */
    int restart;      /* a running task that must give up its old share at once, or -1 */
} PolicyOrder;

typedef struct Policy Policy;

/* `learnt` is from policy_learnt, or NULL. What is ill-formed in it is passed over. */
Policy *policy_new(const json_t *learnt);
void policy_free(Policy *policy);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Policy, policy_free)

/* Learns from the observation, and fills in an order for each app. An order may fail or be ignored:
 * the next observation tells. Observations come every few seconds or minutes, and there may be
 * gaps. */
void policy_step(Policy *policy, const PolicyGoal *goal, const Observation *observation,
                 PolicyOrder *orders);

/* What is worth keeping across restarts. Its size is bounded. */
json_t *policy_learnt(const Policy *policy);
