#include "commands/top/live.h"

#include "base/clock.h"
#include "commands/top/process_info.h"
#include "device/cpu.h"
#include "process/proc.h"
#include "sample/energy.h"
#include "sample/ticker.h"

#include <string.h>

/* The keys wait no longer than the first; slow GPUs are looked at again after the second. */
static const double PATIENCE_S = 0.02, LOOK_AGAIN_S = 0.05, LONGEST_WAIT_S = 0.4;

/* Graphs and totals need these whatever is on the screen. */
static const MetricSet ALWAYS = METRIC_BIT(METRIC_GPU_UTIL) | METRIC_BIT(METRIC_MEM_USED) |
                                METRIC_BIT(METRIC_MEM_TOTAL) | METRIC_BIT(METRIC_POWER) |
                                METRIC_BIT(METRIC_POWER_CAP) | METRIC_BIT(METRIC_ENERGY) |
                                METRIC_BIT(METRIC_CLOCK) | METRIC_BIT(METRIC_TEMP) |
                                METRIC_BIT(METRIC_THROTTLE) | METRIC_BIT(METRIC_PROCESSES);

typedef struct {
    CardView card;
    EnergyTally tally;
} Track;

typedef struct {
    Source source;
    const GPtrArray *gpus;
    Track *tracks;
    ProcessInfo *process_info;
    Cpu cpu;
    Ticker ticker;
    guint64 drawn_tick; /* that of the traces' newest point */
    double asked_s;     /* unknown unless answers are awaited */
    bool unshown;
} Live;

static void ask(Live *live, const VisibleMetrics *visible)
{
    live->asked_s = clock_now_s();
    g_autoptr(GPtrArray) most = g_ptr_array_new();
    g_autoptr(GPtrArray) chosen = g_ptr_array_new();
    for (guint i = 0; i < live->gpus->len; i++)
        g_ptr_array_add(visible->of_chosen && (int)i == visible->chosen ? chosen : most,
                        live->gpus->pdata[i]);
    if (chosen->len > 0)
        gpus_ask(chosen, ALWAYS | visible->of_all | visible->of_chosen);
    if (most->len > 0)
        gpus_ask(most, ALWAYS | visible->of_all);
}

static bool all_answered(const Live *live)
{
    for (guint i = 0; i < live->gpus->len; i++)
        if (((Gpu *)live->gpus->pdata[i])->reading.at_s < live->asked_s)
            return false;
    return true;
}

static void extend_traces(CardView *card, const Gpu *gpu, guint64 ticks)
{
    const double limits[GRAPH_COUNT] = {100, card->value[METRIC_MEM_TOTAL],
                                        card->value[METRIC_POWER_CAP], gpu->info.top_clock_mhz};
    size_t shift = MIN(ticks, HISTORY_LENGTH);
    for (Graph graph = 0; graph < GRAPH_COUNT; graph++) {
        float *points = card->graph[graph];
        double value = card->value[GRAPH_METRICS[graph]];
        memmove(points + shift, points, (HISTORY_LENGTH - shift) * sizeof *points);
        for (size_t i = 0; i < shift; i++)
            points[i] = NAN;
        points[0] = gpu->fresh ? (float)value : NAN;
        card->scale[graph] = limits[graph] > 0 ? limits[graph] : fmax(card->scale[graph], value);
    }
}

static void take_reading(Track *track, const Gpu *gpu, guint64 ticks)
{
    CardView *card = &track->card;
    const Reading *reading = &gpu->reading;
    card->index = gpu->index;
    card->absence = reading->state == GPU_OK ? NULL : reading_state_name(reading->state);
    card->cause = reading->state == GPU_LOST ? reading->problem ?: "" : NULL;
    memcpy(card->value, reading->value, sizeof card->value);
    memcpy(card->instances, reading->instances, sizeof card->instances);
    card->instance_count = (int)fmin(fmax(reading->value[METRIC_INSTANCES], 0), MAX_MIG_INSTANCES);
    extend_traces(card, gpu, ticks);
    if (gpu->fresh && !(reading->at_s <= track->tally.track.last.at_s))
        energy_tally_add(&track->tally, energy_sample_of(reading));
    card->energy_j = track->tally.joules;
    card->energy_partial = track->tally.partial;
}

static void take_readings(Live *live)
{
    for (guint i = 0; i < live->gpus->len; i++)
        take_reading(&live->tracks[i], live->gpus->pdata[i],
                     live->ticker.number - live->drawn_tick);
    live->drawn_tick = live->ticker.number;
    process_info_take(live->process_info, live->gpus);
    cpu_read(&live->cpu);
    live->unshown = true;
}

static void show(Live *live, HostView *view)
{
    host_view_empty(view);
    view->host = host_view_keep(view, process_host_name());
    view->time = units_label("%s", strchr(clock_local_label(clock_unix_s()).text, ' ') + 1);
    view->step_s = live->ticker.interval_s;
    view->elapsed_s = (double)live->drawn_tick * view->step_s;
    view->cpu_pct = live->drawn_tick > 0 ? live->cpu.usage_pct : NAN;
    for (guint i = 0; i < live->gpus->len; i++) {
        const Gpu *gpu = live->gpus->pdata[i];
        g_array_append_val(view->cards, live->tracks[i].card);
        CardView *card = host_view_card(view, i);
        card->name = host_view_keep(view, gpu_name(gpu));
        card->id = host_view_keep(view, gpu->info.uuid);
        card->pci_address = host_view_keep(view, gpu->info.pci_address);
    }
    process_info_show(live->process_info, live->gpus, view);
    live->unshown = false;
}

static void sample(Live *live, const VisibleMetrics *visible)
{
    bool is_new = !known(live->asked_s);
    if (is_new) {
        ticker_catch_up(&live->ticker, clock_now_s());
        live->source.due_s = ticker_due_s(&live->ticker);
        if (clock_now_s() < live->source.due_s)
            return;
        ask(live, visible);
    }
    gpus_await(live->gpus, is_new ? PATIENCE_S : 0);
    double now_s = clock_now_s();
    double last_s = live->asked_s + fmin(live->ticker.interval_s / 2, LONGEST_WAIT_S);
    if (!all_answered(live) && now_s < last_s) {
        live->source.due_s = fmin(now_s + LOOK_AGAIN_S, last_s);
        return;
    }
    take_readings(live);
    live->asked_s = NAN;
    ticker_advance(&live->ticker, now_s);
    live->source.due_s = ticker_due_s(&live->ticker);
}

static bool advance(Source *source, HostView *view, Controls *controls,
                    const VisibleMetrics *visible, G_GNUC_UNUSED GError **error)
{
    Live *live = (Live *)source;
    if (clock_now_s() >= source->due_s)
        sample(live, visible);
    bool shows = live->unshown && !controls->paused;
    if (shows)
        show(live, view);
    return shows;
}

static void live_free(Source *source)
{
    Live *live = (Live *)source;
    process_info_free(live->process_info);
    cpu_close(&live->cpu);
    g_free(live->tracks);
    g_free(live);
}

Source *live_source_new(const GPtrArray *gpus, const char *sysroot, double interval_s)
{
    Live *live = g_new(Live, 1);
    *live = (Live){
        .source = {advance, live_free, 0},
        .gpus = gpus,
        .tracks = g_new(Track, gpus->len),
        .process_info = process_info_new(sysroot),
        .ticker = {clock_now_s(), interval_s, 1},
        .asked_s = NAN,
    };
    cpu_open(&live->cpu);
    /* The readings from opening the GPUs make the first picture. */
    for (guint i = 0; i < gpus->len; i++) {
        card_view_init(&live->tracks[i].card);
        energy_tally_init(&live->tracks[i].tally, fmax(4 * interval_s, GPU_PATIENCE_S));
        take_reading(&live->tracks[i], gpus->pdata[i], 0);
    }
    process_info_take(live->process_info, gpus);
    live->unshown = true;
    return &live->source;
}
