#include "base/batch_queue.h"

#include <stddef.h>

/* A batch is long enough to make waking a thread cheap, and short enough to stay in the cache. */
enum { BATCH_LENGTH = 2048, BATCH_COUNT = 8 };

typedef struct {
    size_t count;
    max_align_t items[];
} Batch;

struct Relay {
    size_t item_size;
    RelaySink *sink;
    void *data;
    Batch *filling;
    GAsyncQueue *full, *empty;
    GThread *thread; /* NULL if none could be started; then the maker does its work too */
};

static void *item_of(const Relay *relay, Batch *batch, size_t place)
{
    return (char *)batch->items + place * relay->item_size;
}

/* Whether more are to come: only the last batch is short. */
static gboolean deliver_next(const Relay *relay)
{
    Batch *batch = g_async_queue_pop(relay->full);
    size_t count = batch->count;
    for (size_t i = 0; i < count; i++)
        relay->sink(item_of(relay, batch, i), relay->data);
    batch->count = 0;
    g_async_queue_push(relay->empty, batch);
    return count == BATCH_LENGTH;
}

static void *deliver_all(void *data)
{
    while (deliver_next(data))
        continue;
    return NULL;
}

Relay *relay_new(size_t item_size, RelaySink *sink, void *data)
{
    Relay *relay = g_new(Relay, 1);
    *relay = (Relay){item_size, sink, data, .full = g_async_queue_new(),
                     .empty = g_async_queue_new_full(g_free)};
    for (int i = 0; i < BATCH_COUNT; i++)
        g_async_queue_push(relay->empty, g_malloc0(sizeof(Batch) + BATCH_LENGTH * item_size));
    relay->filling = g_async_queue_pop(relay->empty);
    relay->thread = g_thread_try_new("relay", deliver_all, relay, NULL);
    return relay;
}

static void hand_over(Relay *relay)
{
    g_async_queue_push(relay->full, relay->filling);
    if (!relay->thread)
        deliver_next(relay);
}

void *relay_add(Relay *relay)
{
    if (relay->filling->count == BATCH_LENGTH) {
        hand_over(relay);
        relay->filling = g_async_queue_pop(relay->empty);
    }
    return item_of(relay, relay->filling, relay->filling->count++);
}

void relay_finish(Relay *relay)
{
    /* One item more, taken back at once, makes sure that the last batch is short. */
    relay_add(relay);
    relay->filling->count--;
    hand_over(relay);
    if (relay->thread)
        g_thread_join(relay->thread);
    g_async_queue_unref(relay->full);
    g_async_queue_unref(relay->empty);
    g_free(relay);
}
