/* What the live tuner knows of a server, and how its pages teach that. */
#pragma once

#include "optimize/live_server.h"
#include "optimize/server_idle.h"
#include "optimize/server_ledger.h"
#include "optimize/server_queue.h"
#include "optimize/server_tail.h"
#include "optimize/server_unseen.h"

/* Of a window at the baseline. That at a setting is so many times as long. */
static const double LEAST_WINDOW_S = 1.2, SPELL_WINDOWS = 2.5;

struct LiveServer {
    GQueue pages; /* of ServerCounts, until the sensors have caught up with them */
    ServerSlicer slicer;
    ServerQueue queue;
    ServerTail tail;
    ServerLedger ledger;
    ServerIdle idle;
    ServerUnseen unseen;
    ServerFit fits[POINT_KINDS];
    ServerPoint earlier; /* the mean time per token in this spell */
    ServerSlice latest;  /* and the means of its last moments */
    int last_change;
    ServerSlice baseline, spell; /* the means of the latest windows */
    ServerSlice load, whole;     /* and those of the last few seconds, and of the run */
    ServerPoint taught;          /* the load of the comparisons */
    LivePhase *direct;           /* what a setting does under equal load */
    LivePhase *served;           /* and with all that follows from that, under the present load */
    double misfit;               /* how many times the variance that they should the pairs have */
    bool is_in_spell, has_entry, must_check;
    double rested_s, window_s;  /* when the baseline's window began, and how long the last took */
    double waited_s, waiting_s; /* when the baseline last had to be kept, and since when */
    double changed_s;           /* when its work last changed */
    double broke_s;             /* when its counters last began again */
    double lately_tokens, lately_s;
    double reach, retreats, steered_s;
    double late_depth; /* the least at which latency has come too near its bound */
};

/* Also once the job has got more GPUs. */
void server_begin(Live *live);

/* Whether there was a slice. */
bool server_take_pages(Live *live);

/* How much busy time a window at the baseline needs. */
double server_window_s(const Live *live);
bool server_has_measured(const ServerSlice *window, double busy_s);

/* Compares the latest windows. */
void server_learn(Live *live);

/* Makes the `served` curve that of this load. */
void server_follow_load(Live *live, const ServerSlice *load);

/* The factor by which a slowdown grows under this load, since more requests then run together. */
double server_gain(const LiveServer *server, const ServerSlice *load);
