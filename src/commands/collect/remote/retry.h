/* What the connections to all services share: their settings, and retries. A call is tried again
 * after growing pauses, and a server that is down is remembered. */
#pragma once

#include "base/error.h"

typedef struct {
    const char *ca_file; /* the authorities to trust in place of the system's, or NULL */
    double timeout_s;    /* for which a server may be silent */
} ConnectionSettings;

typedef enum {
    ATTEMPT_DONE,
    ATTEMPT_FAILED, /* trying again would not help */
    ATTEMPT_TRANSIENT,
} Attempt;

/* The code of the error after all attempts have failed for a cause that may pass. As an exit status
 * it counts as ERROR_FAILED. */
#define ERROR_UNREACHABLE ((ErrorCode)3)

/* One for each server, zeroed at first. Threads may share it. */
typedef struct {
    GMutex lock;
    char *outage; /* why the last call gave up */
    double backoff_until_s;
} Retry;

void retry_clear(Retry *retry);

/* After a call has used up its attempts, the next ones get one each until the server answers, and
 * none for a while if failing was slow. A signal that asks to stop ends it. */
bool retry_run(Retry *retry, Attempt (*attempt)(void *data, GError **error), void *data,
               GError **error);

/* Waits, and fails as soon as the program is asked to stop. */
bool retry_pause(double seconds, GError **error);

/* A server's text, for an error message: short, printable, and without the secrets, which end with
 * NULL. */
char *retry_quote(const char *words, const char *const *secrets);
