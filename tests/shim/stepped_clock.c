/* Preloaded, this sets a process's wall clock by CLOCK_STEP_S seconds more at each reading, so that
 * a step falls inside whatever it might time by that clock. The machine's clock is not touched. */
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved

static const int64_t NS_PER_S = 1000000000;
static int64_t step_ns;
static atomic_int readings;

__attribute__((constructor)) static void read_step(void)
{
    step_ns = (int64_t)(strtod(getenv("CLOCK_STEP_S") ?: "0", NULL) * (double)NS_PER_S);
}

int clock_gettime(clockid_t clock, struct timespec *now)
{
    int status = (int)syscall(SYS_clock_gettime, clock, now);
    if (status == 0 && (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE)) {
        int64_t ns = now->tv_sec * NS_PER_S + now->tv_nsec + ++readings * step_ns;
        *now = (struct timespec){ns / NS_PER_S, ns % NS_PER_S};
    }
    return status;
}

int gettimeofday(struct timeval *now, void *zone)
{
    (void)zone;
    struct timespec precise;
    clock_gettime(CLOCK_REALTIME, &precise);
    *now = (struct timeval){precise.tv_sec, precise.tv_nsec / 1000};
    return 0;
}

time_t time(time_t *copy)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (copy)
        *copy = now.tv_sec;
    return now.tv_sec;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
