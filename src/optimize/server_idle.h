/* Learns what a setting saves while a server's GPUs idle between requests. */
#pragma once

#include "optimize/live_account.h"

/* A regression of the idle power on the depth. Zero-initialise it. */
typedef struct {
    unsigned in_a_row;                 /* idle spans */
    double last_s, last_depth, last_w; /* the latest of them, until the next is idle too */
    double count, seconds, mean_depth, mean_w, depth_depth, depth_w, w_w;
    double idle_s, exposure_s; /* all the idle time, and that weighted by depth */
} ServerIdle;

/* The span's energy is without `idle_w` over its idle time. That is changed to be without the idle
 * power of its own setting. */
void server_idle_add(ServerIdle *idle, LiveSpan *span, double idle_w);

/* Unknown if the GPUs have hardly idled. */
double server_idle_baseline_w(const ServerIdle *idle);

/* For each unit of depth. Idle moments too short to measure show in the power while busy. */
LiveFigure server_idle_saved_w(const ServerIdle *idle);
