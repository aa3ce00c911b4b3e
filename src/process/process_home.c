#include "process/process_home.h"

#include "base/sysfile.h"
#include "process/proc.h"

#include <string.h>

enum { CONTAINER_ID_DIGITS = 64 };

static void take_job(ProcessHome *home, const char *id)
{
    size_t digits = strspn(id, G_CSET_DIGITS);
    if (digits < sizeof home->slurm_job && strchr("/\n", id[digits]))
        g_strlcpy(home->slurm_job, id, digits + 1);
}

ProcessHome process_home_parse(const char *cgroups)
{
    ProcessHome home = {"", ""};
    const char *slurm = strstr(cgroups, "slurm"), *job = slurm ? strstr(slurm, "/job_") : NULL;
    if (job)
        take_job(&home, job + strlen("/job_"));
    /* Docker, Podman, containerd and CRI-O all put the whole id in the path. */
    for (const char *at = cgroups; *at;) {
        size_t digits = strspn(at, "0123456789abcdef");
        if (digits == CONTAINER_ID_DIGITS)
            g_strlcpy(home.container, at, sizeof home.container);
        at += digits ?: 1;
    }
    return home;
}

ProcessHome process_home(const char *sysroot, pid_t pid)
{
    g_autofree char *cgroups = sysfile_text("%s/proc/%d/cgroup", sysroot, pid);
    ProcessHome home = process_home_parse(cgroups ?: "");
    /* Where Slurm tracks processes without cgroups, only their environment tells. */
    g_autofree char *job = *home.slurm_job ? NULL : process_variable(sysroot, pid, "SLURM_JOB_ID");
    if (job)
        take_job(&home, job);
    return home;
}
