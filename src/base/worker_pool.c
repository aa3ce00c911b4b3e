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
    guint64 round;     /* counts the calls of worker_pool_start */
    size_t round_left; /* tasks of the last one that are not done */
} pool;

static void *work(G_GNUC_UNUSED void *unused)
{
    g_mutex_lock(&pool.lock);
    for (;;) {
        GList *link = g_queue_pop_head_link(&pool.queue);
        if (!link) {
            g_cond_wait(&pool.work_waits, &pool.lock);
            continue;
        }
        Task *task = link->data;
        pool.idle_workers--;
        g_mutex_unlock(&pool.lock);
        task->work(task->data);
        g_mutex_lock(&pool.lock);
        pool.idle_workers++;
        task->state = TASK_DONE;
        pool.busy_tasks--;
        if (task->round == pool.round && --pool.round_left == 0) {
            /* Signalled without the lock, so that the waiter does not wake only to block on it. */
            g_mutex_unlock(&pool.lock);
            g_cond_signal(&pool.round_done);
            g_mutex_lock(&pool.lock);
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
        pool.idle_workers++;
    }
    return hired;
}

static void call_workers(unsigned wanted)
{
    while (pool.idle_workers < wanted && hire()) {
    }
    g_mutex_unlock(&pool.lock);
    for (unsigned i = 0; i < wanted; i++)
        g_cond_signal(&pool.work_waits);
    g_mutex_lock(&pool.lock);
}

static bool wait_for_round(double seconds)
{
    gint64 until_us = g_get_monotonic_time() + (gint64)(seconds * G_USEC_PER_SEC);
    while (pool.round_left > 0 && g_cond_wait_until(&pool.round_done, &pool.lock, until_us)) {
    }
    return pool.round_left == 0;
}

void worker_pool_start(Task *const *tasks, size_t count)
{
    g_mutex_lock(&pool.lock);
    pool.round++;
    pool.round_left = count;
    pool.busy_tasks += count;
    for (size_t i = 0; i < count; i++) {
        tasks[i]->state = TASK_BUSY;
        tasks[i]->round = pool.round;
        tasks[i]->link = (GList){.data = tasks[i]};
        g_queue_push_tail_link(&pool.queue, &tasks[i]->link);
    }
    call_workers(count > 0);
    g_mutex_unlock(&pool.lock);
}

void worker_pool_wait(double patience_s)
{
    g_mutex_lock(&pool.lock);
    if (!wait_for_round(MIN(patience_s * HELP_AFTER_SHARE, HELP_AT_LATEST_S))) {
        call_workers(pool.queue.length);
        size_t left;
        do
            left = pool.round_left;
        while (!wait_for_round(patience_s) && pool.round_left < left);
    }
    g_mutex_unlock(&pool.lock);
}

TaskState worker_pool_collect(Task *task)
{
    g_mutex_lock(&pool.lock);
    TaskState state = task->state;
    if (state == TASK_DONE)
        task->state = TASK_IDLE;
    g_mutex_unlock(&pool.lock);
    return state;
}

bool worker_pool_is_busy(void)
{
    g_mutex_lock(&pool.lock);
    bool busy = pool.busy_tasks > 0;
    g_mutex_unlock(&pool.lock);
    return busy;
}

bool worker_pool_call(Task *task, double patience_s)
{
    worker_pool_start(&task, 1);
    worker_pool_wait(patience_s);
    return worker_pool_collect(task) == TASK_DONE;
}
