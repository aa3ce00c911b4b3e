#include "optimize/server_slice.h"

#include "base/units.h"

static const double SLICE_S = 0.6, LEAST_BUSY_S = 0.15, RECENT_S = 30;

/* Work with no tokens is not the server's after this long, and so many times the longest wait. */
static const double SILENT_S = 5, SILENT_FACTOR = 3, LONGEST_KEPT = 0.995;

static const double PAGES_KEPT = 0.99, ABOUT_ONE = 1.2;

/* Requests arrive at random if the variance of how many run is this share of the mean. */
static const double RANDOM_SHARE = 0.4;

static const ServerMoment *moment_before(const ServerSlicer *slicer, guint64 pages)
{
    return &slicer->history[(slicer->pages - 1 - pages) % SERVER_HISTORY];
}

static ServerMoment since(const ServerSlicer *slicer, const ServerMoment *earlier)
{
    ServerMoment part = *moment_before(slicer, 0);
    part.at_s -= earlier->at_s;
    for (ServerSum i = 0; i < SUM_KINDS; i++)
        part.sum[i] -= earlier->sum[i];
    return part;
}

/* From the last page that is at least so old. */
static ServerMoment last_seconds(const ServerSlicer *slicer, double seconds)
{
    guint64 back = 1, kept = MIN(slicer->pages, SERVER_HISTORY);
    double from_s = moment_before(slicer, 0)->at_s - seconds;
    while (back + 1 < kept && moment_before(slicer, back)->at_s > from_s)
        back++;
    return since(slicer, moment_before(slicer, back));
}

static double ratio_or(double amount, double whole, double otherwise)
{
    return whole > 0 ? amount / whole : otherwise;
}

static void terms_of(const ServerSlicer *slicer, const ServerMoment *part, double *terms)
{
    const double *sum = part->sum, *all = moment_before(slicer, 0)->sum;
    double depth = ratio_or(sum[SUM_DEPTH_S], sum[SUM_BUSY_S], 0);
    double busy_s = fmax(fmax(sum[SUM_BUSY_S], sum[SUM_OCCUPIED_S] / 2), LEAST_BUSY_S);
    terms[LOAD_STRETCH] = depth / (1 - depth);
    terms[LOAD_RUNNING] = ratio_or(sum[SUM_RUNNING_SQUARED_S], sum[SUM_RUNNING_S], 1) - 1;
    terms[LOAD_TIMED] = fmax(sum[SUM_TOKEN_S] / busy_s - 1, 0);
    terms[LOAD_BEND] = log1p(fmax(terms[LOAD_RUNNING], terms[LOAD_TIMED]));
    terms[LOAD_PROMPTS] =
        ratio_or(sum[SUM_PROMPT_TOKENS] / busy_s * all[SUM_BUSY_S], all[SUM_PROMPT_TOKENS], 0);
}

static void add_moment(ServerSlicer *slicer, const ServerCounts *counts, const LiveSpan *span)
{
    double seconds = span->amount[LIVE_TIME];
    double now = max_known(counts->value[SERVER_RUNNING], 0), before = slicer->last_running;
    const double step[SUM_KINDS] = {
        [SUM_BUSY_S] = span->amount[LIVE_BUSY],
        [SUM_DEPTH_S] = span->exposure[LIVE_BUSY],
        [SUM_ENERGY_J] = span->amount[LIVE_ENERGY],
        [SUM_OCCUPIED_S] = seconds * ((now > 0) + (before > 0)) / 2,
        [SUM_RUNNING_S] = seconds * (now + before) / 2,
        [SUM_RUNNING_SQUARED_S] = seconds * (now * now + before * before) / 2,
        [SUM_TOKEN_S] = max_known(counts->value[SERVER_TOKEN_S], 0),
        [SUM_PROMPT_TOKENS] = max_known(counts->value[SERVER_PROMPT_TOKENS], 0),
    };
    ServerMoment next = slicer->pages > 0 ? *moment_before(slicer, 0) : (ServerMoment){0};
    next.at_s = counts->at_s;
    double kept = exp(-step[SUM_BUSY_S] / RECENT_S);
    for (ServerSum i = 0; i < SUM_KINDS; i++) {
        next.sum[i] += step[i];
        slicer->recent.sum[i] = kept * slicer->recent.sum[i] + step[i];
    }
    slicer->recent.at_s = kept * slicer->recent.at_s + seconds;
    slicer->history[slicer->pages++ % SERVER_HISTORY] = next;
    slicer->last_running = now;
    slicer->untimed_s += fmax(step[SUM_RUNNING_S], step[SUM_BUSY_S]);
    slicer->silent_s += step[SUM_BUSY_S];
}

/* Some servers count a request's tokens as they are made, and others when it ends. */
static bool is_streamed(ServerSlicer *slicer, const ServerCounts *counts, double tokens)
{
    if (counts->value[SERVER_REQUESTS] == 0 && counts->value[SERVER_RUNNING] > 0) {
        slicer->quiet_pages = PAGES_KEPT * slicer->quiet_pages + 1;
        slicer->streamed_pages = PAGES_KEPT * slicer->streamed_pages + (tokens > 0);
    }
    return known(counts->value[SERVER_REQUESTS]) &&
           slicer->streamed_pages >= slicer->quiet_pages / 2;
}

/* A page that does not time its tokens is timed by how long its requests ran. */
static void add_tokens(ServerSlicer *slicer, const ServerCounts *counts)
{
    const double *value = counts->value;
    bool is_timed = slicer->total[SERVER_TIMED_TOKENS] > 0 && known(value[SERVER_TOKEN_S]);
    double tokens = is_timed ? value[SERVER_TIMED_TOKENS]
                             : max_known(value[SERVER_TOKENS], value[SERVER_REQUESTS]);
    double token_s = is_timed ? value[SERVER_TOKEN_S] : slicer->untimed_s;
    double sharers =
        is_streamed(slicer, counts, tokens) ? 2 * slicer->last_running : value[SERVER_REQUESTS];
    if (!is_above(tokens, 0) || token_s <= 0)
        return;
    ServerMoment part = last_seconds(slicer, token_s / max_known(sharers, 1));
    double terms[LOAD_TERMS] = {0};
    terms_of(slicer, &part, terms);
    for (LoadTerm term = 0; term < LOAD_TERMS; term++)
        slicer->token_time.terms[term] += tokens * terms[term];
    slicer->token_time.busy_s += token_s / (1 + fmax(terms[LOAD_RUNNING], terms[LOAD_TIMED]));
    slicer->tokens += tokens;
    slicer->token_s += token_s;
    slicer->longest_s = fmax(LONGEST_KEPT * slicer->longest_s, slicer->silent_s);
    slicer->silent_s = slicer->untimed_s = 0;
}

static void open_slice(ServerSlicer *slicer)
{
    slicer->opened = *moment_before(slicer, 0);
    slicer->token_time = (ServerPoint){0};
    slicer->tokens = slicer->token_s = 0;
}

static ServerSlice close_slice(const ServerSlicer *slicer, const ServerMoment *part)
{
    ServerSlice slice = {0};
    if (slicer->tokens > 0) {
        ServerPoint *time = &slice.points[POINT_TOKEN_TIME];
        time->busy_s = slicer->token_time.busy_s;
        time->value = log(slicer->token_s / slicer->tokens);
        for (LoadTerm term = 0; term < LOAD_TERMS; term++)
            time->terms[term] = slicer->token_time.terms[term] / slicer->tokens;
    }
    double busy_s = part->sum[SUM_BUSY_S];
    if (busy_s > LEAST_BUSY_S && part->sum[SUM_ENERGY_J] > 0) {
        ServerPoint *power = &slice.points[POINT_POWER];
        power->busy_s = busy_s;
        power->value = log(part->sum[SUM_ENERGY_J] / busy_s);
        terms_of(slicer, part, power->terms);
    }
    return slice;
}

/* A histogram may have one value for each request, which then stands for all of its tokens. */
static ServerCounts by_token(ServerSlicer *slicer, ServerCounts counts)
{
    double *value = counts.value;
    slicer->values = sum_known(slicer->values, value[SERVER_TIMED_TOKENS]);
    double requests = sum_known(slicer->total[SERVER_REQUESTS], value[SERVER_REQUESTS]);
    double tokens = sum_known(slicer->total[SERVER_TOKENS], value[SERVER_TOKENS]);
    if (slicer->values == 0 || slicer->values > ABOUT_ONE * requests || tokens < slicer->values)
        return counts;
    value[SERVER_TIMED_TOKENS] *= tokens / slicer->values;
    value[SERVER_TOKEN_S] *= tokens / slicer->values;
    return counts;
}

bool server_slicer_add(ServerSlicer *slicer, const ServerCounts *page, const LiveSpan *span,
                       ServerSlice *slice)
{
    const ServerCounts scaled = slicer->pages == 0 || page->is_after_break
                                    ? *page
                                    : by_token(slicer, *page),
                       *counts = &scaled;
    add_moment(slicer, counts, span);
    if (slicer->pages == 1 || counts->is_after_break) {
        slicer->untimed_s = 0;
        open_slice(slicer);
        return false;
    }
    for (ServerFigure figure = 0; figure < SERVER_COUNTERS; figure++)
        slicer->total[figure] = sum_known(slicer->total[figure], counts->value[figure]);
    add_tokens(slicer, counts);
    ServerMoment part = since(slicer, &slicer->opened);
    if (part.at_s < SLICE_S)
        return false;
    *slice = close_slice(slicer, &part);
    open_slice(slicer);
    return true;
}

bool server_slicer_is_silent(const ServerSlicer *slicer)
{
    return slicer->silent_s > SILENT_S + SILENT_FACTOR * slicer->longest_s;
}

/* The time to the first token includes the wait in the queue, and the time for which requests ran
 * does not. */
double server_slicer_prompt_share(const ServerSlicer *slicer)
{
    const double *total = slicer->total;
    if (total[SERVER_TIMED_TOKENS] == 0 || total[SERVER_TOKEN_S] == 0)
        return 0;
    double prompt_s = total[SERVER_PROMPT_S];
    if (prompt_s == 0) {
        const double *all = moment_before(slicer, 0)->sum;
        double running_s = all[SUM_RUNNING_S] > 0 ? all[SUM_RUNNING_S] : all[SUM_BUSY_S];
        prompt_s = CLAMP(running_s - all[SUM_TOKEN_S], 0, total[SERVER_FIRST_S]);
    }
    double first_s =
        total[SERVER_FIRST_TOKENS] * total[SERVER_TOKEN_S] / total[SERVER_TIMED_TOKENS];
    return fmax(prompt_s - first_s, 0) / (prompt_s + total[SERVER_TOKEN_S]);
}

/* The mean number that run grows by its variance, where requests arrive at random. */
double server_slicer_busy_growth(const ServerSlicer *slicer)
{
    const double *sum = slicer->recent.sum;
    double variance_share = ratio_or(sum[SUM_RUNNING_SQUARED_S], sum[SUM_RUNNING_S], 1) -
                            ratio_or(sum[SUM_RUNNING_S], sum[SUM_OCCUPIED_S], 1);
    if (variance_share < RANDOM_SHARE)
        return fmin(1 - variance_share, 1);
    /* Its estimate scatters, but a server that is never empty cannot become busier. */
    double empty = 1 - sum[SUM_OCCUPIED_S] / slicer->recent.at_s;
    return CLAMP(empty * sum[SUM_RUNNING_S] / sum[SUM_OCCUPIED_S], 0, 1 - RANDOM_SHARE);
}
