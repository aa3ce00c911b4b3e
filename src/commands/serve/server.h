/* Hands out the last page over HTTP, on a thread of its own that never touches a GPU.
 *
 * Its memory is bounded, and it is never full: a new connection takes the place of the one that has
 * gone longest without a request. */
#pragma once

#include "base/error.h"

typedef struct Server Server;

/* Takes over the listening socket. Until the first page, scrapes get 503. */
Server *server_start(int listener, GError **error);
void server_stop(Server *server);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Server, server_stop)

/* After monotonic time `until_s`, scrapes get 503 in its place. */
void server_publish(Server *server, const GString *page, double until_s);

/* The monotonic time of the last scrape, or -INFINITY. */
double server_scraped_s(Server *server);
