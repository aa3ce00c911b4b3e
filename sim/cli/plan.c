#include "cli/plan.h"

#include "base/units.h"
#include "cli/commands.h"
#include "cli/curve.h"

#include <string.h>
#include <unistd.h>

static const double DEFAULT_SECONDS = 10, DEFAULT_STEP_S = 0.1;

typedef enum {
    SECONDS,
    STEPS,
    STEP_TIME,
    PACE,
    STARTUP,
    MEMORY,
    UTIL,
    FIXED,
    POWER,
    SM, /* from here to NVLINK_RX, in the order of Flow */
    TENSOR,
    FP64,
    FP32,
    FP16,
    INTEGER,
    DRAM,
    MEMORY_UTIL,
    ENCODER,
    DECODER,
    PCIE_TX,
    PCIE_RX,
    NVLINK_TX,
    NVLINK_RX,
    NOISE,
    SEED,
    PID_AS,
    EXIT,
    NUMBER_COUNT
} Number;

static const NumberOption NUMBERS[NUMBER_COUNT] = {
    [SECONDS] = {"seconds", "S", NAN, 0, 1e8, "Time at the top clock (10, or the curve's)"},
    [STEPS] = {"steps", "N", NAN, 1, 1e9, "Units of work, of 10 images each"},
    [STEP_TIME] = {"step-time", "S", NAN, 1e-6, 1e6, "Time of one at the top clock (0.1)"},
    [PACE] = {"pace", "S", 0, 0, 1e6, "Begin a step every so often, and idle in between"},
    [STARTUP] = {"startup", "S", 0, 0, 1e6, "Hold memory, idle, for so long first"},
    [MEMORY] = {"memory", "MIB", 1024, 0, 1e7, "Memory on each GPU (1024)"},
    [UTIL] = {"util", "PCT", 100, 0, 100, "Share of the GPU's time that it uses alone (100)"},
    [FIXED] = {"fixed", "FRACTION", 0.6, 0, 1, "Part of the time that ignores the clock (0.6)"},
    [POWER] = {"power", "W", NAN, 0, 1e4, "Power while busy at the top clock (load-power)"},
    [SM] = {"sm", "PCT", 80, 0, 100, "Share of the SMs that are active while it is busy (80)"},
    [TENSOR] = {"tensor", "PCT", 0, 0, 100, "Tensor activity meanwhile"},
    [FP64] = {"fp64", "PCT", 0, 0, 100, "FP64 activity meanwhile"},
    [FP32] = {"fp32", "PCT", 25, 0, 100, "FP32 activity meanwhile (25)"},
    [FP16] = {"fp16", "PCT", 0, 0, 100, "FP16 activity meanwhile"},
    [INTEGER] = {"integer", "PCT", 5, 0, 100, "Integer activity meanwhile (5)"},
    [DRAM] = {"dram", "PCT", 30, 0, 100, "Share of the memory's bandwidth meanwhile (30)"},
    [MEMORY_UTIL] = {"memory-util", "PCT", 40, 0, 100, "Memory utilisation meanwhile (40)"},
    [ENCODER] = {"encoder", "PCT", 0, 0, 100, "Use of the video encoder meanwhile"},
    [DECODER] = {"decoder", "PCT", 0, 0, 100, "Use of the video decoder meanwhile"},
    [PCIE_TX] = {"pcie-tx", "MIB", 0, 0, 1e6, "Sent over PCIe in a busy second"},
    [PCIE_RX] = {"pcie-rx", "MIB", 0, 0, 1e6, "Received over PCIe in one"},
    [NVLINK_TX] = {"nvlink-tx", "MIB", 0, 0, 1e7, "Sent over NVLink in one"},
    [NVLINK_RX] = {"nvlink-rx", "MIB", 0, 0, 1e7, "Received over NVLink in one"},
    [NOISE] = {"noise", "PCT", 0, 0, 100, "Deviation of time and power from run to run"},
    [SEED] = {"seed", "N", 0, 0, 1e15, "Seed of that noise"},
    [PID_AS] = {"pid-as", "PID", NAN, 0, INT32_MAX, "Be listed under this pid"},
    [EXIT] = {"exit", "N", 0, 0, 255, "Exit status"},
};

typedef struct {
    char *numbers[NUMBER_COUNT], *gpu, *progress, *curve;
    gboolean graphics, desktop, buffered;
} Options;

static void options_clear(Options *options)
{
    for (Number i = 0; i < NUMBER_COUNT; i++)
        g_free(options->numbers[i]);
    g_free(options->gpu);
    g_free(options->progress);
    g_free(options->curve);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Options, options_clear)

void plan_add_numbers(GOptionContext *context, const NumberOption *numbers, unsigned count,
                      char **texts)
{
    for (unsigned i = 0; i < count; i++) {
        const GOptionEntry entries[] = {{numbers[i].name, 0, 0, G_OPTION_ARG_FILENAME, &texts[i],
                                         numbers[i].help, numbers[i].unit},
                                        {0}};
        g_option_context_add_main_entries(context, entries, NULL);
    }
}

bool plan_take_options(char ***words, const NumberOption *numbers, unsigned count, char **texts,
                       const GOptionEntry *others, GError **error)
{
    g_autoptr(GOptionContext) context = g_option_context_new(NULL);
    g_option_context_set_ignore_unknown_options(context, TRUE);
    g_option_context_set_help_enabled(context, FALSE);
    plan_add_numbers(context, numbers, count, texts);
    g_option_context_add_main_entries(context, others, NULL);
    return g_option_context_parse_strv(context, words, error);
}

static bool parse_options(char **args, Options *options, GError **error)
{
    const GOptionEntry others[] = {
        {"gpu", 0, 0, G_OPTION_ARG_FILENAME, &options->gpu,
         "Indices or UUIDs (the first of CUDA_VISIBLE_DEVICES, or 0)", "I[,J]"},
        {"curve", 0, 0, G_OPTION_ARG_FILENAME, &options->curve, "Follow this recording", "FILE"},
        {"progress", 0, 0, G_OPTION_ARG_FILENAME, &options->progress,
         "A line a step on stdout, or a bar on stderr", "lines|bar"},
        {"buffered", 0, 0, G_OPTION_ARG_NONE, &options->buffered,
         "Hold lines back unless stdout is a terminal", NULL},
        {"desktop", 0, 0, G_OPTION_ARG_NONE, &options->desktop, "Be both kinds of client", NULL},
        {"graphics", 0, 0, G_OPTION_ARG_NONE, &options->graphics, "Be a graphics client", NULL},
        {0},
    };
    g_set_prgname("gpugauge-sim work");
    g_autoptr(GOptionContext) context = g_option_context_new(NULL);
    g_option_context_set_summary(context, "Loads simulated GPUs, and sleeps meanwhile.");
    plan_add_numbers(context, NUMBERS, NUMBER_COUNT, options->numbers);
    g_option_context_add_main_entries(context, others, NULL);
    g_auto(GStrv) rest = g_strdupv(args);
    if (!g_option_context_parse_strv(context, &rest, error))
        return false;
    return !rest[1] || error_usage(error, "'%s' is not an option; see 'work --help'", rest[1]);
}

bool plan_parse_numbers(const NumberOption *numbers, unsigned count, char *const *texts,
                        double *value, GError **error)
{
    for (unsigned i = 0; i < count; i++) {
        const char *text = texts[i];
        value[i] = text ? units_parse_number(text) : numbers[i].fallback;
        if (text && !(value[i] >= numbers[i].min && value[i] <= numbers[i].max))
            return error_usage(error, "--%s: '%s' is not a number from %g to %g", numbers[i].name,
                               text, numbers[i].min, numbers[i].max);
    }
    return true;
}

static bool plan_steps(const double *value, Plan *plan, GError **error)
{
    double seconds = value[SECONDS], steps = floor(value[STEPS]);
    double step_s = known(value[STEP_TIME]) ? value[STEP_TIME] : DEFAULT_STEP_S;
    const Curve *curve = &plan->load.curve;
    if (known(seconds) && known(steps))
        return error_usage(error, "--seconds and --steps both give the length; use one");
    if (known(steps))
        seconds = steps * step_s;
    else if (!known(seconds))
        seconds = curve->count ? curve->points[curve->count - 1].time_s : DEFAULT_SECONDS;
    steps = CLAMP(round(seconds / step_s), 1, 1e15);
    plan->steps = (uint64_t)steps;
    plan->step_s = seconds / steps;
    return true;
}

/* As CUDA does, it takes an index, or the start of the UUID of a GPU or of a MIG instance. */
static SimGpu *find_gpu(const Visible *visible, const char *name, Client *client)
{
    guint64 index;
    if (g_ascii_string_to_unsigned(name, 10, 0, MAX_GPUS, &index, NULL))
        return index < visible->count ? visible->gpus[index] : NULL;
    for (unsigned i = 0; *name && i < visible->count; i++)
        for (unsigned slot = 0; slot <= WHOLE_GPU; slot++) {
            Uuid uuid = machine_uuid(visible->gpus[i], slot);
            if (machine_has_slot(visible->gpus[i], slot) && g_str_has_prefix(uuid.text, name)) {
                client->slot = slot == WHOLE_GPU ? 0 : slot;
                return visible->gpus[i];
            }
        }
    return NULL;
}

static bool plan_gpus(const char *option, Plan *plan, GError **error)
{
    Visible visible = machine_visible(plan->machine);
    const char *list = option ?: g_getenv("CUDA_VISIBLE_DEVICES") ?: "0";
    g_auto(GStrv) names = g_strsplit(list, ",", -1);
    for (unsigned i = 0; i == 0 || (option && names[i]); i++) {
        SimGpu *gpu = names[i] ? find_gpu(&visible, g_strstrip(names[i]), &plan->client) : NULL;
        if (!gpu)
            return error_fail(error, "there is no GPU '%s'; check --gpu and CUDA_VISIBLE_DEVICES",
                              names[i] ?: "");
        if (visible_has(&plan->gpus, gpu))
            return error_usage(error, "--gpu: '%s' is named twice", names[i]);
        plan->gpus.gpus[plan->gpus.count++] = gpu;
    }
    return true;
}

bool plan_parse(char **args, Plan *plan, GError **error)
{
    g_auto(Options) options = {0};
    double value[NUMBER_COUNT];
    if (!parse_options(args, &options, error) ||
        !plan_parse_numbers(NUMBERS, NUMBER_COUNT, options.numbers, value, error))
        return false;
    *plan = (Plan){
        .client = {known(value[PID_AS]) ? (uint32_t)value[PID_AS] : (uint32_t)getpid(),
                   (options.graphics ? LIST_GRAPHICS : LIST_COMPUTE) |
                       (options.desktop ? LIST_GRAPHICS : 0),
                   value[MEMORY], 0},
        .load = {.demand = value[UTIL] / 100, .fixed = value[FIXED], .power_w = value[POWER]},
        .seed = (uint64_t)value[SEED],
        .startup_s = value[STARTUP],
        .pace_s = value[PACE],
        .noise_pct = value[NOISE],
        .buffered = options.buffered,
        .exit_status = (int)value[EXIT],
    };
    plan->load.flow[FLOW_ENGINE] = 100;
    for (Flow flow = FLOW_SM; flow < FLOW_COUNT; flow++)
        plan->load.flow[flow] = value[SM + flow - FLOW_SM];
    if (g_strcmp0(options.progress, "lines") == 0)
        plan->progress = PROGRESS_LINES;
    else if (g_strcmp0(options.progress, "bar") == 0)
        plan->progress = PROGRESS_BAR;
    else if (options.progress)
        return error_usage(error, "--progress: '%s' is neither lines nor bar", options.progress);
    if (options.curve && !curve_read(options.curve, &plan->load.curve, error))
        return false;
    return plan_steps(value, plan, error) && (plan->machine = command_machine(error)) &&
           plan_gpus(options.gpu, plan, error);
}
