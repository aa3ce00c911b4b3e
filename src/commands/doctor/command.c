/* What works on this machine, what does not, and the fix. */
#include "base/clock.h"
#include "base/program.h"
#include "cli/program.h"
#include "commands/doctor/control.h"
#include "commands/doctor/energy.h"
#include "device/gpus.h"
#include "device/meter.h"
#include "device/select.h"
#include "results/checklist.h"
#include "results/status_view.h"
#include "sample/sampler.h"

#include <unistd.h>

/* Long enough for a counter to be found stuck. */
static const double WATCH_FOR_S = 1.3, WATCH_BRIEFLY_S = 0.05;

static void examine_vendor(GPtrArray *findings, const Vendor *vendor, bool any_gpu)
{
    const Driver *driver = &vendor->driver;
    const char *subject = vendor->backend->vendor;
    g_autofree char *version = status_view_driver(vendor);
    if (driver->gpu_count > 0)
        checklist_add(findings, subject, VERDICT_OK, NULL, "%s; %u GPU%s", version,
                      driver->gpu_count, driver->gpu_count > 1 ? "s" : "");
    if (driver->problem && driver->absent && any_gpu)
        checklist_add(findings, subject, VERDICT_ABSENT, NULL, "no GPU");
    else if (driver->problem)
        checklist_add(findings, subject, driver->absent ? VERDICT_ABSENT : VERDICT_BROKEN,
                      driver->fix, "%s", driver->problem);
}

static void examine_sensors(GPtrArray *findings, const char *subject, const Gpu *gpu)
{
    static const Metric EXPECTED[] = {METRIC_MEM_USED, METRIC_GPU_UTIL,  METRIC_TEMP,
                                      METRIC_POWER,    METRIC_POWER_CAP, METRIC_CLOCK,
                                      METRIC_THROTTLE, METRIC_PROCESSES};
    g_autoptr(GString) missing = g_string_new("");
    for (size_t i = 0; i < G_N_ELEMENTS(EXPECTED); i++)
        if (!known(gpu->reading.value[EXPECTED[i]]))
            g_string_append_printf(missing, "%s%s", missing->len ? ", " : "",
                                   METRICS[EXPECTED[i]].title);
    if (missing->len > 0)
        checklist_add(findings, subject, VERDICT_LIMITED, NULL, "it does not report: %s",
                      missing->str);
    if (gpu->info.mig)
        checklist_add(findings, subject, VERDICT_LIMITED, NULL,
                      "MIG is on: power and energy are of the whole card");
    if (gpu->reading.value[METRIC_PERSISTENCE] == 0)
        checklist_add(findings, subject, VERDICT_LIMITED,
                      "Turn it on with 'sudo nvidia-smi -pm 1'.",
                      "persistence mode is off, so programs start slowly");
}

static void examine_gpu(GPtrArray *findings, const Gpu *gpu, Energy energy, const char *sysroot)
{
    Label subject = units_label("GPU %d", gpu->index);
    checklist_add(findings, subject.text,
                  gpu->reading.state == GPU_LOST ? VERDICT_BROKEN : VERDICT_OK, NULL, "%s  %s",
                  gpu_name(gpu), gpu_id(gpu));
    if (gpu->reading.state == GPU_LOST) {
        checklist_add(findings, subject.text, VERDICT_BROKEN, NULL, "lost: %s",
                      gpu->reading.problem);
    } else if (gpu->reading.state == GPU_ASLEEP) {
        checklist_add(findings, subject.text, VERDICT_OK, NULL,
                      "asleep; it is read once a job wakes it");
    } else {
        examine_energy(findings, subject.text, gpu, energy);
        examine_sensors(findings, subject.text, gpu);
        examine_knobs(findings, subject.text, gpu, sysroot);
    }
}

static const Snapshot *watch_energy(Sampler *sampler)
{
    const Snapshot *first = sampler_start(sampler);
    bool has_counter = false;
    for (guint i = 0; i < first->gpu_count; i++)
        has_counter |= known(first->gpus[i].gpu->reading.value[METRIC_ENERGY]);
    double until_s = first->at_s + (has_counter ? WATCH_FOR_S : WATCH_BRIEFLY_S);
    for (SignalEvent event; clock_now_s() < until_s;)
        sampler_next(sampler, until_s, &event);
    return sampler_stop(sampler, until_s, METRICS_BASIC, false);
}

static void examine_campaigns(GPtrArray *findings)
{
    g_autofree char *path = program_of_ours("gpugauge-collect");
    if (path)
        checklist_add(findings, "Campaigns", VERDICT_OK, NULL,
                      "'gpugauge collect doctor' checks profilers, tracer and services");
    else
        checklist_add(findings, "Campaigns", VERDICT_ABSENT, NULL,
                      "gpugauge-collect is not installed");
}

/* A checklist. It watches the GPUs in `list` for a second or two, to check their counters. */
static GPtrArray *doctor_examine(const Gpus *gpus, const GPtrArray *list, Meters *meters,
                                 const char *sysroot)
{
    GPtrArray *findings = checklist_new();
    if (gpus->all->len == 0)
        checklist_add(findings, "GPUs", VERDICT_BROKEN, NULL, "no GPU can be read");
    for (guint i = 0; i < gpus->vendors->len; i++) {
        const Vendor *vendor = gpus->vendors->pdata[i];
        examine_vendor(findings, vendor, gpus->all->len > 0);
        if (vendor->backend != &NVML_BACKEND && vendor->driver.gpu_count > 0 && geteuid() != 0)
            checklist_add(
                findings, vendor->backend->vendor, VERDICT_LIMITED, NULL,
                "other users' graphics processes are seen only by root itself, not under sudo");
    }
    g_autoptr(Sampler) sampler = sampler_new(list, NULL, &(SamplerSpec){.interval_s = 0.1});
    const Snapshot *last = watch_energy(sampler);
    for (guint i = 0; i < list->len; i++)
        examine_gpu(findings, list->pdata[i], last->gpus[i].state.energy, sysroot);
    examine_meters(findings, meters);
    if (list->len > 0)
        examine_control(findings);
    examine_campaigns(findings);
    return findings;
}

static int run_doctor(const Invocation *call, GError **error)
{
    g_autoptr(Gpus) gpus = gpus_open(call->sysroot);
    g_autoptr(GPtrArray) list = select_named(gpus, call->gpus, error);
    if (!list)
        return ERROR_USAGE;
    g_autoptr(GPtrArray) findings = doctor_examine(gpus, list, call->meters, call->sysroot);
    for (const Command *const *command = program_commands(); *command; command++)
        if ((*command)->check_leftovers)
            (*command)->check_leftovers(findings);
    return checklist_print(findings, call->json, stdout) ? 0 : ERROR_FAILED;
}

const Command DOCTOR_COMMAND = {
    .name = "doctor",
    .summary = "Say what works on this machine, what does not, and how to fix it",
    .examples = "  gpugauge doctor\n"
                "  sudo gpugauge doctor --json",
    .traits = USES_GPUS | USES_METERS,
    .run = run_doctor,
};
