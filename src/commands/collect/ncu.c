#include "base/sysfile.h"
#include "commands/collect/ncu_csv.h"
#include "commands/collect/profiler_program.h"
#include "commands/collect/subprocess.h"
#include "results/checklist.h"

#include <linux/capability.h>
#include <string.h>

#define LOG "ncu.csv"
#define REFUSAL "the driver lets only administrators read the GPU's performance counters"
#define CURE                                                                                       \
    "'options nvidia NVreg_RestrictProfilingToAdminUsers=0' in /etc/modprobe.d/ and reboot, or "   \
    "use nsys, or run from a root login, in a container with CAP_SYS_ADMIN ('sudo gpugauge' runs " \
    "jobs as the caller)"

static char **command_line(const char *folder, char *const *command)
{
    /* ncu expands '%' in the name of a report, but not in that of its log. */
    g_autofree char *log = g_build_filename(folder, LOG, NULL);
    const char *metrics = NCU_TIME_METRIC "," NCU_CYCLES_METRIC;
    return profiler_program_line(
        (const char *[]){"ncu", "--clock-control", "none", "--target-processes", "all", "--metrics",
                         metrics, "--csv", "--print-units", "base", "--log-file", log, NULL},
        command);
}

/* Some of its messages go to the log, and some to stdout. */
static char *find_message(const char *folder, const char *text)
{
    return profiler_program_said(folder, LOG, text)
               ?: profiler_program_said(folder, SUBPROCESS_LOG, text);
}

static char *explain_refusal(const char *folder)
{
    g_autofree char *refused = find_message(folder, "ERR_NVGPUCTRPERM");
    return refused ? g_strdup("ncu reports ERR_NVGPUCTRPERM: " REFUSAL "; put " CURE) : NULL;
}

static char *explain(const char *folder)
{
    char *refusal = explain_refusal(folder);
    if (refusal)
        return refusal;
    const char *mark = "==ERROR== ";
    g_autofree char *said = profiler_program_said(folder, SUBPROCESS_LOG, mark)
                                ?: profiler_program_said(folder, LOG, mark);
    /* The command's own failure is no news to the caller. */
    if (!said || !g_str_has_prefix(said, mark) || strstr(said, "returned an error code"))
        return NULL;
    return g_strconcat("ncu reports: ", said + strlen(mark), NULL);
}

static KernelTimes *read_folder(const char *folder, GError **error)
{
    /* A script can swallow the failure of the program that was refused. */
    g_autofree char *refusal = explain_refusal(folder);
    if (refusal) {
        error_set(error, ERROR_FAILED, "%s", refusal);
        return NULL;
    }
    g_autofree char *log = g_build_filename(folder, LOG, NULL);
    return ncu_csv_read(log, error);
}

/* The hexadecimal number after `key` in a file of /proc, or 0. */
static guint64 proc_number(const char *sysroot, const char *name, const char *key)
{
    g_autofree char *text = sysfile_text("%s/proc/%s", sysroot, name);
    const char *found = text ? strstr(text, key) : NULL;
    return found ? g_ascii_strtoull(found + strlen(key), NULL, 16) : 0;
}

static void examine(GPtrArray *findings, const char *sysroot, bool needed)
{
    if (profiler_program_examine(findings, "ncu", "Nsight Compute", needed) &&
        proc_number(sysroot, "driver/nvidia/params", "RmProfilingAdminOnly:") &&
        !(proc_number(sysroot, "self/status", "CapEff:") >> CAP_SYS_ADMIN & 1))
        checklist_add(findings, "ncu", needed ? VERDICT_BROKEN : VERDICT_LIMITED, "Put " CURE ".",
                      REFUSAL " (RmProfilingAdminOnly)");
}

const Profiler NCU_PROFILER = {
    "ncu", (char *[]){"LC_ALL=C", NULL}, command_line, read_folder, explain, examine,
};
