/* Learns how a server's time per token, or its power, depends on its load, so that two settings can
 * be compared as if the load had been the same. */
#pragma once

#include "optimize/live_account.h"
#include "optimize/server_slice.h"

/* A regression over the last few minutes. Zero-initialise it. */
typedef struct {
    ServerPoint mean;
    double products[LOAD_TERMS][LOAD_TERMS + 1]; /* about the means; the last is with the value */
    double slopes[LOAD_TERMS];
    ServerPoint last;
    double variance, count; /* of what the load leaves unexplained in a busy second */
} ServerFit;

void server_fit_add(ServerFit *fit, const ServerPoint *point);

/* Adds a point to a mean that forgets all but about the last `memory_s` of busy time. */
void server_mean_add(ServerPoint *mean, const ServerPoint *point, double memory_s);

/* By how much the first's logarithm is greater, under equal load. */
LiveFigure server_fit_differ(const ServerFit *fit, const ServerPoint *a, const ServerPoint *b);

/* By how much the logarithm is greater at this stretch than at the baseline, under equal load. */
LiveFigure server_fit_compare(const ServerFit *fit, const ServerPoint *at_setting,
                              const ServerPoint *baseline, double stretch);

/* The share by which the value grows under this load, when requests take a share longer and so that
 * many more of them run together. */
double server_fit_crowding(const ServerFit *fit, const ServerPoint *load);
