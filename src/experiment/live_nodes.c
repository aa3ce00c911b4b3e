#include "experiment/live_nodes.h"

#include "base/clock.h"
#include "experiment/nodes.h"

/* Samples thin out over many nodes, since the controller hears them all. */
static const double SHORTEST_STEP_S = 0.1, LONGEST_STEP_S = 0.25, STEP_PER_NODE_S = 0.001;

/* Energy is added up for a moment that lies a step and this much back, of which all have told. */
static const double TRAVEL_S = 0.08;

/* Two machines' clocks drift apart by less than this share. */
static const double MOST_DRIFT = 2e-4;

/* Nothing is known to be in force on a node that has been silent for so long. */
static const double STALE_S = 2;

enum { KEPT_SAMPLES = 8 };

typedef struct {
    NodeSample last;
    double offset_s; /* our clock less the node's, by the sample that travelled fastest */
    struct {
        double at_s, energy_j;
    } past[KEPT_SAMPLES]; /* the latest first */
    unsigned kept;
} Stream;

struct LiveNodes {
    Nodes *nodes;
    Stream *streams;
    guint count;
    double step_s, watched_s, busy_s;
    unsigned changes;
    bool has_let_take;
};

#define EACH_STREAM(stream, live) \
    for (Stream *stream = (live)->streams; stream < (live)->streams + (live)->count; stream++)

static const JsonField SAMPLE_FIELDS[] = {
    {"at_s", offsetof(NodeSample, at_s)},
    {"used_j", offsetof(NodeSample, used_j)},
    {"limit_mhz", offsetof(NodeSample, limit_mhz)},
    {"energy_j", offsetof(NodeSample, reading.energy_j)},
    {"lag_s", offsetof(NodeSample, reading.lag_s)},
    {"power_w", offsetof(NodeSample, reading.power_w)},
    {"idle_w", offsetof(NodeSample, reading.idle_w)},
    {"busy", offsetof(NodeSample, reading.busy)},
    {"clock_mhz", offsetof(NodeSample, reading.clock_mhz)},
    {"load_mhz", offsetof(NodeSample, reading.load_mhz)},
    {NULL, 0},
};

static const JsonField ACTIVITY_FIELDS[] = {
    {"busy", offsetof(GpuActivity, busy)},
    {"memory", offsetof(GpuActivity, memory)},
    {"dram", offsetof(GpuActivity, dram)},
    {"math", offsetof(GpuActivity, math)},
    {"clock_mhz", offsetof(GpuActivity, clock_mhz)},
    {"power_w", offsetof(GpuActivity, power_w)},
    {NULL, 0},
};

json_t *node_sample_to_json(const NodeSample *sample)
{
    const LiveReading *reading = &sample->reading;
    json_t *object =
        json_pack("{si si si sb sb sb so so}", "count", reading->count, "working", reading->working,
                  "changes", sample->changes, "acted", reading->has_acted, "awaits_top",
                  reading->awaits_top, "can_judge", sample->can_judge, "complaint",
                  json_text(sample->complaint), "covers", json_text(sample->covers));
    json_t *activity = json_array();
    for (unsigned i = 0; i < MIN(reading->count, LIVE_MOST_GPUS); i++)
        json_array_append_new(activity,
                              json_put_fields(json_object(), ACTIVITY_FIELDS, &reading->gpus[i]));
    json_object_set_new(object, "activity", activity);
    json_object_set_new(object, "seen", json_boolean(reading->is_seen));
    return json_put_fields(object, SAMPLE_FIELDS, sample);
}

static NodeSample sample_from_json(const json_t *object)
{
    NodeSample sample = {
        .reading = {.count = json_integer_value(json_object_get(object, "count")),
                    .working = json_integer_value(json_object_get(object, "working")),
                    .has_acted = json_is_true(json_object_get(object, "acted")),
                    .awaits_top = json_is_true(json_object_get(object, "awaits_top"))},
        .changes = json_integer_value(json_object_get(object, "changes")),
        .can_judge = json_is_true(json_object_get(object, "can_judge")),
        .complaint = json_interned(object, "complaint"),
        .covers = json_interned(object, "covers") ?: ""};
    json_get_fields(object, SAMPLE_FIELDS, &sample);
    const json_t *activity = json_object_get(object, "activity");
    for (size_t i = 0; i < MIN(json_array_size(activity), LIVE_MOST_GPUS); i++)
        json_get_fields(json_array_get(activity, i), ACTIVITY_FIELDS, &sample.reading.gpus[i]);
    sample.reading.is_seen = json_is_true(json_object_get(object, "seen"));
    return sample;
}

LiveNodes *live_nodes_new(Nodes *nodes)
{
    guint count = nodes_count(nodes);
    LiveNodes *live = g_new(LiveNodes, 1);
    *live = (LiveNodes){.nodes = nodes,
                        .streams = g_new0(Stream, count),
                        .count = count,
                        .step_s = CLAMP(count * STEP_PER_NODE_S, SHORTEST_STEP_S, LONGEST_STEP_S),
                        .watched_s = NAN};
    EACH_STREAM (stream, live)
        stream->offset_s = NAN;
    return live;
}

void live_nodes_free(LiveNodes *live)
{
    g_free(live->streams);
    g_free(live);
}

static void hear_sample(void *data, guint node, const json_t *object)
{
    Stream *stream = &((LiveNodes *)data)->streams[node];
    NodeSample sample = sample_from_json(object);
    double drift_s = MOST_DRIFT * (sample.at_s - stream->last.at_s);
    stream->offset_s = min_known(stream->offset_s + drift_s, clock_now_s() - sample.at_s);
    stream->last = sample;
    stream->kept = MIN(stream->kept + 1, KEPT_SAMPLES);
    for (unsigned i = stream->kept - 1; i > 0; i--)
        stream->past[i] = stream->past[i - 1];
    stream->past[0].at_s = sample.at_s;
    stream->past[0].energy_j = sample.reading.energy_j;
}

Run *live_nodes_measure(LiveNodes *live, SensorSet *sensors, const RunSpec *spec,
                        const Usage *usage, GError **error)
{
    SampleListener listener = {live->step_s, hear_sample, live};
    return nodes_measure_live(live->nodes, sensors, spec, usage, &listener, error);
}

/* By how much a time on our clock is after the node's last sample. */
static double since_last_s(const Stream *stream, double at_s)
{
    return at_s - stream->offset_s - stream->last.at_s;
}

/* After its last sample, the power is taken to go on. */
static double energy_at(const Stream *stream, double at_s)
{
    if (since_last_s(stream, at_s) >= 0 || stream->kept == 1)
        return stream->last.reading.energy_j +
               stream->last.reading.power_w * since_last_s(stream, at_s);
    double its_s = at_s - stream->offset_s;
    unsigned i = 1;
    while (i + 1 < stream->kept && stream->past[i].at_s > its_s)
        i++;
    double share =
        (its_s - stream->past[i].at_s) / (stream->past[i - 1].at_s - stream->past[i].at_s);
    return stream->past[i].energy_j +
           share * (stream->past[i - 1].energy_j - stream->past[i].energy_j);
}

static bool is_working(const Stream *stream)
{
    return stream->last.reading.working > 0;
}

static bool is_up_to_date(const LiveNodes *live, const Stream *stream)
{
    return stream->last.changes == live->changes && since_last_s(stream, clock_now_s()) < STALE_S;
}

static void add_node(const LiveNodes *live, const Stream *stream, double now_s, LiveReading *all)
{
    const LiveReading *one = &stream->last.reading;
    if (one->busy >= all->busy && known(one->clock_mhz))
        all->clock_mhz = one->clock_mhz;
    all->busy = fmax(all->busy, one->busy);
    all->is_seen |= one->is_seen;
    if (one->count == 0)
        return;
    double delay_s = live->step_s + TRAVEL_S;
    for (unsigned i = 0; i < LIVE_MOST_GPUS; i++)
        live_reading_note_activity(all, all->count + i, &one->gpus[i]);
    all->count += one->count;
    all->working += one->working;
    all->energy_j += energy_at(stream, now_s - delay_s);
    all->lag_s = fmax(all->lag_s, one->lag_s + delay_s);
    all->power_w += one->power_w;
    all->idle_w += one->idle_w;
    if (!is_working(stream))
        return;
    all->load_mhz = max_known(all->load_mhz, one->load_mhz);
    all->has_acted &= one->has_acted && is_up_to_date(live, stream);
    all->awaits_top |= one->awaits_top;
}

bool live_nodes_watch(LiveNodes *live, bool may_take, LiveReading *reading, GError **error)
{
    if (!nodes_check_control(live->nodes, error))
        return false;
    if (may_take && !live->has_let_take)
        nodes_tell(live->nodes, json_pack("{ss}", "do", "take"));
    live->has_let_take |= may_take;
    double now_s = clock_now_s();
    *reading = (LiveReading){.clock_mhz = NAN, .load_mhz = NAN, .has_acted = true};
    EACH_STREAM (stream, live)
        if (stream->kept > 0)
            add_node(live, stream, now_s, reading);
    reading->busy_s = live->busy_s += max_known(now_s - live->watched_s, 0) * reading->busy;
    live->watched_s = now_s;
    return true;
}

void live_nodes_steer(LiveNodes *live, const Settings *settings)
{
    nodes_tell(live->nodes, json_pack("{ss si so}", "do", "steer", "changes", ++live->changes,
                                      "settings", settings_to_json(settings)));
}

/* A node that is idle for now cannot judge, and is not waited for. */
bool live_nodes_judge(const LiveNodes *live, char **complaint)
{
    bool has_judged = false, is_due = true;
    *complaint = NULL;
    EACH_STREAM (stream, live) {
        const NodeSample *sample = &stream->last;
        if (!is_working(stream))
            continue;
        bool counts = is_up_to_date(live, stream) && sample->can_judge;
        if (counts && sample->complaint) {
            *complaint = g_strdup_printf(
                "node %s: %s", nodes_name(live->nodes, stream - live->streams), sample->complaint);
            return true;
        }
        has_judged |= counts;
        is_due &= counts || (is_up_to_date(live, stream) && sample->reading.busy == 0);
    }
    return has_judged && is_due;
}

double live_nodes_clock_limit(const LiveNodes *live)
{
    double limit_mhz = NAN;
    EACH_STREAM (stream, live) {
        if (is_working(stream) && !known(stream->last.limit_mhz))
            return NAN;
        limit_mhz = is_working(stream) ? max_known(limit_mhz, stream->last.limit_mhz) : limit_mhz;
    }
    return limit_mhz;
}

Label live_nodes_coverage(const LiveNodes *live)
{
    const char *covers = NULL;
    EACH_STREAM (stream, live) {
        if (stream->last.reading.count == 0)
            continue;
        if (covers && !g_str_equal(covers, stream->last.covers))
            return units_label("%s", COVERS_UNEVENLY);
        covers = stream->last.covers;
    }
    return units_label("%s", covers ?: "");
}

double live_nodes_energy_j(const LiveNodes *live, const Run *run)
{
    double joules = NAN;
    EACH_STREAM (stream, live)
        if (stream->last.reading.count > 0)
            joules = sum_known(joules, stream->last.used_j +
                                           stream->last.reading.power_w *
                                               since_last_s(stream, run->outcome.ended_s));
    return joules;
}
