/* Runs calls that may never return, such as those into a driver, on worker threads.
 *
 * One worker takes the tasks in turn, which costs a single wake-up. Only when it falls behind do
 * more join in, so a slow or stuck task delays the others by 20 ms at most. */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef enum { TASK_IDLE, TASK_BUSY, TASK_DONE } TaskState;

/* Set `work` and `data`, and zero the rest. While it is busy, both it and its data belong to the
 * worker and must not be freed. */
typedef struct {
    void (*work)(void *data);
    void *data;
    TaskState state;
    guint64 round;
    GList link;
} Task;

/* The tasks must be idle. One thread at a time may start and wait. */
void worker_pool_start(Task *const *tasks, size_t count);

/* Waits until the tasks that were started last are done, or a whole `timeout_s` passes in which
 * none finishes. */
void worker_pool_wait(double timeout_s);

/* Gives the task's state. One that is done becomes idle, so that is reported once. */
TaskState worker_pool_collect(Task *task);

/* Runs a function on a thread of its own, which counts as a task under way. False if there is no
 * thread to be had. */
bool worker_pool_spawn(void (*body)(void *data), void *data);

/* Waits until no task is under way, or for `timeout_s`. */
void worker_pool_wait_for_all(double timeout_s);

/* Whether any task is still under way. */
bool worker_pool_is_busy(void);

/* Starts one task and waits for it. If it is not done in time, the pool keeps it for good. */
bool worker_pool_call(Task *task, double timeout_s);
