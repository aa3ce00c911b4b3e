/* A GPU's true power and activity: constant between changes, with exact integrals. */
#pragma once

#include <stdint.h>

/* The slowest sensor looks back 1.1 s, in which far fewer changes happen. */
enum { HISTORY_LENGTH = 1024 };

typedef struct {
    double at_s;
    double power_w, busy;    /* from then on; busy is a fraction of the time */
    double energy_j, busy_s; /* until then */
} Moment;

typedef struct {
    uint64_t count;
    Moment changes[HISTORY_LENGTH];
} History;

/* Times must not decrease. Being killed in here leaves the history as it was. */
void history_add(History *history, double at_s, double power_w, double busy);

/* Before the oldest change that is kept, the GPU counts as having been in that state. */
Moment history_at(const History *history, double at_s);
