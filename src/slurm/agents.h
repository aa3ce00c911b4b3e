/* One gpugauge on each node of the allocation. Each agent measures from one
 * line of its stdin to the next, and then prints JSON objects, each on a line and with its "node".
 * The last has "done". It may report in the same way before that, ending with "interim", since
 * Slurm kills a job's steps without leaving them time to. A line may also be a request in JSON,
 * which is answered in the same way. An object with "event" is no part of a report. */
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
    GByteArray *parts; /* of an object that is too long for one line */
    double heard_s;
} Agent;

typedef struct {
    GArray *all; /* of Agent */
    GPtrArray *steps;
    GHashTable *by_name; /* of Agent */
    Notify notify;
    void (*on_event)(void *data, guint index, const json_t *event); /* may be NULL */
    void *data;
} Agents;

/* Each runs 'gpugauge COMMAND OPTIONS'. With `outlast`, the step outlasts one that is killed: it
 * says so at once, and sees to it that the GPUs are restored. */
Agents *agents_start(const char *command, char **options, bool outlast, Notify notify,
                     GError **error);
void agents_free(Agents *agents);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Agents, agents_free)

const char *agents_node(const Agents *agents, guint index);

bool agents_is_answering(const Agents *agents, guint index);

/* Returns once all are watching, or have given their report instead, and names those that have
 * failed. False if all have. It releases `request`, which may be NULL. */
bool agents_begin(Agents *agents, json_t *request);

/* Takes in what they have printed, without waiting. Interim reports would otherwise pile up. One
 * that has been silent for longer than `silence_s` has failed. */
void agents_listen(Agents *agents, double silence_s);

/* Sends a request to all, and releases it. */
void agents_tell(Agents *agents, json_t *request);

/* The same between measurements, giving their answers as agents_end does. */
json_t *agents_ask(Agents *agents, json_t *request);

/* Gives, for each node in turn, the array of its last report; an empty one if it made none. */
json_t *agents_end(Agents *agents);

/* In an agent: what it prints once it is measuring. */
char *agents_ready_line(void);

/* In an agent: waits for the next request, which is an empty object for a blank line. NULL when
 * there is none. */
json_t *agents_await_request(void);

/* In an agent: whether a request has this as its "do". */
bool agents_is_asked(const json_t *request, const char *verb);

/* In an agent: prints one object, and releases it. */
void agents_say(json_t *object);
