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

    /* The cause and cure of a run that failed, if what it left in `folder` shows them; else NULL.
     */
    char *(*explain)(const char *folder);

    /* Adds to a checklist whether it is there, its version, and whether this user may use it. It is
     * broken rather than absent if it is `needed`. */
    void (*examine)(GPtrArray *findings, const char *sysroot, bool needed);
} Profiler;

extern const Profiler NSYS_PROFILER, NCU_PROFILER;
