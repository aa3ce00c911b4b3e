#include "model/history.h"

void history_add(History *history, Moment change)
{
    if (history->count > 0) {
        Moment last = history_at(history, change.at_s);
        if (last.power_w == change.power_w && last.rest_w == change.rest_w &&
            last.busy == change.busy && last.memory_busy == change.memory_busy)
            return;
        change.energy_j = last.energy_j;
        change.rest_j = last.rest_j;
        change.busy_s = last.busy_s;
        change.memory_busy_s = last.memory_busy_s;
    }
    history->changes[history->count % HISTORY_LENGTH] = change;
    __atomic_store_n(&history->count, history->count + 1, __ATOMIC_RELEASE);
}

Moment history_at(const History *history, double at_s)
{
    /* The entry that is overwritten next may be half written, so it is never read. */
    uint64_t oldest = history->count < HISTORY_LENGTH ? 0 : history->count - HISTORY_LENGTH + 1;
    uint64_t index = history->count - 1;
    while (index > oldest && history->changes[index % HISTORY_LENGTH].at_s > at_s)
        index--;
    Moment moment = history->changes[index % HISTORY_LENGTH];
    double span_s = at_s - moment.at_s;
    moment.energy_j += moment.power_w * span_s;
    moment.rest_j += moment.rest_w * span_s;
    moment.busy_s += moment.busy * span_s;
    moment.memory_busy_s += moment.memory_busy * span_s;
    moment.at_s = at_s;
    return moment;
}
