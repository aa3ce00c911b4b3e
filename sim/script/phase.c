#include "script/phase.h"

#include "base/units.h"
#include "script/service.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Phase, phase_free)

typedef enum {
    LOAD,
    GAP,
    SPIN,
    SCATTER,
    CORRELATION,
    STALLS,
    DRIFT,
    LONG_EVERY,
    LONG_FACTOR,
    EVERY,
    TOTAL,
    NUMBER_COUNT
} Number;

static const NumberOption NUMBERS[NUMBER_COUNT] = {
    [LOAD] = {"load", "PCT", NAN, 1, 1000, NULL},
    [GAP] = {"gap", "S", 0, 0, 1e6, NULL},
    [SPIN] = {"spin", "PCT", NAN, 1, 1000, NULL},
    [SCATTER] = {"scatter", "PCT", 0, 0, 300, NULL},
    [CORRELATION] = {"correlation", "FRACTION", 0, 0, 1, NULL},
    [STALLS] = {"stalls", "PCT", 0, 0, 100, NULL},
    [DRIFT] = {"drift", "PCT", 0, -99, 1e4, NULL},
    [LONG_EVERY] = {"long-every", "N", NAN, 1, 1e9, NULL},
    [LONG_FACTOR] = {"long-factor", "X", 5, 0, 1e6, NULL},
    [EVERY] = {"every", "N", 1, 1, 1e9, NULL},
    [TOTAL] = {"total", "N", NAN, 1, 1e15, NULL},
};

typedef struct {
    char *numbers[NUMBER_COUNT], *counter, *trace, *parts;
    gboolean random, restart, nested, to_stderr;
} Options;

static void options_clear(Options *options)
{
    for (Number i = 0; i < NUMBER_COUNT; i++)
        g_free(options->numbers[i]);
    g_free(options->counter);
    g_free(options->trace);
    g_free(options->parts);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Options, options_clear)

void phase_free(Phase *phase)
{
    g_free(phase->display.line);
    g_free(phase->display.bar);
    g_free(phase->spin);
    g_clear_pointer(&phase->service, service_spec_free);
    g_free(phase);
}

/* It leaves the options of `gpugauge-sim work` in `words`. */
static bool take_options(char ***words, Options *options, Display *display, GError **error)
{
    const GOptionEntry entries[] = {
        {"print", 0, 0, G_OPTION_ARG_FILENAME, &display->line, NULL, NULL},
        {"bar", 0, 0, G_OPTION_ARG_FILENAME, &display->bar, NULL, NULL},
        {"counter", 0, 0, G_OPTION_ARG_FILENAME, &options->counter, NULL, NULL},
        {"trace", 0, 0, G_OPTION_ARG_FILENAME, &options->trace, NULL, NULL},
        {"parts", 0, 0, G_OPTION_ARG_FILENAME, &options->parts, NULL, NULL},
        {"random-arrivals", 0, 0, G_OPTION_ARG_NONE, &options->random, NULL, NULL},
        {"restart", 0, 0, G_OPTION_ARG_NONE, &options->restart, NULL, NULL},
        {"nested", 0, 0, G_OPTION_ARG_NONE, &options->nested, NULL, NULL},
        {"stderr", 0, 0, G_OPTION_ARG_NONE, &options->to_stderr, NULL, NULL},
        {0},
    };
    return plan_take_options(words, NUMBERS, NUMBER_COUNT, options->numbers, entries, error);
}

static bool parse_work(char **words, double load_pct, Plan *plan, GError **error)
{
    if (!plan_parse(words, plan, error))
        return false;
    if (plan->progress != PROGRESS_NONE || plan->buffered || plan->noise_pct > 0 || plan->seed ||
        plan->exit_status)
        return error_usage(error, "a phase takes no --progress, --buffered, --noise, --seed or "
                                  "--exit; see --print, --bar and --scatter");
    plan->load.power_scale = 1;
    if (known(load_pct))
        plan->load.power_w = plan->gpus.gpus[0]->config.load_w * load_pct / 100;
    return true;
}

static bool parse_statement(char **words, double load_pct, Phase *phase, GError **error)
{
    Plan *plan = &phase->plan;
    guint count = g_strv_length(words);
    if (g_str_equal(*words, "work") || phase->service)
        return parse_work(words, load_pct, plan, error);
    if (g_str_equal(*words, "idle") && count == 2)
        return units_parse_amount("idle", words[1], &plan->startup_s, error);
    plan->steps = g_str_equal(*words, "count");
    if (count == 1 && (g_str_equal(*words, "count") || g_str_equal(*words, "show")))
        return true;
    return error_usage(error,
                       "expected worker, work, serve, idle SECONDS, count, show, repeat N or end, "
                       "with its options");
}

/* A step becomes a slice of the trace. */
static bool follow_trace(Phase *phase, const char *path, GHashTable *traces, GError **error)
{
    Plan *plan = &phase->plan;
    if (plan->gpus.count == 0 || plan->pace_s > 0)
        return error_usage(error, "--trace is for work with no --pace");
    Trace *trace = g_hash_table_lookup(traces, path);
    if (!trace) {
        if (!(trace = trace_read(path, error)))
            return false;
        g_hash_table_insert(traces, g_strdup(path), trace);
    }
    phase->trace = trace;
    double steps = round((double)plan->steps * plan->step_s / trace->slice_s);
    plan->steps = (uint64_t)CLAMP(steps, 1, 1e15);
    return true;
}

static bool parse_parts(const char *list, Phase *phase, GError **error)
{
    static const NumberOption PART = {"parts", "PCT", 100, 1, 1000, NULL};
    g_auto(GStrv) texts = list ? g_strsplit(list, ",", -1) : g_new0(char *, MAX_GPUS);
    if (list && g_strv_length(texts) != phase->plan.gpus.count)
        return error_usage(error, "--parts needs a number for each GPU of --gpu");
    for (unsigned i = 0; i < phase->plan.gpus.count; i++) {
        if (!plan_parse_numbers(&PART, 1, &texts[i], &phase->parts[i], error))
            return false;
        phase->parts[i] /= 100;
    }
    return true;
}

static Load *new_spin(const Plan *plan, double load_pct)
{
    if (!known(load_pct) || plan->gpus.count == 0)
        return NULL;
    Load *spin = g_new0(Load, 1);
    spin->flow[FLOW_ENGINE] = spin->flow[FLOW_SM] = 100;
    spin->demand = spin->power_scale = 1;
    spin->power_w = plan->gpus.gpus[0]->config.load_w * load_pct / 100;
    return spin;
}

static bool find_counter(Worker *worker, const char *name, unsigned *place, GError **error)
{
    GQuark wanted = g_quark_from_string(name);
    for (*place = 0; *place < worker->counter_count; ++*place)
        if (worker->counter_names[*place] == wanted)
            return true;
    if (*place == MAX_COUNTERS)
        return error_usage(error, "a worker has at most %d counters", MAX_COUNTERS);
    worker->counter_names[worker->counter_count++] = wanted;
    return true;
}

Phase *phase_parse(char **words, Worker *worker, GHashTable *traces, GError **error)
{
    g_autoptr(Phase) phase = g_new0(Phase, 1);
    Display *display = &phase->display;
    g_auto(Options) options = {0};
    g_auto(GStrv) rest = g_strdupv(words);
    double value[NUMBER_COUNT];
    if (g_str_equal(*words, "serve") && !(phase->service = service_spec_take(&rest, error)))
        return NULL;
    if (!take_options(&rest, &options, display, error) ||
        !plan_parse_numbers(NUMBERS, NUMBER_COUNT, options.numbers, value, error) ||
        !parse_statement(rest, value[LOAD], phase, error) ||
        !parse_parts(options.parts, phase, error))
        return NULL;
    if (options.trace && !follow_trace(phase, options.trace, traces, error))
        return NULL;
    phase->spin = new_spin(&phase->plan, value[SPIN]);
    phase->gap_s = value[GAP];
    phase->variation =
        (Variation){value[SCATTER],           value[CORRELATION], value[STALLS], value[DRIFT],
                    floor(value[LONG_EVERY]), value[LONG_FACTOR], options.random};
    display->every = (uint64_t)value[EVERY];
    display->total = floor(value[TOTAL]);
    display->restarts = options.restart;
    display->is_nested = options.nested;
    display->to_stderr = options.to_stderr;
    if (!find_counter(worker, options.counter ?: "step", &display->counter, error))
        return NULL;
    for (unsigned i = 0; i < phase->plan.gpus.count; i++)
        if (!visible_has(&worker->gpus, phase->plan.gpus.gpus[i]))
            worker->gpus.gpus[worker->gpus.count++] = phase->plan.gpus.gpus[i];
    return g_steal_pointer(&phase);
}
