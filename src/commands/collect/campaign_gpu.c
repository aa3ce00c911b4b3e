#include "commands/collect/campaign_gpu.h"

#include "base/clock.h"
#include "base/folder.h"
#include "base/signals.h"
#include "commands/collect/row.h"
#include "device/select.h"
#include "process/proc.h"
#include "render/style.h"
#include "slurm/allocation.h"

#include <string.h>
#include <unistd.h>

enum { TRIES = 3 };
static const double DEFAULT_WAIT_S = 600, LOOK_EVERY_S = 0.25, WARM_UP_S = 1;

static Gpu *nth_nvidia(const GPtrArray *list, unsigned place)
{
    for (guint i = 0; i < list->len; i++)
        if (((Gpu *)list->pdata[i])->backend == &NVML_BACKEND && place-- == 0)
            return list->pdata[i];
    return NULL;
}

/* A GPU that the environment hides may be somebody else's. */
Gpu *station_choose(const Gpus *gpus, const Request *request, unsigned device_id, GError **error)
{
    g_autoptr(GPtrArray) allowed =
        request->gpus ? select_named(gpus, request->gpus, error) : select_visible(gpus, environ);
    if (!allowed)
        return NULL;
    Gpu *first = nth_nvidia(allowed, 0), *numbered = nth_nvidia(gpus->all, device_id);
    if (request->gpus && allowed->len != 1)
        error_set(error, ERROR_USAGE, "--gpus: a campaign runs on one GPU");
    else if (!first)
        error_set(error, ERROR_FAILED, "no NVIDIA GPU can be used; 'gpugauge doctor' says why");
    else if (request->gpus || request->task)
        return first;
    else if (g_ptr_array_find(allowed, numbered, NULL))
        return numbered;
    else if (nth_nvidia(allowed, device_id))
        return nth_nvidia(allowed, device_id);
    else
        error_set(error, ERROR_FAILED,
                  "device-id is %u, but %s; change it, or name a GPU with --gpus", device_id,
                  numbered ? "CUDA_VISIBLE_DEVICES hides that GPU" : "there is no such NVIDIA GPU");
    return NULL;
}

char *station_cuda_version(const Gpus *gpus, const Request *request)
{
    if (request->cuda_version)
        return g_strdup(request->cuda_version);
    g_autofree char *said = allocation_command((char *[]){"nvcc", "--version", NULL}, NULL);
    const char *release = said ? strstr(said, ", release ") : NULL;
    if (release)
        return g_strndup(release + 2, strcspn(release + 2, ",\n"));
    for (guint i = 0; i < gpus->vendors->len; i++)
        if (((const Vendor *)gpus->vendors->pdata[i])->driver.cuda_version)
            return g_strconcat(
                "driver ", ((const Vendor *)gpus->vendors->pdata[i])->driver.cuda_version, NULL);
    return g_strdup("unknown");
}

static const GpuProcess *find_stranger(const SensorSet *sensors)
{
    gpus_read_surely(sensors->gpus, METRIC_BIT(METRIC_PROCESSES));
    const GArray *processes = ((const Gpu *)sensors->gpus->pdata[0])->reading.processes;
    for (guint i = 0; i < processes->len; i++)
        if (watch_is_stranger(&g_array_index(processes, GpuProcess, i), &sensors->origins))
            return &g_array_index(processes, GpuProcess, i);
    return NULL;
}

static bool await_turn(const Station *station, const SensorSet *sensors, GError **error)
{
    double until_s = clock_now_s() + station->wait_s;
    const GpuProcess *stranger;
    for (bool told = false; (stranger = find_stranger(sensors)); told = true) {
        if (clock_now_s() >= until_s)
            return error_fail(error,
                              "someone else is computing on GPU %d (pid %d); try later, or wait "
                              "longer with --wait",
                              station->index, stranger->pid);
        if (!told)
            style_message("waiting up to %s for pid %d to leave GPU %d",
                          units_duration(station->wait_s).text, stranger->pid, station->index);
        g_usleep(LOOK_EVERY_S * G_USEC_PER_SEC);
        if (!signals_check(error))
            return false;
    }
    return true;
}

static bool identify(Station *station, const Cases *cases, GError **error)
{
    const Request *request = station->request;
    g_autoptr(Gpus) gpus = gpus_open(request->sysroot);
    const Gpu *gpu = station_choose(gpus, request, cases->device_id, error);
    if (!gpu)
        return false;
    if (gpu->reading.state == GPU_LOST)
        return error_fail(error, "GPU %d is lost: %s", gpu->index, gpu->reading.problem);
    station->uuid = g_strdup(gpu_id(gpu));
    station->index = gpu->index;
    station->top_mhz = gpu->info.top_clock_mhz > 0 ? gpu->info.top_clock_mhz : NAN;
    g_autofree char *cuda = station_cuda_version(gpus, request);
    row_set_text(station->names, "gpu", gpu_name(gpu));
    row_set_text(station->names, "machine", process_host_name());
    row_set_text(station->names, "cuda_version", cuda);
    g_autoptr(SensorSet) sensors =
        sensor_set_new(gpus, station->uuid, request->meters, NULL, error);
    return sensors && await_turn(station, sensors, error);
}

Station *station_open(const Request *request, const Cases *cases, bool timed, GError **error)
{
    g_autoptr(Station) station = g_new(Station, 1);
    *station = (Station){.request = request,
                         .settings = cases->settings,
                         .names = json_object(),
                         .wait_s = DEFAULT_WAIT_S};
    if (!timed)
        station->settings.value[KNOB_CLOCK] = NAN;
    if (!units_parse_duration("--wait", request->wait, &station->wait_s, error) ||
        !identify(station, cases, error))
        return NULL;
    ExperimentSpec spec = {.gpus = station->uuid,
                           .meters = request->meters,
                           .guardian = request->guardian,
                           .session = {.sysroot = request->sysroot,
                                       .named = true,
                                       .knobs = settings_knobs(&station->settings),
                                       .fixed = station->settings,
                                       .terms = cases->terms,
                                       .notify = style_message}};
    station->experiment = experiment_open(&spec, error);
    return station->experiment ? g_steal_pointer(&station) : NULL;
}

void station_free(Station *station)
{
    /* The next station may need the guardian, and under sudo none can be started any more. */
    if (station->experiment && station->experiment->session)
        *station->request->guardian = session_hand_over(station->experiment->session);
    g_clear_pointer(&station->experiment, experiment_free);
    json_decref(station->names);
    g_free(station->uuid);
    g_free(station);
}

json_t *station_row(const Station *station, const Case *one)
{
    json_t *row = json_copy(station->names);
    json_object_update(row, one->names);
    return row;
}

char **station_variables(const char *uuid, char *const *variables)
{
    return g_environ_setenv(g_strdupv((char **)variables), "CUDA_VISIBLE_DEVICES", uuid, TRUE);
}

typedef struct {
    const Errand *errand;
    double next_check_s;
    bool intruded;
} Vigil;

static bool keep_watch(void *data, const Sampling *sampling)
{
    Vigil *vigil = data;
    Evidence evidence = sampling->gpus[0].run.evidence;
    vigil->intruded |=
        attribution_is_shared(evidence, evidence & SEEN_JOB ? BY_PROCESS : BY_ACTIVITY);
    if (vigil->intruded || clock_now_s() < vigil->next_check_s)
        return !vigil->intruded;
    /* A folder of many files is looked at less often, so that sampling keeps its pace. */
    double began_s = clock_now_s();
    bool fits = errand_check_size(vigil->errand, NULL);
    vigil->next_check_s = began_s + 20 * (clock_now_s() - began_s);
    return fits;
}

static Run *measure(Station *station, Vigil *vigil, double min_time_s, const Settings *settings,
                    Usage *usage, GError **error)
{
    Errand errand = *vigil->errand;
    g_auto(GStrv) variables = errand.variables = station_variables(station->uuid, errand.variables);
    RunSpec spec = {.min_time_s = min_time_s,
                    .timeout_s = errand.timeout_s,
                    .impatient = true,
                    .observe = keep_watch,
                    .data = vigil};
    if (!folder_remove(errand.folder, error) || !folder_make(errand.folder, error) ||
        !errand_open(&errand, &spec.job, error))
        return NULL;
    Run *run = experiment_measure(station->experiment, &spec, settings, usage, error);
    errand_close(&spec.job);
    if (run)
        usage_add(usage, run);
    /* One that is still there when the job has gone was never the job's. */
    vigil->intruded |= (run && run->gave_way) || find_stranger(station->experiment->sensors);
    return run;
}

/* Whether a lock can be undone shows only when the GPU is seen untouched under load. */
static bool prepare_hold(Station *station, const Case *one, const Errand *errand, Vigil *vigil,
                         Usage *usage, GError **error)
{
    Experiment *experiment = station->experiment;
    if (experiment->session && !session_is_ready(experiment->session)) {
        Errand plain = {one->argv, .folder = errand->folder, .timeout_s = errand->timeout_s};
        Vigil warming = {&plain, 0, false};
        Settings untouched = settings_as_found();
        g_autoptr(Run) run = measure(station, &warming, WARM_UP_S, &untouched, usage, error);
        vigil->intruded = warming.intruded;
        if (!run || !errand_judge(&plain, &run->outcome, run->timed_out, error))
            return false;
        station->broken = !session_adopt(experiment->session, usage, true, error);
    }
    return !station->broken &&
           experiment_snap(experiment, KNOB_CLOCK, &station->settings.value[KNOB_CLOCK], error);
}

static bool attempt(Station *station, const Case *one, Vigil *vigil, double min_time_s,
                    Usage *usage, Observed *observed, GError **error)
{
    const Errand *errand = vigil->errand;
    if (!prepare_hold(station, one, errand, vigil, usage, error))
        return false;
    g_autoptr(Run) run = measure(station, vigil, min_time_s, &station->settings, usage, error);
    station->broken = run && !experiment_check_gpus(station->experiment, run, usage, error);
    if (!run || station->broken || !errand_judge(errand, &run->outcome, run->timed_out, error))
        return false;
    if (run->not_held)
        return error_fail(error, "the setting did not take hold: %s", run->not_held);
    *observed = (Observed){totals_of(run, usage), run->time_s, run->gpus[0].clock_mhz,
                           run->gpus[0].resident_mhz};
    return true;
}

bool station_run(Station *station, const Case *one, const Errand *errand, double min_time_s,
                 Observed *observed, GError **error)
{
    for (int tried = 1; tried <= TRIES; tried++) {
        if ((station->broken = !await_turn(station, station->experiment->sensors, error)))
            return false;
        Vigil vigil = {errand, 0, false};
        Usage usage;
        usage_init(&usage, station->experiment->sensors);
        g_autoptr(GError) failure = NULL;
        bool done = attempt(station, one, &vigil, min_time_s, &usage, observed, &failure);
        usage_clear(&usage);
        if (!vigil.intruded || signals_stop_was_asked()) {
            if (failure)
                g_propagate_error(error, g_steal_pointer(&failure));
            return done && signals_check(error);
        }
        style_message("someone else computed on GPU %d, so the run is void", station->index);
    }
    return error_fail(error, "someone else computed on the GPU in each of %d tries", TRIES);
}
