/* A controller's line to its guardian, the process that holds root, changes GPUs and restores them
 * when the controller goes, however it goes. */
#pragma once

#include "guardian/lease.h"

typedef struct Guardian Guardian;

/* Starts it directly with root, or root in reserve, and otherwise through sudo. Jobs that are
 * started afterwards carry a mark by which it can end them. */
Guardian *guardian_start(const char *sysroot, GError **error);

/* The second half of that, over a connected socket, which it takes over. */
Guardian *guardian_begin(int socket, const char *sysroot, GError **error);

/* Jobs that are started from now on carry no mark, and so run on whatever happens. */
void guardian_spare_jobs(void);

/* Restores whatever is still changed, without waiting or saying how that went. */
void guardian_free(Guardian *guardian);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Guardian, guardian_free)

bool guardian_is_alive(const Guardian *guardian);

/* These are as in lease.h. An error has the cause only, and may have a code from there. */
void guardian_open(Guardian *guardian, const Gpu *gpu);
bool guardian_take(Guardian *guardian, const Gpu *gpu, GError **error);
bool guardian_release(Guardian *guardian, const char *key, GError **error);
void guardian_cede_clock(Guardian *guardian, const char *key);

/* An unknown `number` restores the knob. */
bool guardian_set(Guardian *guardian, const char *key, Knob knob, double number,
                  const KnobValue *put_back, GError **error);

/* Finishes for dead controllers on the GPUs with these keys.
 * What happens, failures too, goes into the notes. */
void guardian_recover(Guardian *guardian, const GPtrArray *keys);

/* Hands over the notes so far: [{"gpu", "action": "restored|left|busy|failed", "detail"}]. */
json_t *guardian_take_notes(Guardian *guardian);

/* The GPUs in the journal that this caller's guardian would use. It needs no guardian. */
GPtrArray *guardian_journalled_gpus(void);

/* Those of them whose controller is dead, or whose entry cannot be read. */
GPtrArray *guardian_abandoned_gpus(void);

/* Whether the controller in a GPU's entry ran in this Slurm job. */
bool guardian_is_of_slurm_job(const char *key, const char *id);

/* A MeterOpener whose data is the Guardian. */
int guardian_open_meter(const char *path, void *data);

/* The program's file, or NULL. */
char *guardian_path(void);

/* What an administrator would add so that this user may start it, and nothing else. */
char *guardian_sudoers_line(void);
