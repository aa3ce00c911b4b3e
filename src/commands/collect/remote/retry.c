#include "commands/collect/remote/retry.h"

#include "base/clock.h"
#include "base/signals.h"
#include "base/text.h"

enum { MOST_ATTEMPTS = 5, BACKOFF_PER_WASTED_S = 10, MOST_QUOTED = 300 };
#define FIRST_PAUSE_S 0.25
#define MAX_BACKOFF_S 600.0

void retry_clear(Retry *retry)
{
    g_free(retry->outage);
    g_mutex_clear(&retry->lock);
}

bool retry_pause(double seconds, GError **error)
{
    for (double until_s = clock_now_s() + seconds; !signals_stop_was_asked(); g_usleep(10000))
        if (clock_now_s() >= until_s)
            return true;
    return error_fail(error, "interrupted");
}

static int attempts_allowed(Retry *retry, GError **error)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&retry->lock);
    if (retry->outage && clock_now_s() < retry->backoff_until_s) {
        error_set(error, ERROR_UNREACHABLE, "%s", retry->outage);
        return 0;
    }
    return retry->outage ? 1 : MOST_ATTEMPTS;
}

static void remember(Retry *retry, const char *outage, double wasted_s)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&retry->lock);
    g_free(retry->outage);
    retry->outage = g_strdup(outage);
    retry->backoff_until_s = clock_now_s() + MIN(wasted_s * BACKOFF_PER_WASTED_S, MAX_BACKOFF_S);
}

bool retry_run(Retry *retry, Attempt (*attempt)(void *data, GError **error), void *data,
               GError **error)
{
    double pause_s = 0;
    for (int left = attempts_allowed(retry, error); left && retry_pause(pause_s, error); left--) {
        g_autoptr(GError) cause = NULL;
        double start_s = clock_now_s();
        Attempt outcome = attempt(data, &cause);
        if (outcome != ATTEMPT_TRANSIENT || left == 1) {
            remember(retry, outcome == ATTEMPT_TRANSIENT ? cause->message : NULL,
                     clock_now_s() - start_s);
            if (outcome != ATTEMPT_DONE)
                error_set(error, outcome == ATTEMPT_TRANSIENT ? ERROR_UNREACHABLE : ERROR_FAILED,
                          "%s", cause->message);
            return outcome == ATTEMPT_DONE;
        }
        pause_s = MAX(2 * pause_s, FIRST_PAUSE_S) * g_random_double_range(0.85, 1.15);
    }
    return false;
}

char *retry_quote(const char *words, const char *const *secrets)
{
    g_autofree char *text = g_strdup(words ?: "");
    for (; *secrets; secrets++) {
        g_auto(GStrv) pieces = g_strsplit(text, *secrets, -1);
        g_free(text);
        text = g_strjoinv("***", pieces);
    }
    g_autofree char *start = g_strndup(text, MOST_QUOTED);
    return text_printable(start, NULL);
}
