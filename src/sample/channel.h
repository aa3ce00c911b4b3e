/* What is to be read next of one GPU, or of the host's meters, and what has come of it. It has no
 * thread, lock or clock of its own. A step is planned, read and committed; only the reading may
 * block, and it touches nothing that the other functions do. */
#pragma once

#include "device/gpus.h"
#include "device/meter.h"
#include "sample/energy.h"

#define ENERGY_METRICS (METRIC_BIT(METRIC_POWER) | METRIC_BIT(METRIC_ENERGY))

enum { PLAN_RATES = 3 };

/* What is read of a GPU. With METRIC_PROCESSES, the list is renewed whenever it may have changed,
 * and every few seconds besides. */
typedef struct {
    struct {
        MetricSet metrics;
        double every_s; /* 0 for every tick */
    } rates[PLAN_RATES];
    bool coarse;          /* its energy is not worth samples between the ticks */
    bool samples_between; /* energy once more between two ticks, at ever different points */
} GpuPlan;

/* The processes on a GPU, and when to ask for them again. A list holds the driver's global lock for
 * milliseconds, so it is asked for only on a cheap sign of change. */
typedef struct {
    GArray *processes; /* of GpuProcess */
    GArray *local;     /* of pid_t: those of them that this machine knows by that id */
    double count;      /* unknown if they cannot be listed */
    double sign;       /* the memory in use, or failing that whether it was busy, at the time */
    GpuState state;
    double listed_s;
    double gap_s, credit, credit_s; /* lists may come in a burst, but not closer for long */
    bool is_new;
} ProcessList;

typedef struct {
    Gpu *gpu; /* NULL for the meters */
    Meters *meters;
    GpuPlan plan;
    double interval_s, rate_due_s[PLAN_RATES];
    double close_until_s; /* energy is sampled closely until then */

    /* The next reading. */
    double asked_s; /* INFINITY if none is wanted */
    MetricSet asked;
    bool must_list;

    /* The one under way. A slow GPU is read in parts, with energy samples between them. */
    bool is_reading, is_slow, is_hung, needs_list;
    MetricSet wanted, unread;
    Reading whole;

    /* The step under way. */
    MetricSet step;
    bool step_is_extra, step_sampled, step_answered;
    double step_began_s, step_ended_s;
    bool process_left;
    Reading part;
    GpuInfo part_info;

    /* What has come of them. */
    bool has_reading;
    Reading latest;
    GpuInfo info;
    ProcessList list;
    guint track_count; /* one for each meter; or a GPU's, and then its module's if it has one */
    EnergyTrack *tracks;
    unsigned *resets;
    double sampled_s, planned_s, call_s; /* of the last energy sample */
    double energy_wanted_s;              /* an energy sample is wanted from then on */
} Channel;

/* Give it a GPU or the meters. Lists are `list_gap_s` apart in the long run. */
void channel_init(Channel *channel, Gpu *gpu, Meters *meters, double list_gap_s);
void channel_clear(Channel *channel);

/* Asks for what the plan has for this tick. */
void channel_tick(Channel *channel, double now_s, double interval_s);

/* Asks for a reading besides the plan. With `must_list`, processes that are asked for are listed
 * whatever the signs. */
void channel_ask(Channel *channel, double now_s, MetricSet metrics, bool must_list);

/* Allows a new burst of lists, for a job that is about to start. */
void channel_expect_processes(Channel *channel);

/* The track that has the GPU's counter, if there is one. */
const EnergyTrack *channel_counter_track(const Channel *channel);

/* Whether a reading has been asked for, and is not complete. */
bool channel_is_at_work(const Channel *channel);

double channel_due_s(const Channel *channel);

void channel_plan_step(Channel *channel, double now_s);
void channel_read_step(Channel *channel);

/* True if it took an energy sample. */
bool channel_commit_step(Channel *channel);

/* Makes the latest reading that of a lost GPU, and voids the one under way. */
void channel_set_hung(Channel *channel, double now_s);
