#include "commands/serve/serve.h"

#include "base/clock.h"
#include "base/replace.h"
#include "base/signals.h"
#include "commands/serve/listener.h"
#include "commands/serve/server.h"
#include "sample/ticker.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* Prometheus itself forgets a series after this long. */
static const double WATCHED_FOR_S = 300;

/* Long enough for rates, and to prove a counter. */
static const double ONCE_AFTER_S = 2, ONCE_INTERVAL_S = 0.5;

/* False if a signal asks to stop. */
static bool wait_until(double until_s)
{
    for (int number; (number = signals_wait(until_s).number);)
        if (signals_ask_to_stop(number))
            return false;
    return true;
}

static bool glance_until(Sampler *sampler, double until_s)
{
    for (bool needed = true; needed && clock_now_s() + 1.5 * SAMPLER_GLANCE_S < until_s;) {
        if (!wait_until(clock_now_s() + SAMPLER_GLANCE_S))
            return false;
        needed = sampler_glance(sampler);
    }
    return wait_until(until_s);
}

static bool write_once(const ServePlan *plan, Sampler *sampler, GError **error)
{
    for (double end_s = clock_now_s() + ONCE_AFTER_S; clock_now_s() < end_s;) {
        sampler_read(sampler, true);
        if (!glance_until(sampler, clock_now_s() + ONCE_INTERVAL_S))
            return signals_check(error);
    }
    g_autoptr(GString) page = g_string_new("");
    exposition_append(page, sampler_read(sampler, true), plan->extras);
    if (plan->textfile)
        return replace_file(plan->textfile, page->str, page->len, error);
    fputs(page->str, stdout);
    return true;
}

/* node_exporter would go on serving it as the present. */
static void withdraw(const char *textfile)
{
    g_autofree char *target = realpath(textfile, NULL);
    if (target && g_file_test(target, G_FILE_TEST_IS_REGULAR))
        unlink(target);
}

/* A full disk may pass, so a failure is told once and the next page tries again. */
static void renew(const ServePlan *plan, const GString *page, bool *failing)
{
    g_autoptr(GError) error = NULL;
    if (!replace_file(plan->textfile, page->str, page->len, &error)) {
        withdraw(plan->textfile);
        if (!*failing)
            plan->sampling.notify("%s; trying again with each sample", error->message);
    }
    *failing = error != NULL;
}

static void keep_serving(const ServePlan *plan, Sampler *sampler, Server *server)
{
    g_autoptr(GString) page = g_string_new("");
    Ticker ticker = {clock_now_s(), plan->sampling.interval_s, 0};
    bool failing = false;
    do {
        ticker_catch_up(&ticker, clock_now_s());
        bool watching = plan->textfile || clock_now_s() < server_scraped_s(server) + WATCHED_FOR_S;
        const Snapshot *snapshot = sampler_read(sampler, watching);
        exposition_append(g_string_truncate(page, 0), snapshot, plan->extras);
        if (server)
            server_publish(server, page, clock_now_s() + sampler_shelf_life_s(&plan->sampling));
        if (plan->textfile)
            renew(plan, page, &failing);
        ticker_advance(&ticker, clock_now_s());
    } while (glance_until(sampler, ticker_due_s(&ticker)));
    if (plan->textfile)
        withdraw(plan->textfile);
}

static Server *open_server(const ServePlan *plan, GError **error)
{
    int listener = listener_open(plan->address, error);
    if (listener < 0)
        return NULL;
    g_autofree char *url = listener_url(listener);
    Server *server = server_start(listener, error);
    if (server)
        plan->sampling.notify("serving %s", url);
    return server;
}

static bool check_textfile(const ServePlan *plan, GError **error)
{
    if (!replace_check(plan->textfile, error))
        return false;
    if (g_str_has_suffix(plan->textfile, ".prom"))
        return true;
    if (replace_finds(plan->textfile, "(?!# HELP )"))
        return error_usage(error, "--textfile: %s exists and holds no metrics; name another file",
                           plan->textfile);
    plan->sampling.notify("node_exporter reads only files whose names end in .prom");
    return true;
}

bool serve_run(const ServePlan *plan, GError **error)
{
    /* Before there are threads, which inherit the mask. */
    signals_capture();
    /* node_exporter runs as a user of its own. */
    umask(S_IWGRP | S_IWOTH);
    if (plan->textfile && !check_textfile(plan, error))
        return false;
    g_autoptr(Server) server = plan->listens ? open_server(plan, error) : NULL;
    if (plan->listens && !server)
        return false;
    g_autoptr(Sampler) sampler = sampler_new(&plan->sampling, error);
    if (!sampler)
        return false;
    if (plan->sampling.once)
        return write_once(plan, sampler, error);
    keep_serving(plan, sampler, server);
    return true;
}
