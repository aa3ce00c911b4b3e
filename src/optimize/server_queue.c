#include "optimize/server_queue.h"

#include "base/units.h"

/* A length is usual if queues that soon passed were longer for more than this share of the time. */
static const double USUAL_SHARE = 0.055, MEMORY_S = 300, TOGETHER_S = 5, LONGEST_STEP_S = 1;

/* A queue has drained when it falls to this share of its length. One that has not for so long is
 * standing. */
static const double DRAINED = 0.35, STANDING_S = 10;

static unsigned usual_length(const QueueTimes *past)
{
    unsigned length = 0;
    while (length < QUEUE_MOST_USUAL && past->over_s[length] > USUAL_SHARE * past->busy_s)
        length++;
    return length;
}

static void remember(QueueTimes *past, const QueueTimes *present)
{
    double kept = exp(-present->busy_s / MEMORY_S);
    past->busy_s = kept * past->busy_s + present->busy_s;
    for (unsigned length = 0; length < QUEUE_MOST_USUAL; length++)
        past->over_s[length] = kept * past->over_s[length] + present->over_s[length];
}

void server_queue_add(ServerQueue *queue, const ServerCounts *counts)
{
    double waiting = max_known(counts->value[SERVER_WAITING], 0);
    double running = max_known(counts->value[SERVER_RUNNING], 0);
    double step_s = fmin(counts->at_s - queue->at_s, LONGEST_STEP_S);
    if (running > 0)
        queue->together += (running - queue->together) * step_s / TOGETHER_S;
    if (waiting <= DRAINED * queue->waiting || queue->at_s == 0) {
        if (counts->at_s < queue->drained_s + STANDING_S)
            remember(&queue->past, &queue->present);
        queue->present = (QueueTimes){0};
        queue->drained_s = counts->at_s;
    }
    double length = 4 * waiting / fmax(fmax(queue->together, running), 1);
    queue->present.busy_s += running + waiting > 0 ? step_s : 0;
    for (unsigned i = 0; i < QUEUE_MOST_USUAL; i++)
        queue->present.over_s[i] += length > i ? step_s : 0;
    queue->at_s = counts->at_s;
    queue->waiting = waiting;
    queue->is_long =
        length > usual_length(&queue->past) || counts->at_s > queue->drained_s + STANDING_S;
}
