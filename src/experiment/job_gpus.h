/* The GPUs of an experiment's job and the control of them, whether they are in this machine or on
 * many nodes. */
#pragma once

#include "experiment/experiment.h"

/* Whether it holds any setting. */
bool experiment_has_control(const Experiment *experiment);

/* How the GPUs stand now. It borrows from the experiment, until that measures or adopts again. */
ControlSummary *experiment_summary(const Experiment *experiment);

/* Whether settings could be applied before the job starts, or there are none. */
bool experiment_is_ready(const Experiment *experiment);

/* As session_adopt after a warm-up, at which the user may be asked what to put back. */
bool experiment_adopt(Experiment *experiment, const Usage *usage, GError **error);

/* Fails, with the line to paste, unless it is known what to put back on each GPU that works. */
bool experiment_demand_statements(const Experiment *experiment, GError **error);

/* Makes `wanted` the nearest value that the job's GPU can take, if that GPU is known yet. */
bool experiment_snap(const Experiment *experiment, Knob knob, double *wanted, GError **error);

/* The clock that every lock above it has been found to give; else unknown. */
double experiment_clock_limit(const Experiment *experiment);

/* Lowers a clock that is above that limit to it, since that is what it gives in any case. */
void experiment_limit_clock(Experiment *experiment, Settings *settings);

/* As session_measure. */
Run *experiment_measure(Experiment *experiment, const RunSpec *spec, const Settings *settings,
                        const Usage *usage, GError **error);

/* Fails if a GPU that the job uses was lost in this run or before it, and has not come back; or if
 * a node was. */
bool experiment_check_gpus(const Experiment *experiment, const Run *run, const Usage *usage,
                           GError **error);

/* Unless sharing is allowed, fails if a run under control is marked as shared. That covers work on
 * a die or partition whose processes are hidden from us. */
bool experiment_check_unshared(const Experiment *experiment, const Run *run, const Usage *usage,
                               GError **error);

bool experiment_restore(Experiment *experiment, GError **error);
