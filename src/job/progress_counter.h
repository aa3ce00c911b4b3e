/* Sorts sightings into counters. One counter is one worker's count of one thing, through epochs.
 * Workers that print alike without labels are told apart by where their counts stand. */
#pragma once

#include "job/progress_sighting.h"

enum { COUNTER_NO_SERIES = -1 };

typedef struct {
    Sighting first, last;
    double done;               /* its count, with those of earlier epochs */
    double gain;               /* of its last move */
    double stride, gap_s;      /* of a usual move; unknown before the first */
    double moved_s, before_s;  /* when it last moved or was born, and the time before that */
    double began_s;            /* when this pass from 0 to the total did */
    guint64 born_at, moved_at; /* as places in the order of all sightings */
    guint64 moves, waits;      /* a wait is a move that did not arrive with the one before */
    unsigned even_moves;       /* the last so many were like the one before */
    double owed;               /* the unseen end of the last pass, which the next move adds */
    bool has_restarted;
    bool may_leap; /* output has been lost since it moved */

    /* These belong to progress_series. */
    int series;
    double ahead;       /* of its series, which waits for the slowest of its counters */
    double twin_total;  /* from another display of the same steps, or unknown */
    double epochs_left; /* at its last move */
    bool is_outer, spans_epochs;
    ProgressEnd end; /* the most that any of its lines has shown */
} Counter;

typedef struct {
    GPtrArray *all; /* of Counter, oldest first */
    guint64 sightings;
} Counters;

void counters_init(Counters *counters);
void counters_clear(Counters *counters);

/* Some sightings have been missed. */
void counters_skip(Counters *counters);

/* Gives the counter that this moves forward, or NULL. */
Counter *counters_add(Counters *counters, const Sighting *sighting);

/* Whether they could be of one counter, their totals and wording aside. */
bool sightings_are_alike(const Sighting *one, const Sighting *other);

/* Whether it is at its total, or so near that the rest may never be shown. */
bool counter_is_at_end(const Counter *counter);

/* `counter` turns out to be `earlier` after a new start, and takes its place. That one is freed. */
void counters_join(Counters *counters, Counter *counter, Counter *earlier);
