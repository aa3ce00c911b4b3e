/* A GPU's true power and activity: constant between changes, with exact integrals. */
#pragma once

#include <stdint.h>

/* The slowest sensor looks back 1.1 s, in which far fewer changes happen. */
enum { HISTORY_LENGTH = 1024 };

typedef struct {
    double at_s;
    /* From then on. `rest_w` is the rest of the module; the last two are fractions of the time. */
    double power_w, rest_w, busy, memory_busy;
    /* Their integrals until then. */
    double energy_j, rest_j, busy_s, memory_busy_s;
} Moment;

typedef struct {
    uint64_t count;
    Moment changes[HISTORY_LENGTH];
} History;

/* Fills in the integrals. Times must not decrease. Being killed in here leaves the history as it
 * was. */
void history_add(History *history, Moment change);

/* Before the oldest change that is kept, the GPU counts as having been in that state. */
Moment history_at(const History *history, double at_s);
