#include "model/history.h"

void history_add(History *history, double at_s, double power_w, double busy)
{
    Moment change = {.at_s = at_s};
    if (history->count > 0) {
        change = history_at(history, at_s);
        if (change.power_w == power_w && change.busy == busy)
            return;
    }
    change.power_w = power_w;
    change.busy = busy;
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
    moment.energy_j += moment.power_w * (at_s - moment.at_s);
    moment.busy_s += moment.busy * (at_s - moment.at_s);
    moment.at_s = at_s;
    return moment;
}
