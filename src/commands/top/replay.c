#include "commands/top/replay.h"

#include "base/clock.h"
#include "logs/log_cells.h"
#include "tabular/csv_reader.h"
#include "tabular/number_text.h"

static const double SHORTEST_FRAME_S = 0.1, LONGEST_FRAME_S = 1, GAP_PLAYS_S = 3;

/* The rows of one tick may have times that differ by a little. In steps. */
static const double SLACK = 0.25;

static const LogReading GRAPH_READINGS[GRAPH_COUNT] = {LOG_GPU_UTIL, LOG_MEM_USED, LOG_POWER,
                                                       LOG_CLOCK};

typedef struct {
    Source source;
    ReplayIndex *index;
    double at_s;     /* on the index */
    double played_s; /* the monotonic time to which that belongs */
    double speed;    /* since then; 0 if it stood still */
} Replay;

static bool covers(const Frame *frame, double at_s, double step_s)
{
    return frame && (known(frame->until_s) || at_s < frame->at_s + step_s);
}

/* monitor_gpu.sh lists the processes of every GPU in each row, by UUIDs that it never explains. */
static void add_processes(HostView *view, const ReplayHost *host, const LogGpu *gpu,
                          const char *text)
{
    view->processes_known |= g_str_equal(text, "none") || !number_is_missing(slice_of(text));
    bool repeats = view->processes->len > 0;
    for (const char *at = text, *stop; *at; at = stop + (*stop != '\0')) {
        stop = strchrnul(at, ';');
        ProcessListing listing;
        if (!process_listing_parse(slice_trimmed(at, stop), &listing))
            continue;
        bool is_own = *gpu->id || listing.gpu_id.length == 0 || host->gpus->len == 1;
        if (!is_own && repeats)
            return;
        g_autofree char *name = csv_text(listing.name);
        ProcessView process = {(int)listing.pid,
                               is_own ? gpu->index : -1,
                               -1,
                               listing.mem_mib,
                               NAN,
                               NAN,
                               "",
                               host_view_keep(view, name),
                               ""};
        g_array_append_val(view->processes, process);
    }
}

static void fill_history(Replay *replay, const ReplayHost *host, const ReplayGpu *played,
                         CardView *card)
{
    /* Older points lie on a grid, so that the graph scrolls and does not shimmer. */
    double now = (replay->at_s - host->start_s) / host->step_s + SLACK;
    for (int age = 0; age < HISTORY_LENGTH; age++) {
        double at_s = host->start_s + (age ? floor(now) - age + SLACK : now) * host->step_s;
        const Frame *frame = replay_index_frame(replay->index, played, at_s);
        for (Graph graph = 0; graph < GRAPH_COUNT && covers(frame, at_s, host->step_s); graph++)
            card->graph[graph][age] = frame->value[GRAPH_READINGS[graph]];
    }
    for (Graph graph = GRAPH_MEMORY; graph < GRAPH_COUNT; graph++)
        card->scale[graph] = played->peak[GRAPH_READINGS[graph]];
}

static void add_card(Replay *replay, const ReplayHost *host, const ReplayGpu *played,
                     HostView *view)
{
    g_array_set_size(view->cards, view->cards->len + 1);
    CardView *card = host_view_card(view, (int)view->cards->len - 1);
    card_view_init(card);
    card->index = played->gpu->index;
    card->name = played->gpu->name;
    card->id = played->gpu->id;
    fill_history(replay, host, played, card);

    double at_s = replay->at_s + SLACK * host->step_s;
    const Frame *frame = replay_index_frame(replay->index, played, at_s);
    bool is_present = covers(frame, at_s, host->step_s);
    card->absence = is_present ? NULL : "not in the log at this time";
    if (!frame)
        return;
    card->energy_j = frame->energy_j;
    card->energy_partial = frame->energy_partial;
    if (known(frame->wall_s) && (is_present || !*view->time.text)) {
        LogTime time = {.wall_s = frame->wall_s + (is_present ? 0 : replay->at_s - frame->at_s),
                        .has_date = frame->has_date};
        view->time = log_time_label(&time);
    }
    if (!is_present)
        return;
    for (Graph graph = 0; graph < GRAPH_COUNT; graph++)
        card->value[GRAPH_METRICS[graph]] = frame->value[GRAPH_READINGS[graph]];
    card->value[METRIC_TEMP] = frame->value[LOG_TEMP];
    card->value[METRIC_THROTTLE] = frame->throttle < 0 ? NAN : (double)frame->throttle;
    view->cpu_pct = frame->value[LOG_CPU];
    g_autofree char *processes = replay_index_text(replay->index, frame->processes);
    add_processes(view, host, played->gpu, processes);
}

/* When the host is next in the log, if it is not there now. */
static double gap_end_s(Replay *replay, const ReplayHost *host)
{
    double at_s = replay->at_s + SLACK * host->step_s, end_s = host->end_s;
    for (guint i = 0; i < host->gpus->len; i++) {
        if (covers(replay_index_frame(replay->index, host->gpus->pdata[i], at_s), at_s,
                   host->step_s))
            return NAN;
        end_s = fmin(end_s, replay_index_next_s(replay->index, host->gpus->pdata[i], at_s));
    }
    return end_s;
}

static void move(Replay *replay, const ReplayHost *host, Controls *controls)
{
    double now_s = clock_now_s();
    bool seeks = controls->seek_steps != 0 || controls->seek_share != 0;
    replay->at_s += (now_s - replay->played_s) * replay->speed;
    replay->played_s = now_s;
    replay->at_s = CLAMP(replay->at_s, host->start_s, host->end_s);
    replay->at_s +=
        controls->seek_steps * host->step_s + controls->seek_share * (host->end_s - host->start_s);
    replay->at_s = CLAMP(replay->at_s, host->start_s, host->end_s);
    controls->seek_steps = controls->seek_share = 0;

    bool plays = !controls->paused && replay->at_s < host->end_s;
    /* Nobody should have to sit through a night in which nothing was logged. */
    if (plays && replay->speed > 0 && !seeks)
        replay->at_s = fmax(replay->at_s, gap_end_s(replay, host) - GAP_PLAYS_S * controls->speed);
    replay->speed = plays ? controls->speed : 0;
    double frame_s = CLAMP(host->step_s / controls->speed, SHORTEST_FRAME_S, LONGEST_FRAME_S);
    replay->source.due_s = plays ? now_s + frame_s : INFINITY;
}

static bool advance(Source *source, HostView *view, Controls *controls,
                    G_GNUC_UNUSED const VisibleMetrics *visible, GError **error)
{
    Replay *replay = (Replay *)source;
    const GArray *hosts = replay_index_hosts(replay->index);
    const ReplayHost *host = &g_array_index(hosts, ReplayHost, controls->host);
    move(replay, host, controls);

    host_view_empty(view);
    view->is_replay = true;
    view->host = ((ReplayGpu *)host->gpus->pdata[0])->gpu->host;
    view->host_number = controls->host;
    view->host_count = hosts->len;
    view->time = (Label){""};
    view->step_s = host->step_s;
    view->elapsed_s = replay->at_s - host->start_s;
    view->length_s = host->end_s - host->start_s;
    for (guint i = 0; i < host->gpus->len; i++)
        add_card(replay, host, host->gpus->pdata[i], view);
    return replay_index_check(replay->index, error);
}

static void replay_free(Source *source)
{
    g_free(source);
}

Source *replay_new(ReplayIndex *index)
{
    Replay *replay = g_new(Replay, 1);
    *replay = (Replay){.source = {advance, replay_free, 0}, .index = index, .at_s = -INFINITY};
    return &replay->source;
}
