/* One simulated GPU, in memory that processes share. Any of them may be killed at any moment:
 * the locks are robust, and each change is published by its last store.
 *
 * Between sim_gpu_lock and sim_gpu_unlock time stands still at `now_s`. Every function but those
 * two and sim_gpu_init needs the lock. */
#pragma once

#include "model/history.h"
#include "model/physics.h"

#include <pthread.h>

enum { MAX_JOBS = 32, KEPT_RECORDS = 4096, KEPT_REQUESTS = 64 };

typedef enum {
    SETTER_LOCK,
    SETTER_UNLOCK,
    SETTER_MEMORY_LOCK,
    SETTER_MEMORY_UNLOCK,
    SETTER_CAP,
    SETTER_PERSISTENCE,
    SETTER_COMPUTE_MODE,
    SETTER_APPLICATION_CLOCKS,
    SETTER_APPLICATION_RESET,
    SETTER_COUNT,
} Setter;

typedef struct {
    uint64_t id; /* the same on each GPU of a workload */
    uint32_t pid;
    bool killed;
    double start_s, end_s;
    double energy_j; /* of the whole GPU over that span */
    double rest_j;   /* of the rest of its module */
} Record;

typedef struct {
    double since_s, done_s, speed;
} Progress;

typedef struct {
    /* The workload holds it for life. The kernel marks it when the holder dies, so a death shows
     * without a system call, and is not hidden by a zombie, a reused pid or a pid namespace. */
    pthread_mutex_t alive;
    Record record;
    Moment start;
    Client client;
    bool working;
    unsigned current; /* which of `progress` holds; the other is written first */
    Progress progress[2];
    Load load;
} Job;

typedef struct {
    double since_s, rate[FLOW_COUNT];
    double total[FLOW_COUNT]; /* the integral of the rate until then */
} Flows;

/* The requests for a clock, which act in their order, each after its delay. */
typedef struct {
    uint64_t made, acted;
    struct {
        ClockRequest request;
        double due_s;
    } entries[KEPT_REQUESTS]; /* request N, counted from 1, is entry N % KEPT_REQUESTS */
} Requests;

typedef struct {
    pthread_mutex_t mutex;
    unsigned index;
    double origin_s, now_s;
    Operation operation;
    double counter_offset_j, counter_stuck_j;
    uint64_t attaches, queries, lists, setter_calls[SETTER_COUNT];
    double driver_s; /* what its calls have taken, or would have by their measured times */
    uint32_t trapped_pid;
    uint32_t job_mask;
    uint64_t record_count;
    Config config;
    Requests requests;
    unsigned current; /* which of `flows` holds; the other is written first */
    Flows flows[2];
    History history;
    Job jobs[MAX_JOBS];
    Record records[KEPT_RECORDS];
} SimGpu;

/* Seconds on the monotonic clock. */
double sim_now_s(void);
void sim_sleep(double seconds);

/* The memory must be zero. */
void sim_gpu_init(SimGpu *gpu, unsigned index);

void sim_gpu_lock(SimGpu *gpu);
void sim_gpu_unlock(SimGpu *gpu);

/* Makes a change to the settings or the jobs take effect; a new clock does so after its delay. */
void sim_gpu_update(SimGpu *gpu);

/* The same, with no delay for any clock that has been asked for. */
void sim_gpu_settle(SimGpu *gpu);

/* The request that governs the clock now. */
ClockRequest sim_gpu_acting(const SimGpu *gpu);

/* The flows up to now. */
Flows sim_gpu_flows(const SimGpu *gpu);

/* The job in a slot below MAX_JOBS, or NULL. */
Job *sim_gpu_job(SimGpu *gpu, unsigned slot);

/* Fake processes, then workloads. `clients` has room for MAX_CLIENTS. Gives their number. */
enum { MAX_CLIENTS = MAX_FAKE_PROCESSES + MAX_JOBS };
unsigned sim_gpu_clients(SimGpu *gpu, Client *clients);

/* Without the driver's reserve. */
double sim_gpu_used_mib(SimGpu *gpu);

/* Adds a job, not yet working, that lasts as long as the calling thread. NULL if there is no slot.
 */
Job *sim_gpu_join(SimGpu *gpu, uint64_t id, Client client, const Load *load);
void sim_gpu_set_working(SimGpu *gpu, Job *job, bool working);
void sim_gpu_leave(SimGpu *gpu, Job *job);

/* The job up to now. */
Progress sim_gpu_progress(const SimGpu *gpu, const Job *job);
Record sim_gpu_record(const SimGpu *gpu, const Job *job);
