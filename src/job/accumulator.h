/* What one GPU shows during one run of a job, gathered reading by reading. */
#pragma once

#include "job/attribution.h"
#include "job/trace.h"
#include "optimize/stats.h"
#include "process/job.h"
#include "sample/energy.h"

typedef struct {
    Energy energy;
    Evidence evidence;
    Spread mem_used_mib, util_pct;
    Spread clock_mhz;    /* while it was busy */
    double resident_mhz; /* the highest while the job had a process on it */
    double job_mem_mib;  /* the most that the job's own processes held */
    double working_w;    /* the mean power from when it first got busy to when it last was */
    bool hot, lost;
    Trace trace;
} GpuRun;

/* Where processes come from. It lasts over repeats, in which an ended one may still be listed. */
typedef struct {
    GHashTable *by_pid; /* of Evidence */
    const Job *job;     /* NULL until it starts */
    double job_born_s;  /* by process_clock_s */
    char *slurm_job;    /* the id of the one whose new processes are the job's, or NULL */
} Origins;

typedef struct {
    GpuRun run;
    EnergyTrack track, at_end;
    bool ended;
    double util_before;
    struct {
        double since_s;        /* the last reading, if that was idle */
        double s, j;           /* since it was last busy */
        double lead_s, lead_j; /* before it first was; unknown until then */
    } idle;
    Spread utilised_mhz; /* for a driver that says "idle" even under load */
} Watch;

/* A sensor may take seconds over one reading; samples further apart than this have a gap. */
#define WATCH_LONGEST_STEP_S 6.0

void watch_init(Watch *watch);

/* Takes any reading from just before the job, in it, or after its end at `ended_s`, which is
 * INFINITY until then. */
void watch_add(Watch *watch, const Reading *reading, Origins *origins, double ended_s);

/* Whether a reading shows the GPU at work, as far as it can. */
bool watch_is_busy(const Reading *reading);

/* Whether a process is a stranger's, while no job is running. */
bool watch_is_stranger(const GpuProcess *process, const Origins *origins);

GpuRun watch_finish(const Watch *watch, const JobOutcome *outcome, SensorLag lag);
