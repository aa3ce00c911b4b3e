/* All that an experiment works with: the GPUs, the meters, control of settings, and the store. */
#pragma once

#include "control/session.h"
#include "slurm/agents.h"
#include "store/store.h"

typedef struct {
    const char *gpus; /* the text of --gpus, or NULL */
    Meters *meters;
    Guardian *
        *guardian; /* one that was started while there was root, to take over; may point to NULL */
    char **figure_specs;
    HoldSpec hold;          /* with no knobs, no privilege is needed */
    const char *store_path; /* or NULL */
    bool all_nodes;         /* measure the whole allocation, if this is one of several nodes */
} LabSpec;

typedef struct {
    Gpus *gpus;
    Rig *rig;
    GPtrArray *sound; /* the rig's GPUs that were not lost from the start */
    Hold *hold;       /* NULL if nothing is to be set */
    Meters *meters;   /* if they are not the caller's */
    Agents *agents;   /* if the nodes measure themselves; the rig is then empty */
    Store *store;
    gint64 experiment;                   /* its id in the store, once it has one */
    bool outlasts_store, has_lost_store; /* see Intent */
    Notify notify;
} Lab;

/* Lets Slurm set the clock if `choice`, the text of --control, says so; or with NULL, for an
 * ordinary user in a job who needs nothing else. */
bool lab_choose_control(LabSpec *spec, const char *choice, GError **error);

Lab *lab_open(const LabSpec *spec, GError **error);

/* Restores the GPUs, and tells the user if that fails. */
void lab_free(Lab *lab);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Lab, lab_free)

bool lab_restore(Lab *lab, GError **error);

/* As hold_run_measure. */
Run *lab_measure(Lab *lab, const RunSpec *spec, const Settings *settings, const Usage *usage,
                 GError **error);

/* Fails if a GPU that the job uses was lost in this run or before it, and has not come back. */
bool lab_check_gpus(const Lab *lab, const Run *run, const Usage *usage, GError **error);

/* Makes `wanted` the nearest value that the job's GPU can take, if that GPU is known yet. */
bool lab_snap(const Lab *lab, Knob knob, double *wanted, GError **error);
