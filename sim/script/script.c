#include "script/script.h"

#include "base/units.h"
#include "script/phase.h"

enum { MAX_DEPTH = 8, MAX_STEPS = 20000000, MAX_STAGES = 2000000 };
enum { STREAM_SCATTER, STREAM_STALL, STREAM_ARRIVAL, STREAMS_PER_WORKER };
enum { STREAM_OFFSET = 500, STREAM_RUN };

/* A stall follows a Pareto distribution, cut off at so many steps. */
static const double STALL_SHAPE = 1.5, LONGEST_STALL = 100;

typedef struct {
    guint first_stage;
    unsigned rounds;
} Repeat;

typedef struct {
    Script *script;
    Worker *worker;
    char **shared_options; /* from the worker's line */
    unsigned depth;
    Repeat repeats[MAX_DEPTH];
} Reader;

static bool add_worker(Reader *reader, char **options, GError **error)
{
    if (reader->depth > 0)
        return error_usage(error, "the repeat above has no end");
    if (reader->script->worker_count == MAX_GPUS)
        return error_usage(error, "a job has at most %d workers", MAX_GPUS);
    reader->worker = &reader->script->workers[reader->script->worker_count++];
    reader->worker->stages = g_array_new(FALSE, FALSE, sizeof(Stage));
    reader->worker->steps = g_array_new(FALSE, FALSE, sizeof(Step));
    g_strfreev(reader->shared_options);
    reader->shared_options = g_strdupv(options);
    return true;
}

static bool begin_repeat(Reader *reader, const char *rounds, GError **error)
{
    if (reader->depth == MAX_DEPTH)
        return error_usage(error, "repeats nest at most %d deep", MAX_DEPTH);
    Repeat *repeat = &reader->repeats[reader->depth++];
    repeat->first_stage = reader->worker->stages->len;
    return units_parse_count("repeat", rounds, 1, &repeat->rounds, error);
}

/* A stage whose round is 0 has had no repeat around it yet. */
static bool end_repeat(Reader *reader, GError **error)
{
    if (reader->depth == 0)
        return error_usage(error, "there is no repeat to end");
    Repeat repeat = reader->repeats[--reader->depth];
    GArray *stages = reader->worker->stages;
    guint length = stages->len - repeat.first_stage;
    if (repeat.first_stage + (double)length * repeat.rounds > MAX_STAGES)
        return error_usage(error, "a worker passes through at most %d phases", MAX_STAGES);
    g_array_set_size(stages, repeat.first_stage + length * repeat.rounds);
    for (guint i = length * repeat.rounds; i-- > 0;) {
        Stage stage = g_array_index(stages, Stage, repeat.first_stage + i % length);
        stage.round = stage.round ?: i / length + 1;
        g_array_index(stages, Stage, repeat.first_stage + i) = stage;
    }
    return true;
}

static bool check_gpus_apart(const Reader *reader, GError **error)
{
    for (const Worker *other = reader->script->workers; other < reader->worker; other++)
        for (unsigned i = 0; i < other->gpus.count; i++)
            if (visible_has(&reader->worker->gpus, other->gpus.gpus[i]))
                return error_usage(error, "GPU %u is an earlier worker's; give each its own --gpu",
                                   other->gpus.gpus[i]->index);
    return true;
}

static bool add_phase(Reader *reader, char **words, GError **error)
{
    g_autoptr(GPtrArray) all = g_ptr_array_new();
    g_ptr_array_add(all, *words);
    for (char **word = reader->shared_options; g_str_equal(*words, "work") && *word; word++)
        g_ptr_array_add(all, *word);
    for (char **word = words + 1; *word; word++)
        g_ptr_array_add(all, *word);
    g_ptr_array_add(all, NULL);
    Phase *phase = phase_parse((char **)all->pdata, reader->worker, reader->script->traces, error);
    if (!phase)
        return false;
    g_ptr_array_add(reader->script->phases, phase);
    g_array_append_val(reader->worker->stages, ((Stage){.phase = phase}));
    return check_gpus_apart(reader, error);
}

static bool read_line(Reader *reader, const char *line, GError **error)
{
    g_auto(GStrv) words = NULL;
    int count;
    if (*line == '\0' || *line == '#')
        return true;
    if (!g_shell_parse_argv(line, &count, &words, error))
        return false;
    if (g_str_equal(*words, "worker"))
        return add_worker(reader, words + 1, error);
    if (!reader->worker && !add_worker(reader, (char *[]){NULL}, error))
        return false;
    if (g_str_equal(*words, "repeat") && count == 2)
        return begin_repeat(reader, words[1], error);
    if (g_str_equal(*words, "end") && count == 1)
        return end_repeat(reader, error);
    return add_phase(reader, words, error);
}

static bool read_lines(Script *script, const char *path, GError **error)
{
    g_autofree char *text = NULL;
    if (!g_file_get_contents(path, &text, NULL, error))
        return false;
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    Reader reader = {.script = script};
    unsigned read = 0;
    while (lines[read] && read_line(&reader, g_strstrip(lines[read]), error))
        read++;
    g_strfreev(reader.shared_options);
    if (lines[read]) {
        g_prefix_error(error, "%s:%u: ", path, read + 1);
        return false;
    }
    if (reader.depth > 0)
        return error_usage(error, "%s: the last repeat has no end", path);
    return true;
}

typedef struct {
    uint64_t seed, first_stream;
    double deviate; /* the last step's, on which the next may depend */
    double arrival_s;
    bool is_serving;
} Draws;

/* `number` counts the worker's steps, and `step` those of the phase. */
static double draw_factor(Draws *draws, const Phase *phase, uint64_t number, uint64_t step)
{
    const Variation *variation = &phase->variation;
    double factor = 1 + variation->drift_pct / 100 * (double)step / (double)phase->plan.steps;
    if (variation->scatter_pct > 0) {
        double kept = number > 0 ? variation->correlation : 0, sigma = variation->scatter_pct / 100;
        double fresh = physics_noise(draws->seed, draws->first_stream + STREAM_SCATTER, number);
        draws->deviate = kept * draws->deviate + sqrt(1 - kept * kept) * fresh;
        factor *= exp(sigma * draws->deviate - sigma * sigma / 2);
    }
    double luck = 100 * physics_uniform(draws->seed, draws->first_stream + STREAM_STALL, number);
    if (luck < variation->stall_pct)
        factor += fmin(pow(luck / variation->stall_pct, -1 / STALL_SHAPE), LONGEST_STALL);
    if (known(variation->long_every) && (step + 1) % (uint64_t)variation->long_every == 0)
        factor *= variation->long_factor;
    return factor;
}

/* The worker begins at any slice, and each pass through the trace is any of its runs. */
static unsigned draw_slice(const Draws *draws, const Trace *trace, uint64_t number)
{
    double offset = physics_uniform(draws->seed, draws->first_stream + STREAM_OFFSET, 0);
    uint64_t place = number + (uint64_t)(offset * trace->slices), pass = place / trace->slices;
    double luck = physics_uniform(draws->seed, draws->first_stream + STREAM_RUN, pass);
    unsigned run = MIN((unsigned)(luck * trace->runs), trace->runs - 1);
    return run * trace->slices + (unsigned)(place % trace->slices);
}

static Step draw_step(Draws *draws, const Phase *phase, uint64_t number, uint64_t place)
{
    Step step = {.work_s = phase->plan.step_s, .arrival_s = draws->arrival_s};
    if (phase->trace) {
        step.slice = draw_slice(draws, phase->trace, number);
        const Curve *curve = &step_load(phase, &step)->curve;
        step.work_s = curve->points[curve->count - 1].time_s;
    }
    step.work_s *= draw_factor(draws, phase, number, place);
    return step;
}

static double draw_interval_s(const Draws *draws, const Phase *phase, uint64_t number)
{
    if (!phase->variation.has_random_arrivals)
        return phase->plan.pace_s;
    double luck = physics_uniform(draws->seed, draws->first_stream + STREAM_ARRIVAL, number);
    return -phase->plan.pace_s * log1p(-luck);
}

static void draw_stage(Draws *draws, Worker *worker, Stage *stage)
{
    const Phase *phase = stage->phase;
    stage->round = stage->round ?: 1;
    stage->first_step = worker->steps->len;
    stage->opens_service = phase->plan.pace_s > 0 && !draws->is_serving;
    if (stage->opens_service)
        draws->arrival_s = 0;
    if (phase->plan.gpus.count > 0)
        draws->is_serving = phase->plan.pace_s > 0;
    for (uint64_t i = 0; i < phase->plan.steps; i++) {
        Step step = draw_step(draws, phase, worker->steps->len, i);
        draws->arrival_s += draw_interval_s(draws, phase, worker->steps->len);
        stage->work_s += step.work_s;
        g_array_append_val(worker->steps, step);
    }
    if ((phase->display.line || phase->display.bar) && !phase->display.restarts)
        worker->counter_totals[phase->display.counter] += phase->plan.steps;
}

Script *script_read(const char *path, uint64_t seed, GError **error)
{
    g_autoptr(Script) script = g_new0(Script, 1);
    script->seed = seed;
    script->phases = g_ptr_array_new_with_free_func((GDestroyNotify)phase_free);
    script->traces = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    if (!read_lines(script, path, error))
        return NULL;
    unsigned gpu_count = 0;
    for (uint64_t i = 0; i < script->worker_count; i++) {
        Worker *worker = &script->workers[i];
        Draws draws = {.seed = seed, .first_stream = i * STREAMS_PER_WORKER};
        for (guint k = 0; k < worker->stages->len; k++) {
            Stage *stage = &g_array_index(worker->stages, Stage, k);
            if (worker->steps->len + stage->phase->plan.steps > MAX_STEPS) {
                error_set(error, ERROR_USAGE, "%s: a worker has at most %d steps", path, MAX_STEPS);
                return NULL;
            }
            draw_stage(&draws, worker, stage);
        }
        gpu_count += worker->gpus.count;
    }
    if (gpu_count > 0)
        return g_steal_pointer(&script);
    error_set(error, ERROR_USAGE, "%s: the job needs a line that begins with 'work'", path);
    return NULL;
}

void script_free(Script *script)
{
    for (unsigned i = 0; i < script->worker_count; i++) {
        g_array_unref(script->workers[i].stages);
        g_array_unref(script->workers[i].steps);
    }
    g_ptr_array_unref(script->phases);
    g_hash_table_unref(script->traces);
    g_free(script);
}
