/* A schedule that does not drift: tick N is due at start + N x interval, however long each took. */
#pragma once

#include <glib.h>

typedef struct {
    double start_s, interval_s;
    guint64 number; /* of the tick that is due next */
} Ticker;

double ticker_due_s(const Ticker *ticker);

/* Drops the ticks that are half an interval overdue at `now_s`, so that none come in a burst. */
void ticker_catch_up(Ticker *ticker, double now_s);

/* Moves to the next tick, and catches up. */
void ticker_advance(Ticker *ticker, double now_s);
