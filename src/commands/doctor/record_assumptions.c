#include "commands/doctor/record_assumptions.h"

#include "base/units.h"
#include "commands/doctor/record_survey.h"
#include "device/meter.h"
#include "device/throttle.h"

#include <string.h>

static const double LONGEST_START_S = 5, LONGEST_READING_S = 0.02;
static const double LONGEST_PERIOD_S = 0.125, LONGEST_METER_PERIOD_S = 1.25;
static const double AGREEMENT = 0.05, AGREEMENT_W = 1, CLOCK_SLACK_MHZ = 15;

typedef enum { UNCHECKED, HOLDS, FAILS } Outcome;

/* Each looks at the object of a GPU, of a meter or of the whole record. Unless it cannot tell, it
 * says what it found. */
typedef Outcome (*Check)(const json_t *object, GString *found);

typedef struct {
    const char *name, *assumption;
    Check check;
} Assumption;

static Outcome judge(bool holds)
{
    return holds ? HOLDS : FAILS;
}

static bool is_nvidia(const json_t *gpu)
{
    return json_find(gpu, "calls.nvmlDeviceGetHandleByIndex_v2") != NULL;
}

static Outcome list_hangs(const json_t *object, const char *const *keys, GString *found)
{
    size_t calls = 0;
    for (; *keys; keys++) {
        const char *name;
        json_t *entries = json_find(object, *keys), *entry;
        calls += json_object_size(entries);
        json_object_foreach (entries, name, entry) {
            if (g_strcmp0(json_string_value(json_object_get(entry, "status")), "hung") == 0)
                g_string_append_printf(found, "%s%s", found->len ? ", " : "no answer from ", name);
        }
    }
    if (calls == 0)
        return UNCHECKED;
    if (found->len > 0)
        return FAILS;
    g_string_printf(found, "%zu calls returned", calls);
    return HOLDS;
}

static Outcome check_machine_returns(const json_t *record, GString *found)
{
    return list_hangs(record, (const char *[]){"nvml", "meter_files", NULL}, found);
}

static Outcome check_start(const json_t *record, GString *found)
{
    double seconds = json_find_quantity(record, "start_time_s");
    g_string_printf(found, "it took %s", units_duration(seconds).text);
    return judge(seconds <= LONGEST_START_S);
}

static Outcome check_driver(const json_t *record, GString *found)
{
    const char *error = json_string_value(json_find(record, "nvml.nvmlInit_v2.error"));
    size_t count = json_array_size(json_object_get(record, "gpus"));
    g_string_printf(found, "%zu GPU%s", count, count == 1 ? "" : "s");
    if (error)
        g_string_append_printf(found, "; NVML says: %s", error);
    else if (count == 0)
        g_string_append(found, "; 'gpugauge doctor' says why");
    return judge(count > 0);
}

static Outcome check_smi_runs(const json_t *record, GString *found)
{
    const char *outcome = json_string_value(json_object_get(record, "nvidia_smi"));
    if (g_str_equal(outcome, "absent"))
        return UNCHECKED;
    g_string_printf(found, "it %s", g_str_equal(outcome, "ok") ? "ran" : outcome);
    return judge(g_str_equal(outcome, "ok"));
}

static Outcome check_gpu_returns(const json_t *gpu, GString *found)
{
    return list_hangs(gpu, (const char *[]){"calls", "calls_under_load", NULL}, found);
}

static Outcome check_stays(const json_t *object, GString *found)
{
    bool is_stuck = json_is_true(json_object_get(object, "stalled"));
    bool was_lost = json_is_true(json_object_get(object, "lost"));
    g_string_assign(found, is_stuck   ? "a reading never returned"
                           : was_lost ? "it was lost, or did not answer"
                                      : "it did");
    return judge(!is_stuck && !was_lost);
}

static Outcome check_quick(const json_t *object, GString *found)
{
    double seconds = json_find_quantity(object, "sensors.reading_time_s");
    if (!known(seconds))
        return UNCHECKED;
    g_string_printf(found, "a reading takes %s", units_nanoseconds(seconds * 1e9).text);
    return judge(seconds <= LONGEST_READING_S);
}

/* The sensor that sees most of the time. */
static double power_of(const json_t *phase, const char *const *keys)
{
    for (; *keys; keys++)
        if (known(json_find_quantity(phase, *keys)))
            return json_find_quantity(phase, *keys);
    return NAN;
}

double record_gpu_power_w(const json_t *phase)
{
    return power_of(phase, (const char *[]){"mean_power_w", "power_w", "instant_power_w", NULL});
}

static double module_power_w(const json_t *phase)
{
    return power_of(phase, (const char *[]){"mean_module_power_w", "module_power_w", NULL});
}

static Outcome check_has_power(const json_t *gpu, GString *found)
{
    const json_t *whole = json_find(gpu, "phases.whole");
    bool was_working = g_strcmp0(json_string_value(json_object_get(gpu, "state")), "ok") == 0;
    if (!was_working || !json_is_object(whole) ||
        json_is_true(json_object_get(gpu, "measured_elsewhere")))
        return UNCHECKED;
    double watts = record_gpu_power_w(whole);
    if (is_above(watts, 0))
        g_string_printf(found, "it reads %.1f W", watts);
    else if (known(module_power_w(whole)))
        g_string_assign(found, "only its module's power can be read");
    else
        g_string_assign(found, known(watts) ? "it reads 0 W" : "it has no power sensor");
    return judge(is_above(watts, 0));
}

static Outcome check_counter_rises(const json_t *object, GString *found)
{
    const json_t *counter = json_find(object, "sensors.counter_j");
    double changes = json_find_quantity(counter, "changes");
    double falls = json_find_quantity(counter, "falls");
    if (!known(changes) || !json_is_object(json_find(object, "phases.whole")))
        return UNCHECKED;
    if (falls > 0)
        g_string_printf(found, "it went back %.0f time%s", falls, falls > 1 ? "s" : "");
    else
        g_string_assign(found, changes > 0 ? "it rose" : "it is stuck");
    return judge(changes > 0 && falls == 0);
}

static Outcome check_period(const json_t *object, double longest_s, GString *found)
{
    double period_s = json_find_quantity(object, "sensors.counter_j.period_s");
    if (!known(period_s))
        return UNCHECKED;
    g_string_printf(found, "it moves every %.0f ms", period_s * 1000);
    /* Slow readings may see a step that much later. */
    return judge(period_s <= longest_s + 2 * json_find_quantity(object, "sensors.reading_time_s"));
}

static Outcome check_gpu_period(const json_t *gpu, GString *found)
{
    return check_period(gpu, LONGEST_PERIOD_S, found);
}

static Outcome check_meter_period(const json_t *meter, GString *found)
{
    return check_period(meter, LONGEST_METER_PERIOD_S, found);
}

static bool counter_matches(const json_t *phase, double power_w)
{
    double share = AGREEMENT + json_find_quantity(phase, "counter_error_pct") / 100;
    return is_below(fabs(json_find_quantity(phase, "counter_w") - power_w),
                    share * power_w + AGREEMENT_W);
}

static Outcome check_counter_agrees(const json_t *gpu, GString *found)
{
    static const char *const PHASES[][2] = {
        {"phases.busy", "under load"}, {"phases.idle", "when idle"}, {"phases.whole", "over all"}};
    Outcome outcome = UNCHECKED;
    for (size_t i = 0; i < G_N_ELEMENTS(PHASES) && outcome != FAILS; i++) {
        const json_t *phase = json_find(gpu, PHASES[i][0]);
        double counter_w = json_find_quantity(phase, "counter_w");
        double power_w = record_gpu_power_w(phase);
        if (!known(counter_w) || !known(power_w))
            continue;
        outcome = judge(counter_matches(phase, power_w));
        g_string_printf(found, "%s the counter gives %.1f W and the power sensor %.1f W",
                        PHASES[i][1], counter_w, power_w);
        if (outcome == FAILS && counter_matches(phase, module_power_w(phase)))
            g_string_append(found, "; the counter covers the whole module");
    }
    return outcome;
}

static double top_clock_mhz(const json_t *gpu)
{
    return survey_number(json_object_get(gpu, "calls"), "nvmlDeviceGetMaxClockInfo(graphics)", 0);
}

static const json_t *listed_clocks(const json_t *gpu)
{
    return survey_answer(json_object_get(gpu, "calls"), "nvmlDeviceGetSupportedGraphicsClocks");
}

static Outcome check_clock_list(const json_t *gpu, GString *found)
{
    const json_t *clocks = listed_clocks(gpu);
    size_t count = json_array_size(clocks);
    if (!is_nvidia(gpu) || !known(top_clock_mhz(gpu)))
        return UNCHECKED;
    if (count == 0) {
        g_string_assign(found, "it lists none");
        return FAILS;
    }
    g_string_printf(found, "it lists %zu, from %.0f to %.0f MHz", count,
                    json_to_quantity(json_array_get(clocks, count - 1)),
                    json_to_quantity(json_array_get(clocks, 0)));
    return HOLDS;
}

static Outcome check_reaches_top(const json_t *gpu, GString *found)
{
    const json_t *metrics = json_find(gpu, "phases.busy.metrics");
    double mhz = json_find_quantity(metrics, "clock_mhz.max"), top_mhz = top_clock_mhz(gpu);
    if (!known(mhz) || !known(top_mhz))
        return UNCHECKED;
    bool reaches = mhz >= top_mhz - CLOCK_SLACK_MHZ;
    g_string_printf(found, "it reached %.0f of %.0f MHz", mhz, top_mhz);
    const char *reasons = json_string_value(json_find(metrics, "throttle_reasons"));
    if (!reaches && reasons)
        g_string_append_printf(found, "; throttle reasons: %s", reasons);
    return judge(reaches);
}

static Outcome check_idles_low(const json_t *gpu, GString *found)
{
    const json_t *metrics = json_find(gpu, "phases.idle.metrics"), *clocks = listed_clocks(gpu);
    double mhz = json_find_quantity(metrics, "clock_mhz.min");
    double lowest_mhz = json_to_quantity(json_array_get(clocks, json_array_size(clocks) - 1));
    double limit_mhz = known(lowest_mhz) ? lowest_mhz + CLOCK_SLACK_MHZ : top_clock_mhz(gpu) / 2;
    if (!known(mhz) || !known(limit_mhz))
        return UNCHECKED;
    g_string_printf(found, "it idles at %.0f MHz", mhz);
    if (json_find_quantity(metrics, "persistence_mode.max") == 0)
        g_string_append(found, ", without persistence mode");
    else if (mhz > limit_mhz)
        g_string_append(found, ", which looks like a lock");
    return judge(mhz <= limit_mhz);
}

static Outcome check_known_reasons(const json_t *gpu, GString *found)
{
    guint64 seen = 0;
    bool is_known = false;
    for (const char *const *key = (const char *[]){"calls", "calls_under_load", NULL}; *key;
         key++) {
        const json_t *calls = json_object_get(gpu, *key);
        double mask =
            max_known(survey_number(calls, "nvmlDeviceGetCurrentClocksEventReasons", 0),
                      survey_number(calls, "nvmlDeviceGetCurrentClocksThrottleReasons", 0));
        is_known |= known(mask);
        seen |= is_below(mask, 0x1p63) ? (guint64)mask : 0;
    }
    if (!is_known)
        return UNCHECKED;
    g_string_printf(found, "it gave 0x%" G_GINT64_MODIFIER "x", seen);
    return judge((seen & ~(guint64)THROTTLE_NVML) == 0);
}

static Outcome check_processes(const json_t *gpu, GString *found)
{
    const json_t *list = json_find(gpu, "calls_under_load.nvmlDeviceGetComputeRunningProcesses")
                             ?: json_find(gpu, "calls.nvmlDeviceGetComputeRunningProcesses");
    const char *error = json_string_value(json_object_get(list, "error"));
    double count = json_find_quantity(list, "answer.count");
    double in_proc = json_find_quantity(list, "answer.in_proc");
    if (error) {
        g_string_printf(found, "they cannot be listed: %s", error);
        return FAILS;
    }
    if (!is_above(count, 0))
        return UNCHECKED;
    g_string_printf(found, "%.0f of %.0f are in /proc", in_proc, count);
    return judge(in_proc == count);
}

static Outcome check_activity(const json_t *gpu, GString *found)
{
    double pct = json_find_quantity(gpu, "phases.busy.metrics.sm_active_pct.median");
    if (!known(pct))
        return UNCHECKED;
    g_string_printf(found, "SM activity is %.0f%% under load", pct);
    return judge(pct > 0 && pct <= 100);
}

static Outcome check_smi_agrees(const json_t *gpu, GString *found)
{
    const char *name;
    json_t *fields = json_object_get(gpu, "nvidia_smi"), *field;
    if (!fields)
        return UNCHECKED;
    json_object_foreach (fields, name, field) {
        if (json_is_false(json_object_get(field, "agrees")))
            g_string_append_printf(found, "%s%s is %s there and %s here", found->len ? "; " : "",
                                   name,
                                   units_fixed(json_find_quantity(field, "nvidia_smi"), 0, "").text,
                                   units_fixed(json_find_quantity(field, "after"), 0, "").text);
    }
    if (found->len > 0)
        return FAILS;
    g_string_printf(found, "%zu fields agree", json_object_size(fields));
    return HOLDS;
}

static Outcome check_plausible(const json_t *meter, GString *found)
{
    const json_t *whole = json_find(meter, "phases.whole");
    if (!json_is_object(whole))
        return UNCHECKED;
    double watts = power_of(whole, (const char *[]){"counter_w", "power_w", NULL});
    if (known(watts))
        g_string_printf(found, "it reads %.1f W", watts);
    else
        g_string_assign(found, "it gave no possible reading");
    return judge(watts > 0 && watts <= METER_MOST_W);
}

static Outcome check_window(const json_t *meter, GString *found)
{
    double window_s = json_find_quantity(meter, "window_s");
    if (!is_above(window_s, 0))
        return UNCHECKED;
    g_string_printf(found, "it is a mean over %s", units_duration(window_s).text);
    return judge(window_s <= LONGEST_METER_PERIOD_S);
}

static const Assumption OF_MACHINE[] = {
    {"has_gpu", "A GPU can be read", check_driver},
    {"quick_start", "The drivers start within 5 s", check_start},
    {"calls_return", "Every call returns", check_machine_returns},
    {"nvidia_smi_runs", "nvidia-smi works", check_smi_runs},
    {0},
};

static const Assumption OF_GPU[] = {
    {"calls_return", "Every call returns", check_gpu_returns},
    {"keeps_answering", "It keeps answering", check_stays},
    {"quick_readings", "Its sensors are read within 20 ms", check_quick},
    {"has_power", "It reports its own power", check_has_power},
    {"counter_rises", "Its energy counter only rises", check_counter_rises},
    {"counter_period", "The counter moves at least every 100 ms", check_gpu_period},
    {"counter_agrees", "The counter agrees with its power", check_counter_agrees},
    {"lists_clocks", "It lists its clocks", check_clock_list},
    {"reaches_top_clock", "It reaches its top clock under load", check_reaches_top},
    {"idles_low", "With no process it idles at its lowest clock", check_idles_low},
    {"known_reasons", "It gives only known throttle reasons", check_known_reasons},
    {"processes_visible", "Its processes can be found", check_processes},
    {"activity_responds", "Its activity counters show the load", check_activity},
    {"nvidia_smi_agrees", "nvidia-smi shows the same", check_smi_agrees},
    {0},
};

static const Assumption OF_METER[] = {
    {"keeps_answering", "It keeps answering", check_stays},
    {"plausible", "Its power is plausible", check_plausible},
    {"counter_period", "Its counter moves at least every second", check_meter_period},
    {"short_window", "It averages over a second at most", check_window},
    {0},
};

static void check_all(json_t *results, const char *subject, const json_t *object,
                      const Assumption *assumption)
{
    for (; assumption->name; assumption++) {
        g_autoptr(GString) found = g_string_new(NULL);
        Outcome outcome = assumption->check(object, found);
        json_array_append_new(
            results, json_pack("{so ss ss so so}", "subject", json_text(subject), "name",
                               assumption->name, "assumption", assumption->assumption, "holds",
                               outcome == UNCHECKED ? json_null() : json_boolean(outcome == HOLDS),
                               "found", json_text(found->str)));
    }
}

json_t *record_check_assumptions(const json_t *record)
{
    json_t *results = json_array(), *object;
    size_t i;
    check_all(results, "Machine", record, OF_MACHINE);
    json_array_foreach (json_object_get(record, "gpus"), i, object) {
        check_all(results, units_label("GPU %.0f", json_find_quantity(object, "index")).text,
                  object, OF_GPU);
    }
    json_array_foreach (json_object_get(record, "meters"), i, object) {
        check_all(results, json_string_value(json_object_get(object, "name")), object, OF_METER);
    }
    return results;
}
