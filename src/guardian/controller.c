#include "guardian/controller.h"

#include "base/clock.h"
#include "base/sysfile.h"
#include "process/proc.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The reaper has the first second to itself, so that the job gets one TERM and not two. */
static const double TERM_AFTER_S = 1, KILL_AFTER_S = 2, GIVE_UP_AFTER_S = 5;

bool controller_is_alive(const Controller *controller)
{
    return process_is_alive(controller->pid, controller->started_s);
}

static bool is_of_job(pid_t pid, const Controller *controller)
{
    if (process_uid("", pid) != controller->uid)
        return false;
    g_autofree char *job = process_variable("", pid, JOB_VARIABLE);
    return g_strcmp0(job, controller->job) == 0;
}

/* The signal goes through the process's own folder, so that it cannot reach a later process which
 * has the same id. Kernels before 5.1 cannot do that. */
static void signal_process(int folder, pid_t pid, int number)
{
    enum { PIDFD_SEND_SIGNAL = 424 };
    if (syscall(PIDFD_SEND_SIGNAL, folder, number, NULL, 0) != 0 &&
        faccessat(folder, "stat", F_OK, 0) == 0)
        kill(pid, number);
}

static unsigned signal_job(const Controller *controller, int number)
{
    g_autoptr(GPtrArray) names = sysfile_list("/proc", "[1-9]*");
    unsigned count = 0;
    for (guint i = 0; i < names->len; i++) {
        pid_t pid = (pid_t)strtol(names->pdata[i], NULL, 10);
        int folder = sysfile_open("/proc/%d", pid);
        if (folder >= 0 && pid != getpid() && is_of_job(pid, controller)) {
            signal_process(folder, pid, number);
            count++;
        }
        sysfile_close(&folder);
    }
    return count;
}

void controller_end_job(const Controller *controller)
{
    double start_s = clock_now_s();
    bool warned = false;
    for (double waited_s = 0; *controller->job && waited_s < GIVE_UP_AFTER_S;
         waited_s = clock_now_s() - start_s) {
        int number = waited_s >= KILL_AFTER_S              ? SIGKILL
                     : waited_s >= TERM_AFTER_S && !warned ? SIGTERM
                                                           : 0;
        warned |= number != 0;
        if (signal_job(controller, number) == 0)
            return;
        g_usleep(50000);
    }
}
