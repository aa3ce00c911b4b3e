#include "commands/doctor/record.h"

#include "base/replace.h"
#include "commands/doctor/record_assumptions.h"
#include "commands/doctor/record_files.h"
#include "commands/doctor/record_nvml.h"
#include "commands/doctor/record_smi.h"
#include "commands/doctor/record_summary.h"
#include "commands/doctor/record_view.h"
#include "device/select.h"
#include "render/style.h"
#include "sample/sampler.h"

#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

enum { RECORD_VERSION = 1 };

/* The calls are made again once the load is this old. After it, the sensors get time to catch up.
 */
static const double LOAD_AGE_S = 1.5, LOOK_EVERY_S = 0.1, TAIL_S = 1.3;

typedef struct {
    Gpu *gpu;
    json_t *object; /* in the record */
    GPtrArray *calls;
    Trace *trace;
} Subject;

typedef struct {
    const Invocation *call;
    json_t *record;
    guint count;
    Subject *subjects;
    Trace *meter_trace;
    Timeline timeline;
} Recorder;

static void recorder_clear(Recorder *recorder)
{
    for (guint i = 0; i < recorder->count; i++) {
        g_clear_pointer(&recorder->subjects[i].trace, trace_free);
        g_ptr_array_unref(recorder->subjects[i].calls);
    }
    g_clear_pointer(&recorder->meter_trace, trace_free);
    g_free(recorder->subjects);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Recorder, recorder_clear)

static json_t *begin_record(void)
{
    struct utsname system = {0};
    uname(&system);
    return json_pack("{ss si ss so so}", "format", "gpugauge-record", "version", RECORD_VERSION,
                     "gpugauge", GPUGAUGE_VERSION, "kernel", json_text(system.release),
                     "architecture", json_text(system.machine));
}

static void add_subject(Recorder *recorder, Gpu *gpu, json_t *objects)
{
    json_t *object = json_object();
    json_put(object, "index", gpu->index);
    json_put_text(object, "vendor", gpu->backend->vendor);
    json_put_text(object, "name", gpu_name(gpu));
    json_put_text(object, "pci_address", gpu->info.pci_address);
    json_put_text(object, "driver", gpu_driver(gpu));
    json_put_text(object, "state", reading_state_name(gpu->reading.state));
    json_object_set_new(object, "measured_elsewhere",
                        json_boolean(*gpu->info.sensor_pci_address || gpu->info.in_package));
    json_array_append_new(objects, object);
    GPtrArray *calls = gpu->backend == &NVML_BACKEND
                           ? record_nvml_calls(gpu)
                           : record_card_files(gpu, recorder->call->sysroot);
    recorder->subjects[recorder->count++] = (Subject){gpu, object, calls, NULL};
}

/* A sleeping GPU is left asleep. */
static bool survey_at_rest(Recorder *recorder, const GPtrArray *list, GError **error)
{
    json_t *objects = json_put_array(recorder->record, "gpus");
    recorder->subjects = g_new(Subject, list->len);
    for (guint i = 0; i < list->len; i++) {
        add_subject(recorder, list->pdata[i], objects);
        const Subject *subject = &recorder->subjects[i];
        if (!signals_check(error))
            return false;
        if (subject->gpu->reading.state != GPU_ASLEEP)
            json_object_set_new(subject->object, "calls", survey_run(subject->calls));
    }
    g_autoptr(GPtrArray) files = record_meter_files(recorder->call->sysroot);
    json_object_set_new(recorder->record, "meter_files", survey_run(files));
    json_put_text(recorder->record, "nvidia_smi", record_compare_smi(list, objects));
    return true;
}

static void start_traces(Recorder *recorder)
{
    recorder->timeline = (Timeline){clock_now_s(), NAN, NAN};
    for (Subject *subject = recorder->subjects; subject < recorder->subjects + recorder->count;
         subject++)
        subject->trace =
            trace_gpu(subject->gpu, subject->gpu->backend == &NVML_BACKEND ? subject->calls : NULL);
    recorder->meter_trace = trace_meters(recorder->call->meters);
}

/* A request to stop ends the wait. */
static void wait_until(double until_s)
{
    while (clock_now_s() < until_s && !signals_stop_was_asked())
        signals_wait(until_s);
}

/* Of one GPU at most, so that signals for the command do not wait long. One that shows no
 * utilisation is taken to be loaded by the command, unless it was asleep. */
static void survey_under_load(Recorder *recorder)
{
    for (const Subject *subject = recorder->subjects;
         subject < recorder->subjects + recorder->count; subject++) {
        double busy_s = trace_busy_for_s(subject->trace);
        if (!known(busy_s) && subject->gpu->reading.state == GPU_OK)
            busy_s = clock_now_s() - recorder->timeline.command_start_s;
        if (is_above(busy_s, LOAD_AGE_S) && !json_object_get(subject->object, "calls_under_load")) {
            json_object_set_new(subject->object, "calls_under_load", survey_run(subject->calls));
            return;
        }
    }
}

/* Gives the command's status. Nothing here ends it. */
static int run_command(Recorder *recorder, GError **error)
{
    JobSpec spec = command_job(recorder->call, recorder->call->json, true);
    g_autoptr(Job) job = job_start(&spec, error);
    if (!job)
        return ERROR_FAILED;
    Timeline *timeline = &recorder->timeline;
    timeline->command_start_s = clock_now_s();
    double until_s = timeline->began_s + TRACE_LONGEST_S;
    while (clock_now_s() < until_s && !job_wait(job, clock_now_s() + LOOK_EVERY_S))
        survey_under_load(recorder);
    job_wait(job, INFINITY);
    JobOutcome outcome = job_outcome(job);
    timeline->command_end_s = outcome.ended_s;
    json_t *object = json_object();
    json_put(object, "start_s", round(1e3 * (outcome.started_s - timeline->began_s)) / 1e3);
    json_put(object, "duration_s", round(1e3 * (outcome.ended_s - outcome.started_s)) / 1e3);
    json_put(object, "exit_status", outcome.status);
    json_object_set_new(recorder->record, "command", object);
    wait_until(fmin(outcome.ended_s + TAIL_S, until_s));
    return outcome.status;
}

static bool was_lost(const Track *track)
{
    for (guint i = 0; i < track->metrics->len; i++)
        if (g_array_index(track->metrics, MetricRow, i).state == GPU_LOST)
            return true;
    return false;
}

static void stop_traces(Recorder *recorder)
{
    for (const Subject *subject = recorder->subjects;
         subject < recorder->subjects + recorder->count; subject++) {
        json_object_set_new(subject->object, "stalled", json_boolean(!trace_stop(subject->trace)));
        const Track *track = trace_track(subject->trace, 0);
        json_object_set_new(subject->object, "lost", json_boolean(was_lost(track)));
        record_summarise(subject->object, track, &recorder->timeline);
    }
    bool has_stalled = !trace_stop(recorder->meter_trace);
    json_t *objects = json_put_array(recorder->record, "meters");
    const GPtrArray *meters = recorder->call->meters->all;
    for (guint i = 0; i < meters->len; i++) {
        const Meter *meter = meters->pdata[i];
        json_t *object = json_pack("{so so sb}", "name", json_text(meter->name), "window_s",
                                   json_quantity(meter->lag.window_s), "stalled", has_stalled);
        record_summarise(object, trace_track(recorder->meter_trace, i), &recorder->timeline);
        json_array_append_new(objects, object);
    }
}

/* Gives the command's status, or 0 if there is none. */
static int watch(Recorder *recorder, GError **error)
{
    int status = 0;
    json_object_set_new(recorder->record, "command", json_null());
    start_traces(recorder);
    wait_until(recorder->timeline.began_s + TRACE_FAST_S);
    if (signals_check(error) && *recorder->call->args)
        status = run_command(recorder, error);
    stop_traces(recorder);
    return status;
}

static bool save(const json_t *record, const char *path, GError **error)
{
    g_autofree char *text =
        json_dumps(record, JSON_INDENT(1) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(13));
    g_autofree char *whole = g_strconcat(text, "\n", NULL);
    return replace_file(path, whole, strlen(whole), error);
}

int record_machine(const char *path, const Invocation *call, GError **error)
{
    if (!command_spare_data("--record", path, error) || !replace_check(path, error))
        return ERROR_FAILED;
    g_autoptr(json_t) record = begin_record();
    double began_s = clock_now_s();
    json_object_set_new(record, "nvml", record_nvml_start() ?: json_null());
    g_autoptr(Gpus) gpus = gpus_open(call->sysroot);
    json_put(record, "start_time_s", round(1e3 * (clock_now_s() - began_s)) / 1e3);
    g_autoptr(GPtrArray) list = select_named(gpus, call->gpus, error);
    if (!list)
        return ERROR_USAGE;

    signals_capture();
    g_auto(Recorder) recorder = {.call = call, .record = record};
    g_autoptr(GError) cause = NULL;
    int status = survey_at_rest(&recorder, list, &cause) ? watch(&recorder, &cause) : ERROR_FAILED;
    record_nvml_stop(json_object_get(record, "nvml"));
    if (cause) {
        g_propagate_error(error, g_steal_pointer(&cause));
        return ERROR_FAILED;
    }
    json_object_set_new(record, "assumptions", record_check_assumptions(record));
    if (!save(record, path, error))
        return ERROR_FAILED;
    record_print(record, path, call->json, stdout);
    return status == 0 && list->len == 0 ? ERROR_FAILED : status;
}
