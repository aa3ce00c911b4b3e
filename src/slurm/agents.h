/* One gpugauge on each node of the allocation. Each agent measures from one
 * line of its stdin to the next, and then prints JSON objects, each on a line and with its "node".
 * The last has "done". It may report in the same way before that, ending with "interim", since
 * Slurm kills a job's steps without leaving them time to. */
#pragma once

#include "render/json.h"
#include "slurm/step.h"

typedef struct {
    char *name;
    Step *step;
    bool answering; /* one that has failed is not waited for again */
    bool ready, done;
    json_t *report, *coming; /* its last whole report, and what it has printed since */
    size_t coming_bytes;
} Agent;

typedef struct {
    GArray *all; /* of Agent */
    GPtrArray *steps;
    GHashTable *by_name; /* of Agent */
    Notify notify;
} Agents;

/* Each runs 'gpugauge COMMAND OPTIONS'. */
Agents *agents_start(const char *command, char **options, Notify notify, GError **error);
void agents_free(Agents *agents);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Agents, agents_free)

const char *agents_node(const Agents *agents, guint index);

/* Returns once all are watching, and names those that have failed. False if all have. */
bool agents_begin(Agents *agents);

/* Takes in what they have printed, without waiting. Interim reports would otherwise pile up. */
void agents_listen(Agents *agents);

/* Gives, for each node in turn, the array of its last report; an empty one if it made none. */
json_t *agents_end(Agents *agents);

/* In an agent: what it prints once it is measuring. */
char *agents_ready_line(void);

/* In an agent: waits for the next beginning. False when there is none. */
bool agents_await_turn(void);

/* In an agent: prints one object, and releases it. */
void agents_say(json_t *object);
