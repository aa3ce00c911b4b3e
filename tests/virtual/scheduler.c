#include "base/clock.h"
#include "descriptors.h"
#include "virtual.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#else
#define __sanitizer_start_switch_fiber(...) ((void)0)
#define __sanitizer_finish_switch_fiber(...) ((void)0)
#endif

enum { STACK_BYTES = 1 << 19, MOST_THREADS = 256, SECOND_NS = 1000000000 };

/* Reading the clock takes time, so that no loop waits for ever on a clock that stands. */
static const gint64 READ_NS = 50, LEAST_LATE_NS = 20000, MOST_LATE_NS = 300000;

typedef struct {
    gint64 due_ns;    /* G_MAXINT64 for never */
    const void *cond; /* what it waits for, or NULL */
    const struct pollfd *fds;
    nfds_t fd_count;
    bool is_woken, has_begun, has_ended;
    void *(*body)(void *data);
    void *data;
    void *registers[5];
    ucontext_t start;
    const void *stack;
    size_t stack_size;
} Thread;

static Thread threads[MOST_THREADS];
static Thread *current = threads, *previous, *threads_end = threads + 1;
static gint64 now_ns, unix_offset_ns;
static GRand *random_numbers;

static gint64 real_ns(clockid_t clock)
{
    struct timespec time;
    syscall(SYS_clock_gettime, clock, &time);
    return time.tv_sec * SECOND_NS + time.tv_nsec;
}

void scheduler_init(double now_s, guint32 seed)
{
    now_ns = (gint64)(now_s * SECOND_NS);
    unix_offset_ns = real_ns(CLOCK_REALTIME) - now_ns;
    random_numbers = g_rand_new_with_seed(seed);
    current->has_begun = true;
}

static gint64 soon_after(gint64 at_ns)
{
    return at_ns + g_rand_int_range(random_numbers, (gint32)LEAST_LATE_NS, (gint32)MOST_LATE_NS);
}

static void arrive(void)
{
    __sanitizer_finish_switch_fiber(NULL, &previous->stack, &previous->stack_size);
}

__attribute__((noinline, no_sanitize("address"))) static void jump_to(Thread *next)
{
    if (next->has_begun)
        __builtin_longjmp(next->registers, 1);
    next->has_begun = true;
    setcontext(&next->start);
}

/* Lets the others run until this one is due. */
__attribute__((noinline, no_sanitize("address"))) static void yield(void)
{
    Thread *next = current;
    for (Thread *thread = threads; thread < threads_end; thread++)
        if (thread->due_ns < next->due_ns)
            next = thread;
    if (next->due_ns == G_MAXINT64)
        g_error("every thread waits for ever");
    now_ns = MAX(now_ns, next->due_ns);
    if (next == current)
        return;
    previous = current;
    current = next;
    if (__builtin_setjmp(previous->registers) == 0) {
        __sanitizer_start_switch_fiber(NULL, next->stack, next->stack_size);
        jump_to(next);
    }
    arrive();
}

/* Whether it was woken before its time. */
static bool wait_for(const void *cond, gint64 until_ns)
{
    int cause = errno;
    current->cond = cond;
    current->is_woken = false;
    current->due_ns = until_ns == G_MAXINT64 ? until_ns : soon_after(MAX(until_ns, now_ns));
    yield();
    current->cond = NULL;
    errno = cause;
    return current->is_woken;
}

static void wake(Thread *thread)
{
    thread->cond = NULL;
    thread->is_woken = true;
    thread->due_ns = MIN(thread->due_ns, soon_after(now_ns));
}

static void wake_all(const void *cond)
{
    for (Thread *thread = threads; thread < threads_end; thread++)
        if (thread->cond == cond)
            wake(thread);
}

static void run_thread(void)
{
    arrive();
    current->body(current->data);
    current->has_ended = true;
    wake_all(current);
    wait_for(NULL, G_MAXINT64);
}

/* Apart, since the compiler takes getcontext to return twice. */
__attribute__((noinline)) static void make_context(ucontext_t *context, void *stack)
{
    getcontext(context);
    context->uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
    makecontext(context, run_thread, 0);
}

static Thread *spawn(void *(*body)(void *data), void *data)
{
    Thread *thread = threads + 1;
    while (thread < threads_end && !thread->has_ended)
        thread++;
    g_assert(thread < threads + MOST_THREADS);
    threads_end = MAX(threads_end, thread + 1);
    void *stack = thread->start.uc_stack.ss_sp ?: g_malloc(STACK_BYTES);
    *thread = (Thread){soon_after(now_ns), .body = body, .data = data, .stack = stack,
                       .stack_size = STACK_BYTES};
    make_context(&thread->start, stack);
    return thread;
}

void scheduler_spawn(void *(*body)(void *data), void *data)
{
    spawn(body, data);
}

/* All who wait for a descriptor wait for this. */
static const char DESCRIPTORS;

void scheduler_raise(int number)
{
    kill(getpid(), number);
    descriptors_stir();
    wake_all(&DESCRIPTORS);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved

int clock_gettime(clockid_t clock, struct timespec *time)
{
    gint64 ns = now_ns += READ_NS;
    if (!random_numbers || (clock != CLOCK_MONOTONIC && clock != CLOCK_REALTIME))
        ns = real_ns(clock);
    else if (clock == CLOCK_REALTIME)
        ns += unix_offset_ns;
    *time = (struct timespec){ns / SECOND_NS, ns % SECOND_NS};
    return 0;
}

int gettimeofday(struct timeval *time, G_GNUC_UNUSED void *zone)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    *time = (struct timeval){now.tv_sec, now.tv_nsec / 1000};
    return 0;
}

static gint64 after(const struct timespec *span)
{
    return span ? now_ns + span->tv_sec * SECOND_NS + span->tv_nsec : G_MAXINT64;
}

int nanosleep(const struct timespec *span, G_GNUC_UNUSED struct timespec *left)
{
    wait_for(NULL, after(span));
    return 0;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)

WRAP(clock_now_s);
WRAP(close);
WRAP(eventfd_write);
WRAP(g_cond_broadcast);
WRAP(g_cond_signal);
WRAP(g_cond_wait);
WRAP(g_cond_wait_until);
WRAP(g_mutex_lock);
WRAP(g_mutex_unlock);
WRAP(poll);
WRAP(ppoll);
WRAP(pthread_create);
WRAP(pthread_detach);
WRAP(pthread_join);
WRAP(recvmsg);
WRAP(sendmsg);

/* The same time as through GLib and clock_gettime, at a fraction of the cost. */
double __wrap_clock_now_s(void)
{
    now_ns += READ_NS;
    gint64 now_us = now_ns / 1000;
    return (double)now_us / G_USEC_PER_SEC;
}

int __wrap_pthread_create(pthread_t *id, G_GNUC_UNUSED const pthread_attr_t *attributes,
                          void *(*body)(void *), void *data)
{
    *id = (pthread_t)spawn(body, data);
    return 0;
}

int __wrap_pthread_detach(G_GNUC_UNUSED pthread_t id)
{
    return 0;
}

int __wrap_pthread_join(pthread_t id, G_GNUC_UNUSED void **result)
{
    if (!((Thread *)id)->has_ended)
        wait_for((Thread *)id, G_MAXINT64);
    return 0;
}

/* Only one thread runs, so a lock needs no atomic operation, and whoever found it taken would wait
 * for ever. */
void __wrap_g_mutex_lock(GMutex *mutex)
{
    g_assert(!mutex->i[0]);
    mutex->i[0] = 1;
}

void __wrap_g_mutex_unlock(GMutex *mutex)
{
    g_assert(mutex->i[0]);
    mutex->i[0] = 0;
}

gboolean __wrap_g_cond_wait_until(GCond *cond, GMutex *mutex, gint64 until_us)
{
    __wrap_g_mutex_unlock(mutex);
    bool woken = wait_for(cond, until_us == G_MAXINT64 ? until_us : until_us * 1000);
    __wrap_g_mutex_lock(mutex);
    return woken;
}

void __wrap_g_cond_wait(GCond *cond, GMutex *mutex)
{
    __wrap_g_cond_wait_until(cond, mutex, G_MAXINT64);
}

void __wrap_g_cond_signal(GCond *cond)
{
    Thread *thread = threads;
    while (thread < threads_end && thread->cond != cond)
        thread++;
    if (thread < threads_end)
        wake(thread);
}

void __wrap_g_cond_broadcast(GCond *cond)
{
    wake_all(cond);
}

int __wrap_ppoll(struct pollfd *fds, nfds_t count, const struct timespec *span,
                 const sigset_t *mask)
{
    gint64 until_ns = after(span);
    int ready;
    while ((ready = descriptors_poll(fds, count, mask)) == 0 && now_ns < until_ns) {
        current->fds = fds;
        current->fd_count = count;
        if (!wait_for(&DESCRIPTORS, until_ns))
            break;
    }
    return ready;
}

int __wrap_poll(struct pollfd *fds, nfds_t count, int ms)
{
    struct timespec span = {ms / 1000, ms % 1000 * 1000000L};
    return __wrap_ppoll(fds, count, ms < 0 ? NULL : &span, NULL);
}

int __wrap_eventfd_write(int fd, eventfd_t value)
{
    for (Thread *thread = threads; thread < threads_end; thread++)
        for (nfds_t i = 0; thread->cond == &DESCRIPTORS && i < thread->fd_count; i++)
            if (thread->fds[i].fd == fd)
                wake(thread);
    descriptors_add_event(fd, value);
    return 0;
}

ssize_t __wrap_sendmsg(int fd, const struct msghdr *message, int flags)
{
    descriptors_stir();
    wake_all(&DESCRIPTORS);
    return __real_sendmsg(fd, message, flags);
}

ssize_t __wrap_recvmsg(int fd, struct msghdr *message, int flags)
{
    __wrap_poll(&(struct pollfd){fd, POLLIN, 0}, 1, -1);
    return __real_recvmsg(fd, message, flags);
}

int __wrap_close(int fd)
{
    if (random_numbers)
        wake_all(&DESCRIPTORS);
    descriptors_close(fd);
    return __real_close(fd);
}
