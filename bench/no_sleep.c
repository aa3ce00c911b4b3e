/* Preloaded into `monitor`, this turns each sleep into a jump of the clock, so that the real
 * program takes a million ticks in a minute or so. */
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { SECOND_NS = 1000000000, KERNEL_SIGSET_BYTES = 8 };

static _Atomic int64_t skipped_ns;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved

int clock_gettime(clockid_t clock, struct timespec *now)
{
    int result = (int)syscall(SYS_clock_gettime, clock, now);
    int64_t ns = now->tv_nsec + skipped_ns;
    now->tv_sec += ns / SECOND_NS;
    now->tv_nsec = ns % SECOND_NS;
    return result;
}

int sigtimedwait(const sigset_t *set, siginfo_t *info, const struct timespec *timeout)
{
    skipped_ns += timeout->tv_sec * SECOND_NS + timeout->tv_nsec;
    return (int)syscall(SYS_rt_sigtimedwait, set, info, &(struct timespec){0}, KERNEL_SIGSET_BYTES);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
