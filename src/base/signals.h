/* Signals as events: they are blocked, and taken while the program waits for its next sample. */
#pragma once

#include <signal.h>
#include <stdbool.h>

typedef struct {
    int number;         /* 0 when the time came first */
    bool from_terminal; /* then the whole foreground process group has had it too */
} SignalEvent;

/* Makes a closed pipe or a file size limit a write error, not a death. Call it first. */
void signals_init(void);

/* Holds back SIGCHLD and the signals that ask a job to stop or to act, for signals_wait. */
void signals_capture(void);

/* Waits until monotonic time `until_s`, which may be INFINITY, or for a captured signal. */
SignalEvent signals_wait(double until_s);

/* Whether the signal asks for an end, as against a child's exit or a job's own use of SIGUSR1. */
bool signals_ask_to_stop(int number);

/* In a forked child: puts back the mask and the dispositions that the program started with. */
void signals_restore(void);
