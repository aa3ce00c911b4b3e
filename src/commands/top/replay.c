#include "commands/top/replay.h"

#include "base/clock.h"
#include "logs/process_tally.h"
#include "tabular/csv_reader.h"
#include "tabular/number_text.h"

static const double SHORTEST_FRAME_S = 0.1, LONGEST_FRAME_S = 1, GAP_PLAYS_S = 3;

/* The rows of one tick may have times that differ by a little. In steps. */
static const double SLACK = 0.25;

static const LogReading TRACE_READINGS[TRACE_COUNT] = {LOG_GPU_UTIL, LOG_MEM_USED, LOG_POWER,
                                                       LOG_CLOCK};

typedef struct {
    Source source;
    Reel *reel;
    double at_s;     /* on the reel */
    double played_s; /* the monotonic time to which that belongs */
    double speed;    /* since then; 0 if it stood still */
} Replay;

static bool covers(const Frame *frame, double at_s, double step_s)
{
    return frame && (known(frame->until_s) || at_s < frame->at_s + step_s);
}

/* monitor_gpu.sh lists the processes of every GPU in each row, by UUIDs that it never explains. */
static void add_occupants(Scene *scene, const ReelHost *host, const LogGpu *gpu, const char *text)
{
    scene->occupants_known |= g_str_equal(text, "none") || !number_is_missing(slice_of(text));
    bool repeats = scene->occupants->len > 0;
    for (const char *at = text, *stop; *at; at = stop + (*stop != '\0')) {
        stop = strchrnul(at, ';');
        ProcessListing listing;
        if (!process_listing_parse(slice_trimmed(at, stop), &listing))
            continue;
        bool is_own = *gpu->id || listing.gpu_id.length == 0 || host->strips->len == 1;
        if (!is_own && repeats)
            return;
        g_autofree char *name = csv_text(listing.name);
        Occupant occupant = {(int)listing.pid,
                             is_own ? gpu->index : -1,
                             -1,
                             listing.mem_mib,
                             NAN,
                             NAN,
                             "",
                             scene_keep(scene, name),
                             ""};
        g_array_append_val(scene->occupants, occupant);
    }
}

static void fill_traces(Replay *replay, const ReelHost *host, const Strip *strip, Card *card)
{
    /* Older points lie on a grid, so that the graph scrolls and does not shimmer. */
    double now = (replay->at_s - host->start_s) / host->step_s + SLACK;
    for (int age = 0; age < TRACE_LENGTH; age++) {
        double at_s = host->start_s + (age ? floor(now) - age + SLACK : now) * host->step_s;
        const Frame *frame = reel_frame(replay->reel, strip, at_s);
        for (Trace trace = 0; trace < TRACE_COUNT && covers(frame, at_s, host->step_s); trace++)
            card->trace[trace][age] = frame->value[TRACE_READINGS[trace]];
    }
    for (Trace trace = TRACE_MEMORY; trace < TRACE_COUNT; trace++)
        card->scale[trace] = strip->peak[TRACE_READINGS[trace]];
}

static void add_card(Replay *replay, const ReelHost *host, const Strip *strip, Scene *scene)
{
    g_array_set_size(scene->cards, scene->cards->len + 1);
    Card *card = scene_card(scene, (int)scene->cards->len - 1);
    card_init(card);
    card->index = strip->gpu->index;
    card->name = strip->gpu->name;
    card->id = strip->gpu->id;
    fill_traces(replay, host, strip, card);

    double at_s = replay->at_s + SLACK * host->step_s;
    const Frame *frame = reel_frame(replay->reel, strip, at_s);
    bool is_present = covers(frame, at_s, host->step_s);
    card->absence = is_present ? NULL : "not in the log at this time";
    if (!frame)
        return;
    card->energy_j = frame->energy_j;
    card->energy_partial = frame->energy_partial;
    if (known(frame->wall_s) && (is_present || !*scene->time.text)) {
        LogTime time = {.wall_s = frame->wall_s + (is_present ? 0 : replay->at_s - frame->at_s),
                        .has_date = frame->has_date};
        scene->time = log_time_label(&time);
    }
    if (!is_present)
        return;
    for (Trace trace = 0; trace < TRACE_COUNT; trace++)
        card->value[TRACE_METRICS[trace]] = frame->value[TRACE_READINGS[trace]];
    card->value[METRIC_TEMP] = frame->value[LOG_TEMP];
    card->value[METRIC_THROTTLE] = frame->throttle < 0 ? NAN : (double)frame->throttle;
    scene->cpu_pct = frame->value[LOG_CPU];
    g_autofree char *processes = reel_text(replay->reel, frame->processes);
    add_occupants(scene, host, strip->gpu, processes);
}

/* When the host is next in the log, if it is not there now. */
static double gap_end_s(Replay *replay, const ReelHost *host)
{
    double at_s = replay->at_s + SLACK * host->step_s, end_s = host->end_s;
    for (guint i = 0; i < host->strips->len; i++) {
        if (covers(reel_frame(replay->reel, host->strips->pdata[i], at_s), at_s, host->step_s))
            return NAN;
        end_s = fmin(end_s, reel_next_s(replay->reel, host->strips->pdata[i], at_s));
    }
    return end_s;
}

static void move(Replay *replay, const ReelHost *host, Controls *controls)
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

static bool advance(Source *source, Scene *scene, Controls *controls,
                    G_GNUC_UNUSED const Needs *needs, GError **error)
{
    Replay *replay = (Replay *)source;
    const GArray *hosts = reel_hosts(replay->reel);
    const ReelHost *host = &g_array_index(hosts, ReelHost, controls->host);
    move(replay, host, controls);

    scene_empty(scene);
    scene->is_replay = true;
    scene->host = ((Strip *)host->strips->pdata[0])->gpu->host;
    scene->host_number = controls->host;
    scene->host_count = hosts->len;
    scene->time = (Label){""};
    scene->step_s = host->step_s;
    scene->elapsed_s = replay->at_s - host->start_s;
    scene->length_s = host->end_s - host->start_s;
    for (guint i = 0; i < host->strips->len; i++)
        add_card(replay, host, host->strips->pdata[i], scene);
    return reel_check(replay->reel, error);
}

static void replay_free(Source *source)
{
    g_free(source);
}

Source *replay_new(Reel *reel)
{
    Replay *replay = g_new(Replay, 1);
    *replay = (Replay){.source = {advance, replay_free, 0}, .reel = reel, .at_s = -INFINITY};
    return &replay->source;
}
