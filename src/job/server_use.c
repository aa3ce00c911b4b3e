#include "job/server_use.h"

#include "base/clock.h"

/* The last page of a server that ends comes up to this long before its end. */
static const double LAST_PAGE_S = 0.3;

static const double SLIGHT_SHARE = 0.05;

ServerUse *server_use_new(bool has_origin)
{
    ServerUse *use = g_new(ServerUse, 1);
    *use = (ServerUse){.at_s = clock_now_s(), .has_origin = has_origin};
    for (ServerFigure figure = 0; figure < SERVER_COUNTERS; figure++)
        use->total[figure] = NAN;
    return use;
}

void server_use_free(ServerUse *use)
{
    g_free(use->problem);
    g_free(use);
}

void server_use_pass_time(ServerUse *use, bool is_busy)
{
    double now_s = clock_now_s(), busy_s = is_busy ? now_s - use->at_s : 0;
    use->busy_s += busy_s;
    use->pending_s += busy_s;
    use->at_s = now_s;
}

void server_use_add(ServerUse *use, const ServerPage *page)
{
    use->server = page->server;
    for (ServerFigure figure = 0; figure < SERVER_COUNTERS; figure++)
        use->total[figure] = sum_known(use->total[figure], page->counts.value[figure]);
    for (LatencyKind kind = 0; kind < LATENCY_KINDS; kind++)
        latencies_add(&use->latencies[kind], 1, &page->latencies[kind]);
    if (page->counts.is_after_break) {
        use->unseen_s += use->pending_s;
        use->problem = use->problem ?: g_strdup("the server's counters began again");
    }
    use->pending_s = 0;
}

void server_use_take(ServerUse *use, ServerWatch *watch)
{
    for (ServerNews *news; (news = server_watch_take(watch)); g_free(news))
        server_use_add(use, &news->page);
    const char *problem = server_watch_problem(watch);
    if (problem && g_strcmp0(problem, use->problem) != 0) {
        g_free(use->problem);
        use->problem = g_strdup(problem);
    }
}

void server_use_finish(ServerUse *use, ServerWatch *watch)
{
    server_watch_await(watch);
    server_use_take(use, watch);
}

bool server_use_is_partial(const ServerUse *use)
{
    return !use->has_origin || use->unseen_s > 0 || use->pending_s > LAST_PAGE_S;
}

bool server_use_is_nearly_whole(const ServerUse *use)
{
    return !server_use_is_partial(use) ||
           use->unseen_s + use->pending_s < SLIGHT_SHARE * use->busy_s;
}
