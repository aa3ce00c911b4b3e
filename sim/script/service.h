/* A server that generates tokens for requests that arrive at random, in batches. It keeps no time
 * of its own: whoever runs or predicts it says when each step begins and ends. */
#pragma once

#include "script/cost.h"

enum { MOST_RATES = 32 };

typedef enum { PAGE_VLLM, PAGE_SGLANG, PAGE_LLAMA } PageStyle;

struct ServiceSpec {
    double rates[MOST_RATES]; /* requests a second, each for a period in turn */
    unsigned rate_count;
    double period_s, batch;
    double tokens, prompt_tokens, spread; /* the means of a request, and their scatter */
    double token_s, prompt_token_s;       /* what each adds to a step */
    bool has_whole_batches, counts_at_end;
    PageStyle style;
    char *page_path;
};

/* It leaves the options of `work` in `words`. */
ServiceSpec *service_spec_take(char ***words, GError **error);
void service_spec_free(ServiceSpec *spec);

enum { SERVICE_BUCKETS = 16 };
extern const double SERVICE_BUCKETS_S[SERVICE_BUCKETS];

typedef struct {
    double sum_s, counts[SERVICE_BUCKETS];
} ServiceTimes;

/* What its page tells. */
typedef struct {
    double tokens, finished_tokens, prompt_tokens, prompt_s, requests;
    unsigned running, waiting;
    ServiceTimes first_token, token, request;
} ServiceTotals;

typedef struct Service Service;

/* It opens at `now_s`, and adds its requests and tokens to `cost`. */
Service *service_new(const Script *script, const Worker *worker, const Stage *stage, double now_s,
                     Cost *cost);
void service_free(Service *service);

/* When there is next something to do, from `now_s` on; unknown once all requests are done. */
double service_next_s(const Service *service, double now_s);

/* When it takes no more requests. */
double service_closes_s(const Service *service);

/* Gives the step's time at the top clock. `load` is a copy of the plan's, and becomes the step's.
 */
double service_begin_step(Service *service, double now_s, Load *load);

/* Steps have only so many different loads, so that a prediction can keep each one's speed. */
enum { SERVICE_MIXES = 200 };
unsigned service_step_mix(const Service *service);

void service_end_step(Service *service, double now_s);

const ServiceSpec *service_spec(const Service *service);
const ServiceTotals *service_totals(const Service *service);
