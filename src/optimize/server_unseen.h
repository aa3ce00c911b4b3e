/* Notices a GPU whose work a server's page does not measure, as live_unseen.h does for progress.
 * Under equal load, a setting should lower a GPU's memory traffic no more than it slows tokens. */
#pragma once

#include "optimize/live.h"
#include "optimize/live_unseen.h"
#include "optimize/server_fit.h"

typedef struct {
    double busy_s, memory_s, depth_s;
} ServerTraffic;

typedef struct {
    ServerTraffic open, lately;  /* since the last slice, and of about half a minute */
    ServerFit fit;               /* of the time that a given traffic takes */
    ServerPoint spell, baseline; /* the latest windows in which it was at work */
    ServerPoint recent;
    unsigned odd_slices;
    unsigned comparisons; /* since its work last changed */
} ServerGpu;

/* Zero-initialise it. */
typedef struct {
    ServerGpu gpus[LIVE_MOST_GPUS];
    LiveUnseen evidence;
    double at_s;
} ServerUnseen;

/* `depth` is unknown while the sensors may still show another setting. */
void server_unseen_sample(ServerUnseen *unseen, const LiveSample *sample, double depth);

/* Ends a slice with this load. `points` gets one for each GPU. */
void server_unseen_slice(ServerUnseen *unseen, const ServerPoint *load, ServerPoint *points);

/* Takes the windows of a comparison at this stretch, which showed this of the time per token. True
 * if that settles it. */
bool server_unseen_compare(ServerUnseen *unseen, LiveAccount *account, const ServerPoint *spell,
                           const ServerPoint *baseline, double stretch, LiveFigure token_time);

/* Whether another comparison is wanted soon. */
bool server_unseen_is_suspected(const ServerUnseen *unseen);

/* Whether a GPU is busy with so little traffic, unlike another, that it cannot be making tokens. */
bool server_unseen_has_stranger(const ServerUnseen *unseen);
