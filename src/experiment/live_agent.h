/* A node agent's part in a live tune: it steers its GPUs as it is told, and samples them. */
#pragma once

#include "experiment/live_gpus.h"

typedef struct LiveAgent LiveAgent;

/* The experiment has a control session. A sample is due every `step_s`. */
LiveAgent *live_agent_new(Experiment *experiment, double step_s);
void live_agent_free(LiveAgent *agent);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LiveAgent, live_agent_free)

/* "take", "steer" or "let_go". */
void live_agent_obey(LiveAgent *agent, const json_t *request);

/* After each snapshot. If control fails, it restores the GPUs. */
void live_agent_watch(LiveAgent *agent, const Accumulator *so_far);

/* Why it has restored them, or NULL. */
const char *live_agent_why_let_go(const LiveAgent *agent);

/* Whether the job has been seen on one of its GPUs. */
bool live_agent_has_job(const LiveAgent *agent);

/* A NodeSample if one is due, or NULL. `has_news` says that which GPUs can be set may have changed.
 */
json_t *live_agent_take_sample(LiveAgent *agent, const Accumulator *so_far, bool *has_news);
