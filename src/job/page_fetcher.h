/* Fetches one URL again and again through the program gpugauge-fetch, which has the HTTP and TLS
 * libraries. The URL goes to it on a socket, so no process list shows it. */
#pragma once

#include "base/error.h"

enum { PAGE_MOST_BYTES = 16 << 20, PAGE_WITHIN_S = 3 };

/* The helper reads the URL as a line, and then answers each byte with a PageReply. After that come
 * `length` bytes: the page, or else why there is none. */
typedef enum { PAGE_FETCHED, PAGE_NOBODY_LISTENS, PAGE_FAILED } PageStatus;

typedef struct {
    guint32 status, length;
} PageReply;

typedef struct PageFetcher PageFetcher;

PageFetcher *page_fetcher_new(const char *url, GError **error);
void page_fetcher_free(PageFetcher *fetcher);

/* It blocks. `text` becomes the page, or why there is none. */
PageStatus page_fetcher_get(PageFetcher *fetcher, GString *text);

/* From another thread: makes this and every later fetch fail at once. */
void page_fetcher_cancel(PageFetcher *fetcher);
