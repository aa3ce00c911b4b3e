#include "device/slow.h"

#include "base/clock.h"

#include <pthread.h>
#include <string.h>

/* Passes follow the caller's pace within these bounds, so that a value is fresh whenever it asks.
 */
static const double LEAST_PERIOD_S = 0.1, MOST_PERIOD_S = 1;
static const double STALE_S = 3;

/* They end when nobody has asked for this long, or for twice the last gap if that is longer. */
static const double LINGER_S = 60;

struct Slow {
    const Backend *backend;
    void *state;
    unsigned index;
    GMutex lock;
    GCond asked;
    pthread_t thread;
    bool started, busy, dormant, stopping;
    MetricSet wanted;
    double asked_s, gap_s, every_s, answered_s;
    double value[METRIC_COUNT];
};

Slow *slow_new(const Backend *backend, void *state, unsigned index)
{
    Slow *slow = g_new(Slow, 1);
    *slow = (Slow){backend, state, index, .asked_s = NAN, .gap_s = NAN, .answered_s = NAN};
    g_mutex_init(&slow->lock);
    g_cond_init(&slow->asked);
    return slow;
}

static void pass(Slow *slow)
{
    MetricSet wanted = slow->wanted;
    double value[METRIC_COUNT];
    for (Metric metric = 0; metric < METRIC_COUNT; metric++)
        value[metric] = NAN;
    slow->busy = true;
    g_mutex_unlock(&slow->lock);
    double began_s = clock_now_s();
    slow->backend->read_slow(slow->state, slow->index, wanted, value);
    g_mutex_lock(&slow->lock);
    slow->busy = false;
    /* A pass that a hang cut in two may hold values from before it. */
    if (clock_now_s() - began_s > STALE_S)
        return;
    memcpy(slow->value, value, sizeof value);
    slow->answered_s = clock_now_s();
}

static void *work(void *data)
{
    Slow *slow = data;
    g_mutex_lock(&slow->lock);
    while (!slow->stopping) {
        slow->dormant = clock_now_s() - slow->asked_s > fmax(2 * slow->gap_s, LINGER_S);
        if (slow->dormant) {
            g_cond_wait(&slow->asked, &slow->lock);
            continue;
        }
        double period_s = fmax(fmin(slow->gap_s, MOST_PERIOD_S), slow->every_s);
        gint64 next_us = g_get_monotonic_time() + (gint64)(period_s * G_USEC_PER_SEC);
        pass(slow);
        while (!slow->stopping && g_cond_wait_until(&slow->asked, &slow->lock, next_us)) {
        }
    }
    g_mutex_unlock(&slow->lock);
    return NULL;
}

void slow_take(Slow *slow, MetricSet wanted, double every_s, double *value)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&slow->lock);
    double now_s = clock_now_s();
    slow->gap_s = now_s - slow->asked_s;
    slow->asked_s = now_s;
    slow->wanted = wanted;
    slow->every_s = fmax(every_s, LEAST_PERIOD_S);
    if (!slow->started)
        slow->started = pthread_create(&slow->thread, NULL, work, slow) == 0;
    else if (slow->dormant)
        g_cond_signal(&slow->asked);
    for (Metric metric = 0; metric < METRIC_COUNT; metric++)
        if (metric_in(wanted, metric) && now_s - slow->answered_s <= STALE_S)
            value[metric] = slow->value[metric];
}

bool slow_is_pending(Slow *slow)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&slow->lock);
    return slow->started && !known(slow->answered_s);
}

bool slow_stop(Slow *slow)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&slow->lock);
    slow->stopping = true;
    g_cond_signal(&slow->asked);
    return !slow->busy;
}

void slow_free(Slow *slow)
{
    if (slow->started)
        pthread_join(slow->thread, NULL);
    g_mutex_clear(&slow->lock);
    g_cond_clear(&slow->asked);
    g_free(slow);
}
