/* Finds the tasks that have run too long, or have stopped making progress. */
#pragma once

#include "commands/govern/boinc/host.h"

typedef struct Overdue Overdue;

Overdue *overdue_new(void);
void overdue_free(Overdue *overdue);

/* Call it for each running task in a look, then overdue_forget_rest. Gives why the task is overdue,
 * once in its life, and else "". `most_s` may be unknown. */
Label overdue_check(Overdue *overdue, const BoincTask *task, double most_s);

/* Forgets the tasks that the client no longer has. */
void overdue_forget_rest(Overdue *overdue, const BoincHost *host);
