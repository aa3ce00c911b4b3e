/* Reads the Prometheus pages of vLLM, SGLang and llama.cpp's server. Each series is followed by
 * itself, so engines and models may come, go and restart one at a time. */
#pragma once

#include "base/error.h"
#include "base/slice.h"
#include "optimize/server_counts.h"

enum { SERVER_MOST_BUCKETS = 64, SERVER_MOST_SERIES = 100000 };

typedef enum { LATENCY_FIRST_TOKEN, LATENCY_TOKEN, LATENCY_REQUEST, LATENCY_KINDS } LatencyKind;

/* As in "ttft_p95". */
extern const char *const LATENCY_NAMES[LATENCY_KINDS];

typedef struct {
    LatencyKind kind; /* LATENCY_KINDS if the name is no quantile's */
    double share;
} LatencyQuantile;

LatencyQuantile latency_quantile_named(const char *name);

/* A histogram. It has no buckets if the server does not give it. */
typedef struct {
    unsigned length;
    struct {
        double most_s, count; /* in rising order; each count includes those before it */
    } buckets[SERVER_MOST_BUCKETS];
} Latencies;

/* Scales the counts of `sum` by `kept`, and adds those of `more`. */
void latencies_add(Latencies *sum, double kept, const Latencies *more);

double latencies_count(const Latencies *latencies);

typedef struct {
    double from_s, to_s;
    double over; /* how many values are in it, or in a later one */
} LatencyBucket;

/* The first bucket that may hold values over this time. */
LatencyBucket latencies_bucket_at(const Latencies *latencies, double seconds);

/* It takes the values in a bucket to be spread evenly. It is unknown without values, and infinite
 * if it lies in the last bucket, which has no end. */
double latencies_quantile_s(const Latencies *latencies, double share);

/* What a page adds to the one before. */
typedef struct {
    const char *server; /* "vLLM", "SGLang" or "llama.cpp" */
    ServerCounts counts;
    Latencies latencies[LATENCY_KINDS];
} ServerPage;

typedef struct ServerReader ServerReader;

ServerReader *server_reader_new(void);
void server_reader_free(ServerReader *reader);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ServerReader, server_reader_free)

/* The server has yet to start, so all that its first page counts is new. */
void server_reader_expect_start(ServerReader *reader);

/* It leaves the time of the page to the caller. */
bool server_reader_read(ServerReader *reader, Slice text, ServerPage *page, GError **error);
