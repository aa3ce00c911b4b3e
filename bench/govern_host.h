/* A BOINC client and its cards, working through a Queue from event to event. */
#pragma once

#include "govern_queue.h"

enum { HOST_READY_TASKS = 24, HOST_MOST_TASKS = 128, HOST_MOST_X = 8 };

static const double HOST_COLLAPSE = 0.15; /* of the speed, while a card is overcommitted */

/* Ends, and the part of the peak in use. Progress shows only in the two phases on the GPU. */
static const struct {
    double end, memory;
} PHASES[] = {{0.03, 0.1}, {0.47, 1}, {0.53, 0.3}, {0.95, 0.97}, {1, 0.3}};

typedef struct {
    const QueueTask *task;
    int card; /* -1 unless it is running */
    unsigned x, phase;
    bool has_started;
    double done, elapsed_s, saved_done, saved_s;
} Slot;

typedef struct {
    double work_s, energy_j, lost_s;
    double overcommitted_s, crowded_s; /* all of it; the part with more than one task on the card */
    unsigned changes, reversals, restarts, bad_plans;
} Tally;

typedef struct Host Host;
struct Host {
    const Queue *queue;
    bool shares_linger, is_paused;
    bool is_oracle;    /* each card runs the best number of tasks that fits, whatever X is */
    bool least_energy; /* the oracle's aim */
    unsigned oracle_most_x;
    bool oracle_has_one_x; /* for all cards, as BOINC has */
    size_t supply;         /* the tasks of the queue that have arrived */
    void (*on_start)(Host *host, size_t card);
    unsigned x[MOST_APPS];
    int direction[MOST_APPS];
    Slot slots[HOST_MOST_TASKS]; /* those that have started come first */
    size_t count, started, fetched, desktop;
    double now_s, energy_j[MOST_CARDS];
    Tally tally;
};

static inline unsigned slot_app(const Slot *slot)
{
    return slot->task->class_index == GAMMA_CLASS;
}

static inline double slot_mib(const Slot *slot)
{
    return slot->task->peak_mib * PHASES[slot->phase].memory;
}

static inline double slot_fraction(const Slot *slot)
{
    double first = (slot->done - PHASES[0].end) / (PHASES[1].end - PHASES[0].end);
    double second = (slot->done - PHASES[2].end) / (PHASES[3].end - PHASES[2].end);
    return 0.495 * (CLAMP(first, 0, 1) + CLAMP(second, 0, 1));
}

static inline double host_desktop_mib(const Host *host, size_t card)
{
    return card == 0 ? host->queue->desktop_mib[host->desktop] : 0;
}

static inline double host_limit_mib(const Host *host, size_t card)
{
    double total_mib = host->queue->total_mib[card];
    return total_mib - MAX(0.05 * total_mib, 256);
}

static inline double host_demand_mib(const Host *host, size_t card, unsigned *running)
{
    double mib = host_desktop_mib(host, card);
    *running = 0;
    for (size_t i = 0; i < host->started; i++) {
        if (host->slots[i].card == (int)card) {
            mib += slot_mib(&host->slots[i]);
            ++*running;
        }
    }
    return mib;
}

static inline double host_gtt_mib(const Host *host, size_t card)
{
    unsigned running;
    double spilt_mib = host_demand_mib(host, card, &running) - host->queue->total_mib[card];
    return 50 + 20 * running + MAX(0, spilt_mib);
}

static inline void host_preempt(Host *host, Slot *slot)
{
    slot->card = -1;
    if (host->is_oracle)
        return;
    double lost_s = (slot->done - slot->saved_done) * slot->task->alone_s;
    host->tally.lost_s += lost_s;
    host->tally.work_s -= lost_s;
    slot->done = slot->saved_done;
    slot->elapsed_s = slot->saved_s;
    while (slot->phase > 0 && slot->done < PHASES[slot->phase - 1].end)
        slot->phase--;
}

typedef struct {
    double shares, peaks_mib;
    unsigned tasks;
} Load;

static inline bool host_admits(const Host *host, size_t card, const Load *load, const Slot *slot)
{
    if (!host->is_oracle)
        return !host->is_paused && load->shares + 1.0 / slot->x <= 1 + 1e-9;
    const double *rate = host->queue->rate, *power_w = host->queue->power_w;
    unsigned n = load->tasks;
    double gain = rate[n + 1] / rate[n] * (host->least_energy ? power_w[n] / power_w[n + 1] : 1);
    return n == 0 || (gain > 1 && n < host->oracle_most_x &&
                      load->peaks_mib + slot->task->peak_mib <=
                          host_limit_mib(host, card) - host_desktop_mib(host, card));
}

static inline void load_add(Load *load, const Slot *slot)
{
    load->shares += 1.0 / slot->x;
    load->peaks_mib += slot->task->peak_mib;
    load->tasks++;
}

static inline void host_start(Host *host, size_t index, size_t card)
{
    Slot slot = host->slots[index];
    if (!slot.has_started) {
        memmove(&host->slots[host->started + 1], &host->slots[host->started],
                (index - host->started) * sizeof slot);
        index = host->started++;
    }
    slot.card = (int)card;
    slot.has_started = true;
    host->slots[index] = slot;
    if (host->on_start)
        host->on_start(host, card);
}

/* Running tasks keep their cards, oldest first, while their shares fit. Then come those that were
 * pre-empted, then the rest in order of arrival, each to the first card with room for its share. */
static inline void host_fill_cards(Host *host)
{
    while (host->count < MIN(host->started + HOST_READY_TASKS, HOST_MOST_TASKS) &&
           host->fetched < host->supply)
        host->slots[host->count++] = (Slot){
            .task = &g_array_index(host->queue->tasks, QueueTask, host->fetched++), .card = -1};
    Load loads[MOST_CARDS] = {0};
    for (size_t i = 0; i < host->count; i++) {
        Slot *slot = &host->slots[i];
        if (slot->card < 0 || !host->shares_linger)
            slot->x = host->x[slot_app(slot)];
        if (slot->card >= 0 && host_admits(host, slot->card, &loads[slot->card], slot))
            load_add(&loads[slot->card], slot);
        else if (slot->card >= 0)
            host_preempt(host, slot);
    }
    for (size_t i = 0; i < host->count; i++) {
        if (host->slots[i].card >= 0)
            continue;
        size_t card = 0;
        while (card < host->queue->card_count &&
               !host_admits(host, card, &loads[card], &host->slots[i]))
            card++;
        if (card < host->queue->card_count) {
            load_add(&loads[card], &host->slots[i]);
            host_start(host, i, card);
        } else if (host->is_oracle) {
            return;
        }
    }
}

static inline void host_schedule(Host *host)
{
    host->oracle_most_x = HOST_MOST_X;
    for (; host->oracle_has_one_x && host->oracle_most_x > 1; host->oracle_most_x--) {
        Host trial = *host;
        host_fill_cards(&trial);
        size_t running = 0;
        for (size_t i = 0; i < trial.started; i++)
            running += trial.slots[i].card >= 0;
        if (running == host->oracle_most_x * host->queue->card_count)
            break;
    }
    host_fill_cards(host);
}

static inline Host host_new(const Queue *queue, unsigned x)
{
    return (Host){.queue = queue, .x = {x, x}, .supply = queue->tasks->len};
}

static inline void host_set_x(Host *host, size_t app, unsigned x)
{
    if (x == host->x[app])
        return;
    int direction = x > host->x[app] ? 1 : -1;
    host->tally.changes++;
    host->tally.reversals += direction == -host->direction[app];
    host->direction[app] = direction;
    host->x[app] = x;
}

static inline void host_remove(Host *host, size_t index)
{
    memmove(&host->slots[index], &host->slots[index + 1],
            (--host->count - index) * sizeof host->slots[0]);
    host->started--;
}

/* True if a task ended. `speeds` are in seconds of running alone per second. */
static inline bool host_work(Host *host, const double *speeds, double step_s)
{
    bool has_ended = false;
    for (size_t i = host->started; i-- > 0;) {
        Slot *slot = &host->slots[i];
        if (slot->card < 0)
            continue;
        double per_s = speeds[slot->card] / slot->task->alone_s;
        host->tally.work_s += speeds[slot->card] * step_s;
        slot->done += per_s * step_s;
        slot->elapsed_s += step_s;
        if (slot->elapsed_s - slot->saved_s >= host->queue->checkpoint_s) {
            double since_s = fmod(slot->elapsed_s - slot->saved_s, host->queue->checkpoint_s);
            slot->saved_s = slot->elapsed_s - since_s;
            slot->saved_done = slot->done - per_s * since_s;
        }
        if (slot->done >= PHASES[slot->phase].end - 1e-9 && ++slot->phase == G_N_ELEMENTS(PHASES)) {
            host_remove(host, i);
            has_ended = true;
        }
    }
    return has_ended;
}

static inline void host_run_until(Host *host, double until_s)
{
    const Queue *queue = host->queue;
    while (host->now_s < until_s) {
        double speeds[MOST_CARDS] = {0}, power_w[MOST_CARDS] = {0};
        bool is_over = false, is_crowded = false;
        for (size_t card = 0; card < queue->card_count; card++) {
            unsigned running;
            bool is_full = host_demand_mib(host, card, &running) > queue->total_mib[card];
            speeds[card] = queue->speed[card] * queue->rate[running] / MAX(1, running) *
                           (is_full ? HOST_COLLAPSE : 1);
            power_w[card] = queue->power_w[running];
            is_over |= is_full;
            is_crowded |= is_full && running > 1;
        }
        double next_s = MIN(until_s, queue->desktop_until_s[host->desktop]);
        for (size_t i = 0; i < host->started; i++) {
            const Slot *slot = &host->slots[i];
            double left_s = (PHASES[slot->phase].end - slot->done) * slot->task->alone_s;
            if (slot->card >= 0)
                next_s = MIN(next_s, host->now_s + left_s / speeds[slot->card]);
        }
        double step_s = next_s - host->now_s;
        host->now_s = next_s;
        host->tally.overcommitted_s += is_over ? step_s : 0;
        host->tally.crowded_s += is_crowded ? step_s : 0;
        for (size_t card = 0; card < queue->card_count; card++) {
            host->energy_j[card] += power_w[card] * step_s;
            host->tally.energy_j += power_w[card] * step_s;
        }
        bool desktop_changes = next_s >= queue->desktop_until_s[host->desktop];
        host->desktop += desktop_changes;
        if (host_work(host, speeds, step_s) || desktop_changes)
            host_schedule(host);
    }
}
