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
    GList link;
} Task;

/* Starts the tasks, which must be idle, and waits until all are done or none has finished for
 * `patience_s`. One thread at a time may call it. */
void crew_run(Task *const *tasks, size_t count, double patience_s);

/* Gives the task's state. One that is done becomes idle, so that is reported once. */
TaskState crew_collect(Task *task);

/* Whether any task is still under way. */
bool crew_is_busy(void);
