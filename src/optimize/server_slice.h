/* Joins a server's pages with what its GPUs did meanwhile, into slices that show the time of a
 * token and the power, each with the setting and the load under which it came about. */
#pragma once

#include "optimize/live_window.h"
#include "optimize/server_counts.h"

typedef enum {
    LOAD_STRETCH, /* by how much the setting can lengthen the time: depth / (1 - depth) */
    LOAD_RUNNING, /* how many other requests a token is made with, by the server's count */
    LOAD_TIMED,   /* the same, by the time that their tokens took */
    LOAD_PROMPTS, /* prompt tokens in a busy second, as a share of what is usual */
    LOAD_BEND, /* the logarithm of how many are made together, so that a fit need not be straight */
    LOAD_TERMS,
} LoadTerm;

/* A logarithm, and what it depends on. */
typedef struct {
    double busy_s; /* its weight; 0 if there is none */
    double value, terms[LOAD_TERMS];
} ServerPoint;

typedef enum { POINT_TOKEN_TIME, POINT_POWER, POINT_KINDS } PointKind;

typedef struct {
    ServerPoint points[POINT_KINDS];
    ServerPoint traffic[LIVE_MOST_GPUS]; /* which server_unseen.h fills in */
} ServerSlice;

typedef enum {
    SUM_BUSY_S,
    SUM_DEPTH_S,
    SUM_ENERGY_J,
    SUM_OCCUPIED_S, /* in which requests ran */
    SUM_RUNNING_S,
    SUM_RUNNING_SQUARED_S,
    SUM_TOKEN_S,
    SUM_PROMPT_TOKENS,
    SUM_KINDS,
} ServerSum;

typedef struct {
    double at_s, sum[SUM_KINDS];
} ServerMoment;

enum { SERVER_HISTORY = 1024 };

/* Zero-initialise it. */
typedef struct {
    ServerMoment history[SERVER_HISTORY]; /* the sums at each page */
    guint64 pages;
    ServerMoment opened;    /* the slice */
    ServerPoint token_time; /* of the slice, with terms that are still weighted by `tokens` */
    double tokens, token_s;
    double last_running, untimed_s;
    double quiet_pages, streamed_pages; /* on which no request ended; and those with tokens */
    double silent_s, longest_s;         /* busy time since the last token, and the usual most */
    ServerMoment recent;                /* sums that fade */
    double total[SERVER_COUNTERS];
    double values; /* in the histogram of the time per token */
} ServerSlicer;

/* `span` is since the last page. Whether that ends a slice. */
bool server_slicer_add(ServerSlicer *slicer, const ServerCounts *page, const LiveSpan *span,
                       ServerSlice *slice);

/* Whether the GPU has been at work for far longer than the page has ever gone without a token. */
bool server_slicer_is_silent(const ServerSlicer *slicer);

/* The share of a request's time that its prompt takes, beyond that of an ordinary token. */
double server_slicer_prompt_share(const ServerSlicer *slicer);

/* The share of a slowdown by which the busy time grows: 1 if requests are served one at a time,
 * and 0 if they only come to share their steps with more others. */
double server_slicer_busy_growth(const ServerSlicer *slicer);
