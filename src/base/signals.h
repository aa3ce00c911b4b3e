/* Signals as events: they are blocked, and taken while the program waits for its next sample. */
#pragma once

#include "base/error.h"

#include <poll.h>
#include <signal.h>

typedef struct {
    int number; /* 0 when the time came first */
    bool from_terminal;
    bool to_group; /* for the caller to find out */
} SignalEvent;

/* Makes a closed pipe or a file size limit a write error, not a death. Call it first. */
void signals_init(void);

/* Holds back SIGCHLD, SIGCONT and the signals that ask a job to stop or to act, for signals_wait.
 */
void signals_capture(void);

/* Waits until monotonic time `until_s`, which may be INFINITY, or for a captured signal. */
SignalEvent signals_wait(double until_s);

/* The program's one event loop: the same wait, which also ends when one of `fds` is ready. A
 * descriptor of -1 is passed over. */
enum { EVENT_MOST_FDS = 3 };
SignalEvent event_wait(double until_s, struct pollfd *fds, size_t count);

/* Whether the signal asks for an end, as against a child's exit or a job's own use of SIGUSR1. */
bool signals_ask_to_stop(int number);

bool signals_is_waiting(int number);

/* Whether a signal that asks to stop has been taken, or is waiting to be. */
bool signals_stop_was_asked(void);

/* Takes the signals that are waiting. If one asks to stop, it is an error with the code 128 + N. */
bool signals_check(GError **error);

/* A shell ends its loop or script only if the program really dies of Ctrl-C. This does so, if that
 * is what `status` stands for. */
void signals_die_if_interrupted(int status);

/* In a forked child: puts back the mask and the dispositions that the program started with. */
void signals_restore(void);
