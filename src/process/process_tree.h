/* A process that is not our child, and its descendants. One stays a member when its parent ends. A
 * process is its id and its start time, so a later one with the same id is no member. */
#pragma once

#include "base/error.h"
#include "process/proc.h"

#include <sys/types.h>

typedef struct ProcessTree ProcessTree;

ProcessTree *process_tree_new(pid_t root, GError **error);
void process_tree_free(ProcessTree *tree);

/* Of the root, as in ProcessStat. */
double process_tree_started_s(const ProcessTree *tree);

/* Takes in new members, and drops those that have ended. True if any has. Call it often, since a
 * child whose parent ends before the next call cannot be traced. */
bool process_tree_update(ProcessTree *tree);

bool process_tree_root_is_alive(const ProcessTree *tree);
guint process_tree_size(const ProcessTree *tree);
bool process_tree_has(ProcessTree *tree, pid_t pid);

/* Whether that process, or any member, was started after the tree was made. */
bool process_tree_is_new(const ProcessTree *tree, const ProcessStat *stat);
bool process_tree_has_new_member(const ProcessTree *tree);
