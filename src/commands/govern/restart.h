/* Finds the tasks that have run too long or have stalled, and restarts a task: it is suspended
 * until its process has gone, and then resumed. The suspension is saved in the state first, and a
 * watcher process resumes the task if the governor is killed. */
#pragma once

#include "commands/govern/boinc/host.h"
#include "commands/govern/state.h"

typedef struct Overdue Overdue;

Overdue *overdue_new(void);
void overdue_free(Overdue *overdue);

/* Call it for each running task in a poll, then overdue_prune. Gives why the task is overdue,
 * once in its life, and else "". `most_s` may be unknown. */
Label overdue_check(Overdue *overdue, const BoincTask *task, double most_s);

/* Forgets the tasks that the client no longer has. */
void overdue_prune(Overdue *overdue, const BoincHost *host);

typedef struct {
    BoincClient *client;
    State *state;
    int watcher; /* its stdin, or -1 */
    pid_t watcher_pid;
    double since_s;
} TaskRestart;

/* One task at a time. */
static inline bool restart_is_pending(const TaskRestart *restart)
{
    return json_array_size(restart->state->suspended) > 0;
}

bool restart_begin(TaskRestart *restart, const BoincTask *task, GError **error);

/* Whether the suspended task's process has gone, and `least_s` has passed. */
bool restart_can_end(const TaskRestart *restart, const BoincHost *host, double least_s);

/* Resumes all that the state lists, whoever suspended them. */
bool restart_end(TaskRestart *restart, GError **error);

/* The watcher's main function. A byte on stdin dismisses it. If stdin ends first, the governor has
 * died, and it resumes the task.
 */
bool restart_watch(const char *path, GError **error);

/* The client that a state belongs to. */
BoincClient *restart_client_of(const State *state);
