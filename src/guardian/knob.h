/* The settings of a GPU that can be changed. */
#pragma once

#include "base/units.h"

typedef enum {
    KNOB_PERSISTENCE,
    KNOB_COMPUTE_MODE,
    KNOB_POWER_CAP,
    KNOB_MEM_CLOCK,
    KNOB_CLOCK,
    KNOB_COUNT
} Knob;

typedef unsigned KnobSet;
#define KNOB_BIT(knob) (1U << (knob))

extern const struct KnobInfo {
    const char *key; /* in the journal, and to the guardian */
    const char *title, *unit;
    const char *restore_option; /* for a knob that may be impossible to read back */
} KNOBS[KNOB_COUNT];

/* A clock is a range, which is unknown for no lock; other knobs have `low` equal to `high`. */
typedef struct {
    double low, high;
    char mode[32]; /* AMD's performance level, which goes with its clocks; else "" */
} KnobValue;

#define KNOB_UNLOCKED ((KnobValue){NAN, NAN, ""})

enum { KNOB_MOST_STEPS = 512 };

/* One knob of one GPU, at one moment. */
typedef struct {
    KnobValue now;
    bool readable;     /* setting `now` would put back all that there is */
    bool ceiling_only; /* the clock is held at or under the value, not at it */
    double least, most;
    double top;     /* of a clock: the highest that the driver lists for it without a lock */
    double offset;  /* of a clock: how far its owner has shifted its voltage curve */
    double delay_s; /* the longest that a change may take to act */
    unsigned count; /* of steps; 0 if any whole value in the range will do */
    double steps[KNOB_MOST_STEPS]; /* ascending */
} KnobState;

/* The value that it can take which is nearest to `wanted`; unknown if that is out of range. */
double knob_snap(const KnobState *state, double wanted);

/* What to set in order to hold the knob at `number`. */
KnobValue knob_aim(const KnobState *state, const KnobValue *found, double number);

/* Whether each part of `now` that can be read is as in one of the `count` values. A change that
 * was cut short leaves parts of two. */
bool knob_is_among(const KnobValue *now, const KnobValue *values, size_t count);

/* "250 W", "210-1200 MHz", "no lock", "on". */
Label knob_label(Knob knob, const KnobValue *value);

/* "none" or "MIN[,MAX]". */
bool knob_parse_lock(Knob knob, const char *text, KnobValue *value, GError **error);

/* KNOB_COUNT if there is none. */
Knob knob_named(const char *key);
