/* What an inference server did during one run. */
#pragma once

#include "job/server_watch.h"

typedef struct {
    const char *server;            /* NULL if no page came */
    double total[SERVER_COUNTERS]; /* or unknown */
    Latencies latencies[LATENCY_KINDS];
    char *problem; /* why some pages are missing, or NULL */

    double busy_s;    /* of the GPUs, since the first page */
    double unseen_s;  /* the part of that whose work the pages may leave out */
    double pending_s; /* and the part since the last page */
    double at_s;
    bool has_origin;
} ServerUse;

/* `has_origin` is what server_watch_begin gave. */
ServerUse *server_use_new(bool has_origin);
void server_use_free(ServerUse *use);

/* `is_busy` is of the job's GPUs, since the last call. */
void server_use_pass_time(ServerUse *use, bool is_busy);

void server_use_add(ServerUse *use, const ServerPage *page);

/* Adds the pages that have come. */
void server_use_take(ServerUse *use, ServerWatch *watch);

/* Waits for the page that server_watch_hurry asked for. A server may have ended with the job. */
void server_use_finish(ServerUse *use, ServerWatch *watch);

/* Whether the totals may leave out some of the work; and so little that it hardly matters. */
bool server_use_is_partial(const ServerUse *use);
bool server_use_is_nearly_whole(const ServerUse *use);
