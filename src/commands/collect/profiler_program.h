/* What the two profilers' programs have in common. */
#pragma once

#include "commands/collect/profiler.h"

/* The profiler's own `words`, then `command`. */
char **profiler_program_line(const char *const *words, char *const *command);

/* Runs it to the end, and gives its stdout. */
char *profiler_program_run(const char *const *words, GError **error);

/* The first line of a file in `folder` that holds `text`, from there on and made printable; or
 * NULL. */
char *profiler_program_said(const char *folder, const char *name, const char *text);

/* Adds its place and version, or why it does not run. Gives whether it runs. */
bool profiler_program_examine(GPtrArray *findings, const char *name, const char *product,
                              bool needed);
