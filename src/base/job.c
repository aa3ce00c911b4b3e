#include "base/job.h"

#include "base/clock.h"
#include "base/process.h"
#include "base/shepherd.h"
#include "base/signals.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* After the command itself has ended: when to say that we wait, and how long once told to stop. */
static const double EXPLAIN_AFTER_S = 2, GRACE_S = 2;

struct Job {
    pid_t shepherd; /* 0 once it has been reaped */
    ShepherdNotes *notes;
    Notify notify;
    bool lingering;               /* the command has ended, and we have seen that */
    int stop_signal, owed_signal; /* the second is for what the command leaves behind */
    bool cut_short;
    double explain_at_s, give_up_at_s;
};

static void dismiss_shepherd(Job *job)
{
    if (job->shepherd <= 0)
        return;
    kill(job->shepherd, SIGKILL);
    waitpid(job->shepherd, NULL, 0);
    job->shepherd = 0;
}

void job_free(Job *job)
{
    dismiss_shepherd(job);
    if (job->notes != MAP_FAILED)
        munmap(job->notes, sizeof *job->notes);
    g_free(job);
}

Job *job_start(const JobSpec *spec, GError **error)
{
    g_autoptr(Job) job = g_new(Job, 1);
    *job = (Job){.notify = spec->notify, .explain_at_s = INFINITY, .give_up_at_s = INFINITY};
    job->notes =
        mmap(NULL, sizeof *job->notes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (job->notes == MAP_FAILED || (job->shepherd = shepherd_start(spec, job->notes)) < 0) {
        error_set_errno(error, "cannot start %s", spec->argv[0]);
        return NULL;
    }
    int cause = job->notes->start_errno;
    if (cause) {
        error_set(error, cause == ENOENT ? ERROR_NO_SUCH_COMMAND : ERROR_CANNOT_EXECUTE,
                  "cannot run %s: %s", spec->argv[0], g_strerror(cause));
        return NULL;
    }
    return g_steal_pointer(&job);
}

static void signal_leftovers(const Job *job, int number)
{
    g_autoptr(GArray) pids = process_descendants(job->shepherd);
    for (guint i = 0; i < pids->len; i++)
        kill(g_array_index(pids, pid_t, i), number);
}

static void explain_wait(Job *job)
{
    job->explain_at_s = INFINITY;
    g_autoptr(GArray) pids = process_descendants(job->shepherd);
    if (pids->len == 0)
        return;
    pid_t first = g_array_index(pids, pid_t, 0);
    g_autofree char *name = process_name("", first);
    job->notify("the command has ended; waiting for what it left running: %s (pid %d)%s. "
                "Ctrl-C or --no-wait ends the wait",
                name ?: "a process", first, pids->len > 1 ? " and others" : "");
}

static void pass_on(Job *job, SignalEvent event)
{
    if (signals_ask_to_stop(event.number)) {
        job->stop_signal = event.number;
        job->owed_signal = event.from_terminal ? 0 : event.number;
        job->cut_short = job->lingering;
        if (job->lingering)
            job->give_up_at_s = fmin(job->give_up_at_s, clock_now_s() + GRACE_S);
    }
    if (event.from_terminal)
        return;
    if (job->lingering)
        signal_leftovers(job, event.number);
    else if (!job->notes->command_ended)
        kill(job->notes->command, event.number);
}

/* A shell that dies of a signal does not hand it to its children, so they get it from us. */
static void begin_lingering(Job *job)
{
    job->lingering = true;
    if (job->owed_signal)
        signal_leftovers(job, job->owed_signal);
    if (job->stop_signal)
        job->give_up_at_s = clock_now_s() + GRACE_S;
    else
        job->explain_at_s = clock_now_s() + EXPLAIN_AFTER_S;
}

static void look_at_shepherd(Job *job)
{
    if (waitpid(job->shepherd, NULL, WNOHANG) != 0)
        job->shepherd = 0;
    else if (job->notes->command_ended && !job->lingering)
        begin_lingering(job);
}

bool job_wait(Job *job, double until_s)
{
    while (job->shepherd) {
        SignalEvent event = signals_wait(fmin(until_s, fmin(job->explain_at_s, job->give_up_at_s)));
        if (event.number == SIGCHLD)
            look_at_shepherd(job);
        else if (event.number)
            pass_on(job, event);
        else if (clock_now_s() >= job->explain_at_s)
            explain_wait(job);
        else if (clock_now_s() >= job->give_up_at_s) {
            dismiss_shepherd(job);
            job->notes->ended_s = clock_now_s();
        } else if (clock_now_s() >= until_s)
            return false;
    }
    return true;
}

JobOutcome job_outcome(const Job *job)
{
    const ShepherdNotes *notes = job->notes;
    JobOutcome outcome = {notes->started_s, notes->ended_s, 0, job->stop_signal};
    if (!notes->command_ended) { /* someone killed the shepherd, so the end is not known */
        outcome.ended_s = clock_now_s();
        outcome.status = 128 + SIGKILL;
    } else if (job->cut_short)
        outcome.status = 128 + job->stop_signal;
    else if (WIFSIGNALED(notes->wait_status))
        outcome.status = 128 + WTERMSIG(notes->wait_status);
    else
        outcome.status = WEXITSTATUS(notes->wait_status);
    return outcome;
}

bool job_owns(const Job *job, pid_t pid)
{
    return pid == job->notes->command ||
           (job->shepherd && process_descends_from(pid, job->shepherd));
}
