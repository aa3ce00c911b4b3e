#include "script/service.h"

#include "base/units.h"

const double SERVICE_BUCKETS_S[SERVICE_BUCKETS] = {
    0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 10, 20, 60, INFINITY};

/* The work for each sequence and prompt is arithmetic: it follows the clock, and draws more. */
static const double ARITHMETIC_FIXED = 0.15, ARITHMETIC_POWER = 1.25;

/* Beyond those of the script's workers. */
enum { STREAM_ARRIVAL = 1000, STREAM_TOKENS, STREAM_PROMPT };

typedef enum {
    PERIOD,
    BATCH,
    TOKENS,
    PROMPT,
    SPREAD,
    TOKEN_TIME,
    PROMPT_TIME,
    NUMBER_COUNT
} Number;

static const NumberOption NUMBERS[NUMBER_COUNT] = {
    [PERIOD] = {"period", "S", 60, 0.001, 1e8, NULL},
    [BATCH] = {"batch", "N", 64, 1, 1e4, NULL},
    [TOKENS] = {"tokens", "N", 100, 1, 1e6, NULL},
    [PROMPT] = {"prompt", "N", 200, 1, 1e6, NULL},
    [SPREAD] = {"spread", "PCT", 50, 0, 200, NULL},
    [TOKEN_TIME] = {"token-time", "S", 0, 0, 100, NULL},
    [PROMPT_TIME] = {"prompt-time", "S", 0, 0, 100, NULL},
};

void service_spec_free(ServiceSpec *spec)
{
    g_free(spec->page_path);
    g_free(spec);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ServiceSpec, service_spec_free)

static bool parse_rates(const char *text, ServiceSpec *spec, GError **error)
{
    g_auto(GStrv) rates = g_strsplit(text, ",", MOST_RATES);
    for (char **rate = rates; *rate; rate++)
        if (!units_parse_amount("--rates", *rate, &spec->rates[spec->rate_count++], error))
            return false;
    return spec->rate_count > 0 || error_usage(error, "--rates needs a number");
}

static bool parse_style(const char *text, ServiceSpec *spec, GError **error)
{
    static const char *const STYLES[] = {"vllm", "sglang", "llama.cpp"};
    for (spec->style = 0; spec->style < G_N_ELEMENTS(STYLES); spec->style++)
        if (g_str_equal(text, STYLES[spec->style]))
            return true;
    return error_usage(error, "--style: '%s' is not vllm, sglang or llama.cpp", text);
}

ServiceSpec *service_spec_take(char ***words, GError **error)
{
    g_autoptr(ServiceSpec) spec = g_new0(ServiceSpec, 1);
    g_autofree char *rates = NULL, *style = NULL;
    char *texts[NUMBER_COUNT] = {0};
    gboolean whole = FALSE, at_end = FALSE;
    const GOptionEntry entries[] = {
        {"rates", 0, 0, G_OPTION_ARG_FILENAME, &rates, NULL, NULL},
        {"style", 0, 0, G_OPTION_ARG_FILENAME, &style, NULL, NULL},
        {"page", 0, 0, G_OPTION_ARG_FILENAME, &spec->page_path, NULL, NULL},
        {"whole-batches", 0, 0, G_OPTION_ARG_NONE, &whole, NULL, NULL},
        {"count-at-end", 0, 0, G_OPTION_ARG_NONE, &at_end, NULL, NULL},
        {0},
    };
    double value[NUMBER_COUNT];
    bool is_well = plan_take_options(words, NUMBERS, NUMBER_COUNT, texts, entries, error) &&
                   plan_parse_numbers(NUMBERS, NUMBER_COUNT, texts, value, error) &&
                   parse_rates(rates ?: "1", spec, error) &&
                   parse_style(style ?: "vllm", spec, error);
    for (Number i = 0; i < NUMBER_COUNT; i++)
        g_free(texts[i]);
    if (!is_well)
        return NULL;
    spec->period_s = value[PERIOD];
    spec->batch = floor(value[BATCH]);
    spec->tokens = value[TOKENS];
    spec->prompt_tokens = value[PROMPT];
    spec->spread = value[SPREAD] / 100;
    spec->token_s = value[TOKEN_TIME];
    spec->prompt_token_s = value[PROMPT_TIME];
    spec->has_whole_batches = whole;
    spec->counts_at_end = at_end || spec->style == PAGE_LLAMA;
    return g_steal_pointer(&spec);
}

typedef struct {
    double arrival_s, admitted_s, first_s;
    double prompt_tokens, tokens, made;
} Request;

struct Service {
    const ServiceSpec *spec;
    const Worker *worker;
    const Stage *stage;
    Cost *cost;
    GArray *requests; /* all, in the order of their arrival */
    guint arrived, admitted;
    GPtrArray *running;
    uint64_t steps;
    unsigned mix;
    double began_s, closes_s;
    ServiceTotals totals;
};

static double draw_count(double mean, double spread, double deviate)
{
    return fmax(round(mean * exp(spread * deviate - spread * spread / 2)), 1);
}

/* `wait` is in mean intervals. Gives the time from the opening. */
static double next_arrival_s(const ServiceSpec *spec, double at_s, double wait, double last_s)
{
    for (uint64_t period = (uint64_t)(at_s / spec->period_s); at_s < last_s; period++) {
        double rate = spec->rates[period % spec->rate_count];
        double ends_s = (double)(period + 1) * spec->period_s;
        if (wait < rate * (ends_s - at_s))
            return at_s + wait / rate;
        wait -= rate * (ends_s - at_s);
        at_s = ends_s;
    }
    return at_s;
}

Service *service_new(const Script *script, const Worker *worker, const Stage *stage, double now_s,
                     Cost *cost)
{
    const ServiceSpec *spec = stage->phase->service;
    double open_s = (double)stage->phase->plan.steps * stage->phase->plan.step_s, at_s = 0;
    Service *service = g_new(Service, 1);
    *service = (Service){spec,
                         worker,
                         stage,
                         cost,
                         g_array_new(FALSE, FALSE, sizeof(Request)),
                         .running = g_ptr_array_new(),
                         .closes_s = now_s + open_s};
    for (uint64_t seed = script->seed, draw = (uint64_t)stage->first_step << 32;; draw++) {
        at_s = next_arrival_s(spec, at_s, -log1p(-physics_uniform(seed, STREAM_ARRIVAL, draw)),
                              open_s);
        if (at_s >= open_s)
            return service;
        Request request = {now_s + at_s,
                           .prompt_tokens = draw_count(spec->prompt_tokens, spec->spread,
                                                       physics_noise(seed, STREAM_PROMPT, draw)),
                           .tokens = draw_count(spec->tokens, spec->spread,
                                                physics_noise(seed, STREAM_TOKENS, draw))};
        g_array_append_val(service->requests, request);
    }
}

void service_free(Service *service)
{
    g_array_unref(service->requests);
    g_ptr_array_unref(service->running);
    g_free(service);
}

static Request *request_at(const Service *service, guint place)
{
    return &g_array_index(service->requests, Request, place);
}

double service_next_s(const Service *service, double now_s)
{
    if (service->running->len > 0)
        return now_s;
    if (service->admitted < service->requests->len)
        return fmax(request_at(service, service->admitted)->arrival_s, now_s);
    return NAN;
}

static void admit(Service *service, double now_s)
{
    while (service->arrived < service->requests->len &&
           request_at(service, service->arrived)->arrival_s <= now_s)
        service->arrived++;
    bool is_open = !service->spec->has_whole_batches || service->running->len == 0;
    while (is_open && service->admitted < service->arrived &&
           service->running->len < service->spec->batch)
        g_ptr_array_add(service->running, request_at(service, service->admitted++));
    service->totals.running = service->running->len;
    service->totals.waiting = service->arrived - service->admitted;
}

/* Half of a sequence's work grows with its length so far. */
static double arithmetic_s_of(const ServiceSpec *spec, const Request *request)
{
    if (request->made == 0)
        return request->prompt_tokens * spec->prompt_token_s;
    double length =
        (request->prompt_tokens + request->made) / (spec->prompt_tokens + spec->tokens / 2);
    return spec->token_s * (1 + length) / 2;
}

double service_begin_step(Service *service, double now_s, Load *load)
{
    const Plan *plan = &service->stage->phase->plan;
    admit(service, now_s);
    service->began_s = now_s;
    double arithmetic_s = 0;
    for (guint i = 0; i < service->running->len; i++)
        arithmetic_s += arithmetic_s_of(service->spec, service->running->pdata[i]);
    double share = arithmetic_s / (arithmetic_s + plan->step_s);
    double power_w =
        known(plan->load.power_w) ? plan->load.power_w : plan->gpus.gpus[0]->config.load_w;
    service->mix = (unsigned)(share * (SERVICE_MIXES - 1) + 0.5);
    double mix = service->mix / (SERVICE_MIXES - 1.0);
    load->fixed = plan->load.fixed + mix * (ARITHMETIC_FIXED - plan->load.fixed);
    load->power_w = power_w * (1 + mix * (ARITHMETIC_POWER - 1));
    return stage_step(service->worker, service->stage, service->steps++ % plan->steps)->work_s /
           (1 - share);
}

unsigned service_step_mix(const Service *service)
{
    return service->mix;
}

static void observe(ServiceTimes *times, double seconds, double count)
{
    unsigned bucket = 0;
    while (SERVICE_BUCKETS_S[bucket] < seconds)
        bucket++;
    times->counts[bucket] += count;
    times->sum_s += seconds * count;
}

static void finish(Service *service, const Request *request, double now_s)
{
    ServiceTotals *totals = &service->totals;
    totals->requests++;
    totals->finished_tokens += request->tokens;
    totals->prompt_s += request->first_s - request->admitted_s;
    observe(&totals->request, now_s - request->arrival_s, 1);
    if (service->spec->counts_at_end && request->tokens > 1)
        observe(&totals->token, (now_s - request->first_s) / (request->tokens - 1),
                request->tokens - 1);
    cost_add_request(service->cost, now_s - request->arrival_s);
    service->cost->tokens += request->tokens;
    service->cost->token_sum_s += now_s - request->admitted_s;
}

void service_end_step(Service *service, double now_s)
{
    ServiceTotals *totals = &service->totals;
    double later_tokens = 0;
    for (guint i = service->running->len; i-- > 0;) {
        Request *request = service->running->pdata[i];
        totals->tokens++;
        later_tokens += request->made > 0;
        if (request->made++ == 0) {
            request->admitted_s = service->began_s;
            request->first_s = now_s;
            totals->prompt_tokens += request->prompt_tokens;
            observe(&totals->first_token, now_s - request->arrival_s, 1);
        }
        if (request->made == request->tokens)
            finish(service, g_ptr_array_remove_index_fast(service->running, i), now_s);
    }
    if (!service->spec->counts_at_end)
        observe(&totals->token, now_s - service->began_s, later_tokens);
    totals->running = service->running->len;
}

double service_closes_s(const Service *service)
{
    return service->closes_s;
}

const ServiceSpec *service_spec(const Service *service)
{
    return service->spec;
}

const ServiceTotals *service_totals(const Service *service)
{
    return &service->totals;
}
