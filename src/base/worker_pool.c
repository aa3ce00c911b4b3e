#include "base/worker_pool.h"

#include <pthread.h>
#include <signal.h>

/* Help comes after this share of the caller's patience, within a limit. */
static const double HELP_AFTER_SHARE = 0.4, HELP_AT_LATEST_S = 0.02;

/* Workers live as long as the process, since a stuck one cannot be ended. */
static struct {
    GMutex lock;
    GCond work_waits, round_done;
    GQueue queue;
    unsigned idle_workers, busy_tasks;
    guint64 round;     /* counts the calls of crew_start */
    size_t round_left; /* tasks of the last one that are not done */
} crew;

static void *work(G_GNUC_UNUSED void *unused)
{
    g_mutex_lock(&crew.lock);
    for (;;) {
        GList *link = g_queue_pop_head_link(&crew.queue);
        if (!link) {
            g_cond_wait(&crew.work_waits, &crew.lock);
            continue;
        }
        Task *task = link->data;
        crew.idle_workers--;
        g_mutex_unlock(&crew.lock);
        task->work(task->data);
        g_mutex_lock(&crew.lock);
        crew.idle_workers++;
        task->state = TASK_DONE;
        crew.busy_tasks--;
        if (task->round == crew.round && --crew.round_left == 0) {
            /* Signalled without the lock, so that the waiter does not wake only to block on it. */
            g_mutex_unlock(&crew.lock);
            g_cond_signal(&crew.round_done);
            g_mutex_lock(&crew.lock);
        }
    }
    return NULL;
}

/* A worker takes no signals: they are the main thread's to read. Its own faults are the exception,
 * since one that is blocked ends the process without a handler's having run. */
static bool hire(void)
{
    sigset_t all, before;
    sigfillset(&all);
    for (const int *fault = (const int[]){SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, 0}; *fault;
         fault++)
        sigdelset(&all, *fault);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    bool hired = pthread_create(&thread, NULL, work, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (hired) {
        pthread_detach(thread);
        crew.idle_workers++;
    }
    return hired;
}

static void call_workers(unsigned wanted)
{
    while (crew.idle_workers < wanted && hire()) {
    }
    g_mutex_unlock(&crew.lock);
    for (unsigned i = 0; i < wanted; i++)
        g_cond_signal(&crew.work_waits);
    g_mutex_lock(&crew.lock);
}

static bool wait_for_round(double seconds)
{
    gint64 until_us = g_get_monotonic_time() + (gint64)(seconds * G_USEC_PER_SEC);
    while (crew.round_left > 0 && g_cond_wait_until(&crew.round_done, &crew.lock, until_us)) {
    }
    return crew.round_left == 0;
}

void crew_start(Task *const *tasks, size_t count)
{
    g_mutex_lock(&crew.lock);
    crew.round++;
    crew.round_left = count;
    crew.busy_tasks += count;
    for (size_t i = 0; i < count; i++) {
        tasks[i]->state = TASK_BUSY;
        tasks[i]->round = crew.round;
        tasks[i]->link = (GList){.data = tasks[i]};
        g_queue_push_tail_link(&crew.queue, &tasks[i]->link);
    }
    call_workers(count > 0);
    g_mutex_unlock(&crew.lock);
}

void crew_wait(double patience_s)
{
    g_mutex_lock(&crew.lock);
    if (!wait_for_round(MIN(patience_s * HELP_AFTER_SHARE, HELP_AT_LATEST_S))) {
        call_workers(crew.queue.length);
        size_t left;
        do
            left = crew.round_left;
        while (!wait_for_round(patience_s) && crew.round_left < left);
    }
    g_mutex_unlock(&crew.lock);
}

TaskState crew_collect(Task *task)
{
    g_mutex_lock(&crew.lock);
    TaskState state = task->state;
    if (state == TASK_DONE)
        task->state = TASK_IDLE;
    g_mutex_unlock(&crew.lock);
    return state;
}

bool crew_is_busy(void)
{
    g_mutex_lock(&crew.lock);
    bool busy = crew.busy_tasks > 0;
    g_mutex_unlock(&crew.lock);
    return busy;
}

bool crew_call(Task *task, double patience_s)
{
    crew_start(&task, 1);
    crew_wait(patience_s);
    return crew_collect(task) == TASK_DONE;
}
