/* How fast workloads run on a GPU and what it draws, as pure functions of its settings. */
#pragma once

#include "model/config.h"

enum { MAX_CURVE_POINTS = 256 };
enum { REASON_IDLE = 0x1, REASON_APPLICATION_CLOCKS = 0x2, REASON_POWER_CAP = 0x4 };

/* What a load does besides drawing power: in percent, and from FLOW_PCIE_TX on in MiB/s. */
typedef enum {
    FLOW_ENGINE,
    FLOW_SM,
    FLOW_TENSOR,
    FLOW_FP64,
    FLOW_FP32,
    FLOW_FP16,
    FLOW_INTEGER,
    FLOW_DRAM,
    FLOW_MEMORY,
    FLOW_ENCODER,
    FLOW_DECODER,
    FLOW_PCIE_TX,
    FLOW_PCIE_RX,
    FLOW_NVLINK_TX,
    FLOW_NVLINK_RX,
    FLOW_COUNT
} Flow;

/* A recording may have the flows up to FLOW_MEMORY. */
#define CURVE_FLOWS FLOW_ENCODER

typedef struct {
    double setting, time_s, power_w;
    float flow[CURVE_FLOWS];
} CurvePoint;

/* A recording, by rising setting. Beyond its ends it is flat. */
typedef struct {
    enum { CURVE_NONE, CURVE_CLOCK, CURVE_CAP } knob;
    bool has_flows; /* then FLOW_ENGINE is its utilisation, and its power includes the pauses */
    uint32_t count;
    CurvePoint points[MAX_CURVE_POINTS];
} Curve;

typedef struct {
    double flow[FLOW_COUNT]; /* while it has the GPU, at the top clock */
    double demand;           /* the fraction of the GPU's time that it would use alone */
    double fixed;            /* the fraction of its time at the top clock that no clock shortens */
    double power_w;          /* at the top clock; NAN for what is usual on the GPU */
    double power_scale;      /* this run's noise */
    Curve curve;             /* if there is one, it stands for `fixed` and `power_w` */
} Load;

typedef struct {
    uint32_t clock_mhz;
    uint64_t reasons;
    double power_w, busy;
    double pace; /* what sharing, and a cap below the lowest clock, leave of each load's speed */
} Operation;

/* What has been asked of the clock. */
typedef struct {
    ClockLock lock;
    uint32_t application_mhz; /* 0 at its default; a lock overrides it */
} ClockRequest;

typedef struct {
    const Config *config;
    ClockRequest request; /* the one that acts, which may be older than the configuration's */
    bool has_context;     /* a compute process has the GPU open, working or not */
    const Load *const *loads;
    unsigned load_count;
} Situation;

/* The share of a load's power above idle that is left at this fraction of the top clock. */
double physics_power_share(double clock);

/* The loads take turns, at the highest clock that the request and the cap allow. */
Operation physics_operate(const Situation *situation);

/* Seconds of top-clock work that the load does in a second. */
double physics_speed(const Config *config, const Load *load, const Operation *operation);

/* The load's part of a flow. */
double physics_flow(const Config *config, const Load *load, const Operation *operation, Flow flow);

/* A number from 0 to 1 that depends on its arguments alone. */
double physics_uniform(uint64_t seed, uint64_t stream, uint64_t draw);

/* A standard normal deviate that depends on its arguments alone. */
double physics_noise(uint64_t seed, uint64_t stream, uint64_t draw);
