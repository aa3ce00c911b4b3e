#include "base/signals.h"

#include "base/clock.h"

#include <sys/signalfd.h>
#include <unistd.h>

static struct {
    int number;
    sighandler_t ours, inherited;
} changed[] = {{SIGPIPE, SIG_IGN, NULL}, {SIGXFSZ, SIG_IGN, NULL}, {SIGCHLD, SIG_DFL, NULL}};

static sigset_t inherited_mask, captured;
static int captured_fd = -1;
static SignalEvent last_stop;

void signals_init(void)
{
    pthread_sigmask(SIG_BLOCK, NULL, &inherited_mask);
    for (size_t i = 0; i < G_N_ELEMENTS(changed); i++)
        changed[i].inherited = signal(changed[i].number, changed[i].ours);
}

void signals_capture(void)
{
    static const int ALWAYS[] = {SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2, SIGCHLD, SIGCONT};
    sigemptyset(&captured);
    for (size_t i = 0; i < G_N_ELEMENTS(ALWAYS); i++)
        sigaddset(&captured, ALWAYS[i]);
    /* A blocked signal is delivered even when it is ignored, which would undo nohup. */
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaddset(&captured, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &captured, NULL);
    captured_fd = signalfd(captured_fd, &captured, SFD_CLOEXEC | SFD_NONBLOCK);
}

static SignalEvent take_signal(void)
{
    struct signalfd_siginfo info;
    if (read(captured_fd, &info, sizeof info) != sizeof info)
        return (SignalEvent){0};
    int number = (int)info.ssi_signo;
    /* A terminal that hangs up tells only its session's leader. */
    bool only_us = number == SIGHUP && getsid(0) == getpid();
    SignalEvent event = {number, info.ssi_code == SI_KERNEL && !only_us, false};
    if (signals_ask_to_stop(number))
        last_stop = event;
    return event;
}

SignalEvent event_wait(double until_s, struct pollfd *fds, size_t count)
{
    struct pollfd all[1 + EVENT_MOST_FDS] = {{captured_fd, POLLIN, 0}};
    g_assert(count <= EVENT_MOST_FDS);
    for (size_t i = 0; i < count; i++)
        all[1 + i] = (struct pollfd){fds[i].fd, fds[i].events, 0};
    int ready;
    do {
        double left_s = CLAMP(until_s - clock_now_s(), 0, 86400);
        struct timespec left = {(time_t)left_s, (long)(fmod(left_s, 1) * 1e9)};
        ready = ppoll(all, 1 + count, &left, NULL);
    } while (ready <= 0 && clock_now_s() < until_s);
    for (size_t i = 0; i < count; i++)
        fds[i].revents = all[1 + i].revents;
    return all[0].revents ? take_signal() : (SignalEvent){0};
}

SignalEvent signals_wait(double until_s)
{
    return event_wait(until_s, NULL, 0);
}

bool signals_ask_to_stop(int number)
{
    return number == SIGINT || number == SIGTERM || number == SIGQUIT || number == SIGHUP;
}

bool signals_is_waiting(int number)
{
    sigset_t waiting;
    return sigpending(&waiting) == 0 && sigismember(&waiting, number);
}

bool signals_stop_was_asked(void)
{
    for (int number = 1; number < SIGSYS; number++)
        if (signals_ask_to_stop(number) && signals_is_waiting(number))
            return true;
    return last_stop.number != 0;
}

bool signals_check(GError **error)
{
    while (signals_wait(0).number) {
    }
    if (last_stop.number)
        error_set(error, 128 + last_stop.number, "interrupted");
    return !last_stop.number;
}

void signals_die_if_interrupted(int status)
{
    if (status != 128 + SIGINT || !last_stop.from_terminal)
        return;
    signals_restore();
    raise(SIGINT);
}

void signals_restore(void)
{
    for (size_t i = 0; i < G_N_ELEMENTS(changed); i++)
        signal(changed[i].number, changed[i].inherited);
    sigprocmask(SIG_SETMASK, &inherited_mask, NULL);
}
