/* All that the policy is shown at one moment. Plain values: the texts last for one call. */
#pragma once

#include "base/units.h"

enum { GOVERN_MAX_X = 16, GOVERN_MAX_CARDS = 32 };

typedef struct {
    const char *model;
    double total_mib, used_mib; /* an APU's include the system memory that it may use */
    double gtt_mib;             /* system memory that a card has spilled into; may be unknown */
    double energy_j;            /* from any origin; may be unknown */
} ObservedCard;

typedef struct {
    const char *name; /* the same in every observation */
    unsigned x;       /* what a new task gets now */
    guint32 allowed;  /* bit X for each X that may be chosen; 0 if the app is not ours to change */
    guint32 cards;    /* a bit for each card that its tasks may get */
} ObservedApp;

typedef enum { PHASE_READY, PHASE_RUNNING, PHASE_WAITING, PHASE_DONE, PHASE_FAILED } TaskPhase;

/* A GPU task. One that is suspended on request, and has no process, is left out. */
typedef struct {
    const char *name;
    const char *class_name; /* tasks of one class are alike in size */
    unsigned app;           /* its place among the apps */
    TaskPhase state;        /* one that is done may vanish without being seen so */
    int card;               /* -1 unless its process is seen on one */
    double mem_mib;         /* unknown where the driver does not tell */
    double guess_mib;       /* its peak according to a table, or unknown */
    double fraction_done, elapsed_s, since_checkpoint_s;
    double work; /* the project's estimate, on one scale within an app; may be unknown */
} ObservedTask;

typedef struct {
    double now_s;       /* monotonic */
    bool is_stale;      /* some card could not be read, so its figures are old or unknown */
    bool is_paused;     /* the client is keeping work off the GPUs */
    bool shares_linger; /* a running task keeps the share that it started with */
    const ObservedCard *cards;
    const ObservedApp *apps;
    const ObservedTask *tasks; /* those that are ready come in the order in which they will start */
    size_t card_count, app_count, task_count;
    int gpu_index[GOVERN_MAX_CARDS]; /* each card's number as users know it, for reasons */
} Observation;
