/* Nsight Systems and Nsight Compute: how each is run, and what its output says of the kernels. */
#pragma once

#include "base/error.h"

typedef struct {
    char *name; /* valid UTF-8 */
    double launches, nano_sec;
} KernelTime;

/* Of one execution. */
typedef struct {
    double launches, nano_sec;
    double cycles;      /* unknown unless the profiler counts them */
    GPtrArray *kernels; /* of KernelTime, one for each name, longest first */
} KernelTimes;

void kernel_times_free(KernelTimes *times);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(KernelTimes, kernel_times_free)

typedef struct {
    const char *name; /* also that of its program */
    char **variables; /* NAME=VALUE, for its environment */

    /* The command line that profiles `command` into the empty `folder`. It changes no clock. */
    char **(*command_line)(const char *folder, char *const *command);

    /* What that left in `folder`. No kernel is an error. */
    KernelTimes *(*read)(const char *folder, GError **error);

    /* Why a run failed and how to fix it, if what it left in `folder` shows them; else NULL.
     */
    char *(*explain)(const char *folder);

    /* Adds to a checklist whether it is there, its version, and whether this user may use it. It is
     * broken rather than absent if it is `needed`. */
    void (*examine)(GPtrArray *findings, const char *sysroot, bool needed);
} Profiler;

extern const Profiler NSYS_PROFILER, NCU_PROFILER;

/* Of KernelTime, by name. */
GHashTable *kernel_tally_new(void);

void kernel_tally_add(GHashTable *tally, const char *name, double launches, double nano_sec);

/* Empties the tally. `cycles` may be unknown. */
KernelTimes *kernel_times_from(GHashTable *tally, double cycles);

/* The profiler's own `words`, then `command`. */
char **profiler_command_line(const char *const *words, char *const *command);

/* Runs it to the end, and gives its stdout. */
char *profiler_run(const char *const *words, GError **error);

/* The first line of a file in `folder` that holds `text`, from there on and made printable; or
 * NULL. */
char *profiler_find_output(const char *folder, const char *name, const char *text);

/* Adds its place and version, or why it does not run. Gives whether it runs. */
bool profiler_examine(GPtrArray *findings, const char *name, const char *product, bool needed);

/* The kernels in ncu's log. No kernel is an error, and so is a launch without a time. */
KernelTimes *ncu_csv_read(const char *path, GError **error);

/* The kernels in nsys's SQLite export. No kernel is an error. */
KernelTimes *nsys_export_read(const char *path, GError **error);
