/* What a scripted job cost, or would cost. */
#pragma once

#include "script/script.h"

#include <jansson.h>

typedef struct {
    double time_s;
    double energy_j, busy_s; /* summed over all its GPUs, for all that time */
    uint64_t requests;
    double latency_sum_s;
    double tokens, token_sum_s; /* from when each request was taken up to its end */
    GArray *latencies_s;        /* each request's, or NULL if percentiles are not wanted */
} Cost;

void cost_add_request(Cost *cost, double latency_s);

/* Adds its keys to `object`, and frees the latencies. */
void cost_finish(Cost *cost, json_t *object);

/* The job's cost at the baseline and under each clock and cap, on all of its GPUs. */
json_t *cost_predict(const Script *script, bool has_caps);
