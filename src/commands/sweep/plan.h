/* What a sweep is to measure, and in which order. */
#pragma once

#include "control/settings.h"

enum { PLAN_MOST_RUNS = 100000 };

/* The values of one knob, as typed. */
typedef struct {
    GArray *values; /* of double; unknown stands for the baseline */
    bool all;       /* and every value that the GPU has */
} Axis;

/* A list of numbers, ranges FROM:TO:STEP, "default" and "all". NULL is "default". */
bool axis_parse(Axis *axis, Knob knob, const char *option, const char *text, GError **error);
void axis_clear(Axis *axis);

/* Whether it changes the knob at all. */
bool axis_is_set(const Axis *axis);

/* Expands "all" from the GPU's own steps. */
void axis_expand(Axis *axis, Knob knob, const KnobState *state);

/* Keeps the first of values that are equal. */
void axis_drop_repeats(Axis *axis);

/* Every combination of NAME=a,b specs, as arrays of NAME=VALUE; with no specs, one empty array. */
GPtrArray *plan_parse_params(char **specs, char **command, GError **error);

/* The command with each {NAME} replaced. Other braces, and those in a value, stay as they are. */
char **plan_expand(char **command, char **params);

/* The numbers below `count` shuffled by `seed`. */
unsigned *plan_shuffle(unsigned count, guint32 seed);
