/* Reads an inference server's page a few times a second, on a thread of its own. */
#pragma once

#include "job/server_page.h"

typedef struct ServerWatch ServerWatch;

/* It sends no request yet. `notify` is told why pages are missing. */
ServerWatch *server_watch_new(const char *url, Notify notify, GError **error);
void server_watch_free(ServerWatch *watch);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ServerWatch, server_watch_free)

/* Waits for a page from which to count, and drops all before it. False if there is none, unless
 * the job `may_start_server` and nothing listens yet. */
bool server_watch_begin(ServerWatch *watch, bool may_start_server);

/* Asks for a page now. The second waits for that, or for its failure. */
void server_watch_hurry(ServerWatch *watch);
void server_watch_await(ServerWatch *watch);

typedef struct {
    ServerPage page;
    bool was_slow; /* so that its time is not known well */
} ServerNews;

/* The next page that has come, or NULL. The caller frees it. */
ServerNews *server_watch_take(ServerWatch *watch);

/* Whether pages are coming, and quickly. */
bool server_watch_is_current(const ServerWatch *watch);

/* Why the last page is missing or slow, or NULL; it lasts until the next server_watch_take. */
const char *server_watch_problem(const ServerWatch *watch);
