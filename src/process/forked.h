/* For a fork of a program with threads, which may make system calls and little else. */
#pragma once

/* Visits each entry of a folder whose name is a number. `folder` is the descriptor in use. */
void forked_each_number(const char *path, void (*visit)(int number, int folder, void *data),
                        void *data);

/* The list ends with -1. A copy of a pipe that stayed open would hide its end from others. */
void forked_close_all_but(const int *kept);

/* So that a signal for "gpugauge", by name or command line, does not come here as well. */
void forked_rename(const char *name);

/* `proc` is a descriptor of /proc. Gives 0 if the process is unknown. */
int forked_parent_of(int proc, int pid);
