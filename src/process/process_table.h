/* What /proc and the user database say of processes. Both are asked on worker threads: reading a
 * command line waits for as long as its process is stuck in a driver, and a user's name may come
 * from a server. */
#pragma once

#include "process/home.h"
#include "process/proc.h"

/* Text that is not known is "". */
typedef struct {
    bool is_known; /* false until the first answer */
    uid_t uid;
    char name[256]; /* the program as it was called; already printable */
    char *command;  /* with its arguments; NULL if it is not known */
    ProcessHome home;
} ProcessInfo;

typedef struct ProcessTable ProcessTable;

ProcessTable *process_table_new(void);
void process_table_free(ProcessTable *table);

/* What is known so far; it holds until the next update. `root` is interned, and "" for the real
 * /proc. */
const ProcessInfo *process_table_get(ProcessTable *table, const char *root, pid_t pid);

/* Looks up the processes that have been asked for since the last update, and forgets the others.
 * It waits up to `wait_s` for new ones. */
void process_table_update(ProcessTable *table, double wait_s);

/* The user's name, or number; "" until the answer has come. */
const char *process_table_user(ProcessTable *table, uid_t uid);
