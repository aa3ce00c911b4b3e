/* Passes items, in order, to a function that runs on a second thread, so that making them and
 * using them each get a core. Memory is fixed: the maker waits when it is too far ahead. */
#pragma once

#include <glib.h>

typedef struct Relay Relay;
typedef void RelaySink(const void *item, void *data);

Relay *relay_new(size_t item_size, RelaySink *sink, void *data);

/* Room for the next item, to be filled in before the next call. */
void *relay_add(Relay *relay);

/* Waits until the sink has had every item, and frees the relay. */
void relay_finish(Relay *relay);
