#include "commands/serve/tracker.h"

#include "job/accumulator.h"

#include <string.h>

/* A GPU that is too slow for a glance is left to its readings for this long. */
static const double RESPITE_S = 10;

static void keep_reading(Tracker *tracker)
{
    const Reading *reading = &tracker->gpu->reading;
    GArray *processes = g_array_set_size(tracker->reading.processes, 0);
    tracker->reading = *reading;
    tracker->reading.processes =
        g_array_append_vals(processes, reading->processes->data, reading->processes->len);
}

Tracker *tracker_new(const Gpu *gpu, double interval_s)
{
    Tracker *tracker = g_new0(Tracker, 1);
    tracker->gpu = gpu;
    energy_tally_init(&tracker->energy, fmax(4 * interval_s, WATCH_LONGEST_STEP_S));
    reading_init(&tracker->reading);
    keep_reading(tracker);
    return tracker;
}

void tracker_free(Tracker *tracker)
{
    reading_clear(&tracker->reading);
    g_free(tracker);
}

static void announce(const Gpu *gpu, Notify notify)
{
    if (gpu->reading.state == GPU_LOST)
        notify("GPU %d is lost: %s", gpu->index, gpu->reading.problem);
    else
        notify("GPU %d is no longer lost", gpu->index);
}

void tracker_take_reading(Tracker *tracker, Notify notify)
{
    const Gpu *gpu = tracker->gpu;
    if (!gpu->fresh) {
        /* A glance would collect the reading that is under way. */
        tracker->glance_from_s = INFINITY;
        return;
    }
    if (isinf(tracker->glance_from_s))
        tracker->glance_from_s = gpu->reading.at_s + RESPITE_S;
    energy_tally_add(&tracker->energy, energy_sample_of(&gpu->reading));
    bool may_be_glance = tracker->glance_is_late && gpu->reading.state == GPU_OK;
    tracker->glance_is_late = false;
    if (may_be_glance)
        return;
    if ((gpu->reading.state == GPU_LOST) != (tracker->reading.state == GPU_LOST))
        announce(gpu, notify);
    keep_reading(tracker);
}

bool tracker_wants_glance(const Tracker *tracker, double now_s)
{
    return !tracker->energy.proven && known(tracker->energy.track.last.power_w) &&
           now_s >= tracker->glance_from_s;
}

void tracker_take_glance(Tracker *tracker, double now_s)
{
    tracker->glance_is_late = !tracker->gpu->fresh;
    if (tracker->glance_is_late)
        tracker->glance_from_s = now_s + RESPITE_S;
    else
        energy_tally_add(&tracker->energy, energy_sample_of(&tracker->gpu->reading));
}

Card tracker_card(const Tracker *tracker, MetricSet shown, double oldest_s)
{
    const Gpu *gpu = tracker->gpu;
    const Reading *reading = &tracker->reading;
    const EnergyTally *energy = &tracker->energy;
    bool fresh = reading->state == GPU_OK && reading->at_s >= oldest_s;
    bool measured = known(reading->value[METRIC_POWER]) || known(reading->value[METRIC_ENERGY]);
    Card card = {
        .index = gpu->index,
        .vendor = gpu->backend->vendor,
        .name = gpu_name(gpu),
        .pci_address = gpu->info.pci_address,
        .state = reading->state,
        .energy_j = fresh && measured ? energy->joules : NAN,
        .energy_partial = energy->partial,
        .energy_on_counter = energy->on_counter,
    };
    for (Metric metric = 0; metric < METRIC_COUNT; metric++)
        card.value[metric] = fresh && metric_in(shown, metric) ? reading->value[metric] : NAN;
    if (!energy->proven && !energy->on_counter)
        card.value[METRIC_ENERGY] = NAN;
    if (known(card.value[METRIC_INSTANCES]))
        card.instance_count = (unsigned)MIN(card.value[METRIC_INSTANCES], MAX_MIG_INSTANCES);
    memcpy(card.instances, reading->instances, sizeof card.instances);
    return card;
}
