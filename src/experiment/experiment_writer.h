/* Puts an experiment and its runs into its store. Without a store it does nothing. */
#pragma once

#include "experiment/experiment.h"

typedef struct {
    const char *kind;
    char **command;
    const char *plan;      /* the options that shape the runs; the command is added to it */
    GPtrArray *expansions; /* of the command, as char **, if it has placeholders; else NULL */
    double planned_runs;
    bool may_resume;
    bool outlasts_store; /* if a run cannot be stored, the experiment goes on without it */
} Intent;

/* Of all that its command lines run, as the files are now. */
char *experiment_hash_programs(const Intent *intent);

/* `resumed` may be NULL. */
bool experiment_begin(Experiment *experiment, const Intent *intent, bool *resumed, GError **error);

/* Where a run belongs. */
typedef struct {
    Settings settings;
    char **params;
    const char *role;
    unsigned block;
} Place;

Point place_point(const Place *place);

Outcome run_outcome(const Run *run);
bool experiment_add_run(Experiment *experiment, const Place *place, const Run *run,
                        const Usage *usage, GError **error);

/* For a measurement that could not be made at all. */
bool experiment_add_failure(Experiment *experiment, const Place *place, const GError *failure,
                            GError **error);

bool experiment_finish_tune(Experiment *experiment, const TuneRecord *tune, GError **error);

/* With a conclusion that names the modes in `held`, for which a Point has no place. */
bool experiment_finish_held(Experiment *experiment, const Settings *held, GError **error);
