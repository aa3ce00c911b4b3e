/* The two ways of tuning, and what they share. */
#pragma once

#include "commands/tune/tune.h"

bool tune_repeated(Tune *tune, Experiment *experiment, GError **error);
bool tune_live(Tune *tune, Experiment *experiment, GError **error);

/* Whether every GPU that has been taken has the knob, and it can be put back. */
bool tune_can_use(const Experiment *experiment, Knob knob);

/* Chooses the clock if it may and can, and else the cap, and notes that in `tune`. `load_mhz` is
 * the baseline clock under load. The goal's settings are in the array that it gives. */
GArray *tune_choose(Tune *tune, const Experiment *experiment, double load_mhz, SearchGoal *goal,
                    GError **error);

/* After the clock has turned out not to work: whether the cap is left to choose. */
bool tune_drop_clock(Tune *tune, const Experiment *experiment, const char *why);

Settings tune_settings(const Tune *tune, double setting);
