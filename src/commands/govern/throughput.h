/* How an app's work per hour, or per kWh, depends on X, from whole tasks. Tasks are compared only
 * with others of their kind, and by how many really shared the card, so that neither the mix of
 * classes nor a queue that runs dry passes for an effect of X. */
#pragma once

#include "commands/govern/observation.h"
#include "render/json.h"

typedef enum { COST_TIME, COST_ENERGY, COST_COUNT } CostKind;

typedef struct {
    guint32 kind;              /* stands for its class and its card's model */
    double cost[COST_COUNT];   /* its part of the card's, per unit of work; energy may be unknown */
    double part[GOVERN_MAX_X]; /* of its time, spent among 1, 2, ... tasks */
} ThroughputSample;

/* The logarithm of a ratio of work per cost, with its standard error. */
typedef struct {
    double mean, error;
} Gain;

typedef struct Throughput Throughput;

Throughput *throughput_new(const json_t *learnt);
void throughput_free(Throughput *throughput);
json_t *throughput_learnt(const Throughput *throughput);

/* The oldest are forgotten, so that an X that lost is tried again in the end. */
void throughput_add(Throughput *throughput, const ThroughputSample *sample);

/* How many tasks' worth of running at `x` has been measured. */
double throughput_tasks(Throughput *throughput, CostKind cost, unsigned x);

/* Where nothing has been measured, it is what the measured steps suggest, with a wide error. */
Gain throughput_gain(Throughput *throughput, CostKind cost, unsigned from_x, unsigned to_x);
