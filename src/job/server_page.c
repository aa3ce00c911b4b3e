#include "job/server_page.h"

#include "base/units.h"

const char *const LATENCY_NAMES[LATENCY_KINDS] = {"ttft", "tpot", "latency"};

LatencyQuantile latency_quantile_named(const char *name)
{
    for (LatencyKind kind = 0; kind < LATENCY_KINDS; kind++) {
        g_autofree char *prefix = g_strconcat(LATENCY_NAMES[kind], "_p", NULL);
        double share =
            g_str_has_prefix(name, prefix) ? units_parse_number(name + strlen(prefix)) / 100 : NAN;
        if (share > 0 && share < 1)
            return (LatencyQuantile){kind, share};
    }
    return (LatencyQuantile){LATENCY_KINDS, NAN};
}

static const double ROUNDING = 1e-6;

/* No count or time of a real server is as large. */
static const double MOST_VALUE = 1e18;

/* A name gives a figure, or with this added to a LatencyKind, a bucket. */
enum { BUCKETS = SERVER_FIGURES, TARGETS = BUCKETS + LATENCY_KINDS };

/* Names are without the server's prefix. A page may have several for one target, as while an old
 * name is being retired; the first in this list is then the one that counts. */
static const struct {
    const char *name;
    unsigned target;
} NAMES[] = {
    {"generation_tokens_total", SERVER_TOKENS},
    {"tokens_predicted_total", SERVER_TOKENS},
    {"prompt_tokens_total", SERVER_PROMPT_TOKENS},
    {"request_success_total", SERVER_REQUESTS},
    {"num_requests_total", SERVER_REQUESTS},
    {"e2e_request_latency_seconds_count", SERVER_REQUESTS},
    {"inter_token_latency_seconds_count", SERVER_TIMED_TOKENS},
    {"time_per_output_token_seconds_count", SERVER_TIMED_TOKENS},
    {"request_time_per_output_token_seconds_count", SERVER_TIMED_TOKENS},
    {"tokens_predicted_total", SERVER_TIMED_TOKENS},
    {"inter_token_latency_seconds_sum", SERVER_TOKEN_S},
    {"time_per_output_token_seconds_sum", SERVER_TOKEN_S},
    {"request_time_per_output_token_seconds_sum", SERVER_TOKEN_S},
    {"tokens_predicted_seconds_total", SERVER_TOKEN_S},
    {"request_prefill_time_seconds_sum", SERVER_PROMPT_S},
    {"prompt_seconds_total", SERVER_PROMPT_S},
    {"time_to_first_token_seconds_count", SERVER_FIRST_TOKENS},
    {"time_to_first_token_seconds_sum", SERVER_FIRST_S},
    {"e2e_request_latency_seconds_sum", SERVER_REQUEST_S},
    {"num_requests_running", SERVER_RUNNING},
    {"num_running_reqs", SERVER_RUNNING},
    {"requests_processing", SERVER_RUNNING},
    {"num_requests_waiting", SERVER_WAITING},
    {"num_queue_reqs", SERVER_WAITING},
    {"requests_deferred", SERVER_WAITING},
    {"time_to_first_token_seconds_bucket", BUCKETS + LATENCY_FIRST_TOKEN},
    {"inter_token_latency_seconds_bucket", BUCKETS + LATENCY_TOKEN},
    {"time_per_output_token_seconds_bucket", BUCKETS + LATENCY_TOKEN},
    {"e2e_request_latency_seconds_bucket", BUCKETS + LATENCY_REQUEST},
};

static const struct {
    const char *prefix, *server;
} SERVERS[] = {{"vllm", "vLLM"}, {"sglang", "SGLang"}, {"llamacpp", "llama.cpp"}};

static void add_to_bucket(Latencies *latencies, double most_s, double count)
{
    unsigned at = 0;
    while (at < latencies->length && latencies->buckets[at].most_s < most_s)
        at++;
    if (at == latencies->length || latencies->buckets[at].most_s != most_s) {
        /* The last place is kept for the bucket without an end. */
        if (latencies->length + (most_s < INFINITY) >= SERVER_MOST_BUCKETS)
            return;
        memmove(&latencies->buckets[at + 1], &latencies->buckets[at],
                (latencies->length++ - at) * sizeof *latencies->buckets);
        latencies->buckets[at].most_s = most_s;
        latencies->buckets[at].count = 0;
    }
    latencies->buckets[at].count += count;
}

void latencies_add(Latencies *sum, double kept, const Latencies *more)
{
    for (unsigned i = 0; i < sum->length; i++)
        sum->buckets[i].count *= kept;
    for (unsigned i = 0; i < more->length; i++)
        add_to_bucket(sum, more->buckets[i].most_s, more->buckets[i].count);
}

double latencies_count(const Latencies *latencies)
{
    return latencies->length > 0 ? latencies->buckets[latencies->length - 1].count : 0;
}

LatencyBucket latencies_bucket_at(const Latencies *latencies, double seconds)
{
    LatencyBucket bucket = {0, INFINITY, latencies_count(latencies)};
    for (unsigned i = 0; i < latencies->length; i++) {
        bucket.to_s = latencies->buckets[i].most_s;
        if (bucket.to_s > seconds * (1 + ROUNDING))
            break;
        bucket.from_s = bucket.to_s;
        bucket.over = fmax(latencies_count(latencies) - latencies->buckets[i].count, 0);
    }
    return bucket;
}

double latencies_quantile_s(const Latencies *latencies, double share)
{
    double wanted = share * latencies_count(latencies), from_s = 0, under = 0;
    for (unsigned i = 0; i < latencies->length && wanted > 0; i++) {
        double to_s = latencies->buckets[i].most_s, count = latencies->buckets[i].count;
        if (count >= wanted)
            return from_s + (to_s - from_s) * (wanted - under) / (count - under);
        from_s = to_s;
        under = count;
    }
    return NAN;
}

typedef struct {
    guint64 id; /* a hash of its name and labels, which may be of any length */
    double value;
} Counter;

struct ServerReader {
    GHashTable *last; /* of Counter */
    bool has_origin;  /* so that a new series has risen from 0 */
};

ServerReader *server_reader_new(void)
{
    ServerReader *reader = g_new(ServerReader, 1);
    *reader =
        (ServerReader){g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL), false};
    return reader;
}

void server_reader_free(ServerReader *reader)
{
    g_hash_table_unref(reader->last);
    g_free(reader);
}

void server_reader_expect_start(ServerReader *reader)
{
    reader->has_origin = true;
}

static double number_of(Slice text)
{
    Label copy = {""};
    if (text.length >= sizeof copy.text)
        return NAN;
    memcpy(copy.text, text.at, text.length);
    return slice_is(text, "+Inf") || slice_is(text, "Inf") ? INFINITY
                                                           : units_parse_number(copy.text);
}

/* One line of a page. */
typedef struct {
    Slice series; /* its name and labels */
    double value, bucket_s;
} Sample;

/* Gives the end of the labels that begin at `at`, or NULL if they have none. */
static const char *read_labels(const char *at, const char *end, Sample *sample)
{
    for (const char *label = ++at; at < end && *at != '}'; at++) {
        if (*at == ',')
            label = at + 1;
        if (*at != '"')
            continue;
        const char *value = ++at;
        while (at < end && *at != '"')
            at += *at == '\\' && at + 1 < end ? 2 : 1;
        if (at == end)
            return NULL;
        if (slice_equal(slice_trimmed(label, value), slice_of("le=\"")))
            sample->bucket_s = number_of(slice_trimmed(value, at));
    }
    return at < end ? at + 1 : NULL;
}

/* `at` is the end of the name. A time may follow the value. */
static bool read_sample(Slice line, const char *at, Sample *sample)
{
    const char *end = slice_end(line);
    sample->bucket_s = NAN;
    at = slice_trimmed(at, end).at;
    if (at < end && *at == '{' && !(at = read_labels(at, end, sample)))
        return false;
    sample->series = slice_trimmed(line.at, at);
    const char *value = at = slice_trimmed(at, end).at;
    while (at < end && !slice_is_blank(*at) && *at != '\r')
        at++;
    sample->value = number_of(slice_trimmed(value, at));
    return sample->value >= 0 && sample->value < MOST_VALUE;
}

typedef struct {
    ServerReader *reader;
    ServerPage *page;
    size_t chosen[TARGETS]; /* the place in NAMES of the name that counts */
} Reading;

static double rise_of(Reading *reading, const Sample *sample)
{
    ServerReader *reader = reading->reader;
    guint64 id = 0;
    for (size_t i = 0; i < sample->series.length; i++)
        id = (id ^ (guchar)sample->series.at[i]) * G_GUINT64_CONSTANT(0x100000001b3);
    Counter *last = g_hash_table_lookup(reader->last, &id);
    if (!last) {
        last = g_new(Counter, 1);
        *last = (Counter){id, reader->has_origin ? 0 : sample->value};
        g_hash_table_add(reader->last, last);
    }
    bool has_restarted = sample->value < last->value;
    double rise = has_restarted ? sample->value : sample->value - last->value;
    reading->page->counts.is_after_break |= has_restarted;
    last->value = sample->value;
    return rise;
}

static void add_to_target(Reading *reading, size_t name, double bucket_s, double amount)
{
    unsigned target = NAMES[name].target;
    if (name > reading->chosen[target])
        return;
    bool is_first = name < reading->chosen[target];
    reading->chosen[target] = name;
    if (target < BUCKETS) {
        double *value = &reading->page->counts.value[target];
        *value = is_first ? amount : *value + amount;
        return;
    }
    Latencies *latencies = &reading->page->latencies[target - BUCKETS];
    latencies->length = is_first ? 0 : latencies->length;
    if (bucket_s > 0)
        add_to_bucket(latencies, bucket_s, amount);
}

/* Gives where the rest of the name begins, or NULL. Some relays put '_' in place of ':'. */
static const char *skip_prefix(Slice line, const char **server)
{
    for (size_t i = 0; i < G_N_ELEMENTS(SERVERS); i++) {
        size_t length = strlen(SERVERS[i].prefix);
        if (line.length > length && slice_starts_with(line, SERVERS[i].prefix) &&
            (line.at[length] == ':' || line.at[length] == '_')) {
            *server = SERVERS[i].server;
            return line.at + length + 1;
        }
    }
    return NULL;
}

static void read_line(Reading *reading, Slice line)
{
    const char *server, *start = skip_prefix(line, &server), *at = start;
    if (!start)
        return;
    reading->page->server = server;
    while (at < slice_end(line) && (g_ascii_isalnum(*at) || *at == '_'))
        at++;
    Sample sample = {0};
    double amount = NAN;
    for (size_t i = 0; i < G_N_ELEMENTS(NAMES); i++) {
        if (!slice_equal((Slice){start, (size_t)(at - start)}, slice_of(NAMES[i].name)))
            continue;
        if (!known(amount) && !read_sample(line, at, &sample))
            return;
        bool is_gauge = NAMES[i].target >= SERVER_COUNTERS && NAMES[i].target < BUCKETS;
        if (!known(amount))
            amount = is_gauge ? sample.value : rise_of(reading, &sample);
        add_to_target(reading, i, sample.bucket_s, amount);
    }
}

/* A number that is cut short would pass for a counter that has begun again. */
static bool ends_with_its_line(Slice text)
{
    const char *last = slice_end(text);
    while (last > text.at && last[-1] != '\n')
        last--;
    Slice line = slice_trimmed(last, slice_end(text));
    return line.length == 0 || slice_equal(line, slice_of("# EOF"));
}

bool server_reader_read(ServerReader *reader, Slice text, ServerPage *page, GError **error)
{
    *page = (ServerPage){0};
    Reading reading = {reader, page, {0}};
    for (unsigned i = 0; i < TARGETS; i++)
        reading.chosen[i] = G_N_ELEMENTS(NAMES);
    for (ServerFigure figure = 0; figure < SERVER_FIGURES; figure++)
        page->counts.value[figure] = NAN;
    bool is_whole = ends_with_its_line(text);
    for (const char *at = text.at, *end; at < slice_end(text); at = end + 1) {
        end = memchr(at, '\n', (size_t)(slice_end(text) - at)) ?: slice_end(text);
        if (is_whole)
            read_line(&reading, slice_trimmed(at, end));
        else
            skip_prefix(slice_trimmed(at, end), &page->server);
        if (g_hash_table_size(reader->last) > SERVER_MOST_SERIES) {
            g_hash_table_remove_all(reader->last);
            reader->has_origin = false;
            return error_fail(error, "the page has had more series than the limit of %d",
                              SERVER_MOST_SERIES);
        }
    }
    if (!page->server)
        return error_fail(error, "the page has no metric of vLLM, SGLang or llama.cpp");
    if (!is_whole)
        return error_fail(error, "the page is cut off in the middle of a line");
    page->counts.is_after_break |= !reader->has_origin;
    reader->has_origin = true;
    return true;
}
