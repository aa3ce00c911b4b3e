/* Tries a call to a server again after growing pauses, and remembers that the server is down. */
#pragma once

#include "base/error.h"

typedef enum {
    ATTEMPT_DONE,
    ATTEMPT_REFUSED, /* trying again would not help */
    ATTEMPT_UNLUCKY,
} Attempt;

/* One for each server, zeroed at first. Threads may share it. */
typedef struct {
    GMutex lock;
    char *outage; /* why the last call gave up */
    double rest_until_s;
} Retry;

void retry_clear(Retry *retry);

/* After a call has used up its attempts, the next ones get one each until the server answers, and
 * none for a while if failing was slow. A signal that asks to stop ends it. */
bool retry_run(Retry *retry, Attempt (*attempt)(void *data, GError **error), void *data,
               GError **error);

/* Waits, and fails as soon as the program is asked to stop. */
bool retry_pause(double seconds, GError **error);

/* A server's words, fit for a message: short, printable, and without the secrets, which end with
 * NULL. */
char *retry_quote(const char *words, const char *const *secrets);
