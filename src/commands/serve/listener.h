/* The socket that scrapes arrive on. */
#pragma once

#include "base/error.h"

#define LISTENER_HOST "127.0.0.1"
#define LISTENER_PORT "9400"

/* `address` is PORT, HOST, HOST:PORT, [HOST]:PORT, or :PORT for every interface; NULL is the
 * default. A host is a numeric address or "localhost". Port 0 is any that is free. Gives a
 * non-blocking socket, or -1. */
int listener_open(const char *address, GError **error);

/* "http://127.0.0.1:9400/metrics" */
char *listener_url(int fd);
