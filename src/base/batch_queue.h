/* Passes items, in order, to a function that runs on a second thread, so that making them and
 * using them each get a core. Memory is fixed: the maker waits when it is too far ahead. */
#pragma once

#include <glib.h>

typedef struct BatchQueue BatchQueue;
typedef void BatchSink(const void *item, void *data);

BatchQueue *batch_queue_new(size_t item_size, BatchSink *sink, void *data);

/* Room for the next item, to be filled in before the next call. */
void *batch_queue_add(BatchQueue *queue);

/* Waits until the sink has had every item, and frees the queue. */
void batch_queue_finish(BatchQueue *queue);
