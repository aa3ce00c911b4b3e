/* Tells a queue that a server cannot keep up with from the short waits of random arrivals. */
#pragma once

#include "optimize/server_counts.h"

/* A length is in quarters of as many requests as run together. A longer queue is never usual. */
enum { QUEUE_MOST_USUAL = 16 };

/* The time with requests, and the parts of that with a queue longer than 0, 1 and so on. */
typedef struct {
    double busy_s, over_s[QUEUE_MOST_USUAL];
} QueueTimes;

/* Zero-initialise it. */
typedef struct {
    double at_s, drained_s, waiting;
    double together;          /* how many requests run at a time, lately */
    QueueTimes past, present; /* of queues that soon passed, and since the last of those */
    bool is_long;
} ServerQueue;

void server_queue_add(ServerQueue *queue, const ServerCounts *counts);
