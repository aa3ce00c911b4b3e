#include "commands/monitor/monitor.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/signals.h"
#include "render/style.h"
#include "results/status_view.h"
#include "sample/ticker.h"

/* The first row's CPU use is over this time. */
static const double LEAD_IN_S = 0.1;

static const double PROVE_FOR_S = 2;
enum { TOO_FEW_SAMPLES = 3 };

/* Whether the recording is to end. */
static bool wait_until(Job *job, double until_s)
{
    if (job)
        return job_wait(job, until_s);
    for (int number; (number = signals_wait(until_s).number);)
        if (signals_ask_to_stop(number))
            return true;
    return false;
}

/* Samples that are seconds apart miss bursts of power, and so cannot show that a counter is sound.
 * So counters are proven at the start; and while a command runs, GPUs without one are watched. */
static bool glance_until(Recorder *recorder, Job *job, double start_s, double until_s)
{
    for (bool needed = true; needed && clock_now_s() + 1.5 * RECORDER_GLANCE_S < until_s;) {
        if (!job && clock_now_s() > start_s + PROVE_FOR_S)
            break;
        if (wait_until(job, clock_now_s() + RECORDER_GLANCE_S))
            return true;
        needed = recorder_glance(recorder, !job);
    }
    return wait_until(job, until_s);
}

static bool record(Recorder *recorder, Ticker ticker, double duration_s, Job *job, GError **error)
{
    /* A tick that falls on the end is not taken: ten seconds at one a second are ten samples. */
    double end_s = ticker.start_s + duration_s, ticks = duration_s / ticker.interval_s - 1e-9;
    for (;;) {
        ticker_advance(&ticker, clock_now_s());
        bool has_tick = (double)ticker.number < ticks;
        if (glance_until(recorder, job, ticker.start_s, has_tick ? ticker_due_s(&ticker) : end_s))
            return !job || recorder_sample(recorder, error); /* so that the log spans the job */
        if (!has_tick)
            return true;
        /* After a stop and a continue, the sample that is overdue stands for the nearest tick. */
        ticker_catch_up(&ticker, clock_now_s());
        if (!recorder_sample(recorder, error))
            return false;
    }
}

int monitor_run(Recorder *recorder, double duration_s, const JobSpec *job_spec, GError **error)
{
    signals_capture();
    if (wait_until(NULL, clock_now_s() + fmin(LEAD_IN_S, 5 * recorder->interval_s)))
        return job_spec ? ERROR_FAILED : 0;
    Ticker ticker = {clock_now_s(), recorder->interval_s, 0};
    if (!recorder_sample(recorder, error))
        return ERROR_FAILED;
    g_autoptr(Job) job = job_spec ? job_start(job_spec, error) : NULL;
    if (job_spec && !job)
        return ERROR_FAILED;

    g_autoptr(GError) failure = NULL;
    if (record(recorder, ticker, duration_s, job, &failure))
        log_writer_finish(recorder->writer, &failure);
    if (job && !job_wait(job, 0) && failure)
        recorder->notify("%s. The command runs on", failure->message);
    if (job)
        job_wait(job, INFINITY);
    if (job && !failure && recorder->progress && recorder->samples < TOO_FEW_SAMPLES &&
        !isfinite(duration_s))
        recorder->notify("no sample fell inside the command; a shorter -i would show its load");
    if (failure)
        g_propagate_error(error, g_steal_pointer(&failure));
    return job ? job_outcome(job).status : 0;
}

void monitor_print_plan(const Recorder *recorder, double duration_s, bool has_job, FILE *out)
{
    const char *path = log_writer_path(recorder->writer);
    Label span = units_label("%s", has_job ? "while the command runs" : "until interrupted");
    if (isfinite(duration_s))
        span = units_label("for %s%.10g s", has_job ? "at most " : "", duration_s);
    fputc('\n', out);
    style_line(out, STYLE_PLAIN, "[%s] Logging to %s every %.10g s %s",
               clock_local_label(clock_unix_s()).text, log_writer_is_stdout(path) ? "stdout" : path,
               recorder->interval_s, span.text);
    fflush(out);
}

/* A single sample spans no time, so it measures no energy. */
static double energy_of(const EnergyTally *tally)
{
    return tally->source == ENERGY_UNKNOWN ? NAN : tally->joules;
}

void monitor_print_result(const Recorder *recorder, FILE *out)
{
    if (!io_await(fileno(out)))
        return;
    for (guint i = 0; i < recorder->gpus->len; i++) {
        const EnergyTally *tally = &recorder->logged[i];
        if (known(energy_of(tally)))
            fprintf(out, "GPU%d: %s from the first sample to the last (%s%s)\n",
                    ((const Gpu *)recorder->gpus->pdata[i])->index,
                    units_energy(tally->joules).text, energy_source_name(tally->source),
                    tally->partial ? "; partial" : "");
    }
    fprintf(out, "[%s] GPU monitoring completed. Total samples: %" G_GUINT64_FORMAT "\n",
            clock_local_label(clock_unix_s()).text, recorder->samples);
}

json_t *monitor_result_json(const Recorder *recorder)
{
    json_t *gpus = json_array();
    for (guint i = 0; i < recorder->gpus->len; i++) {
        const EnergyTally *tally = &recorder->logged[i];
        json_t *gpu = status_view_identity(recorder->gpus->pdata[i]);
        json_put(gpu, "energy_j", energy_of(tally));
        json_put_text(gpu, "energy_source", energy_source_name(tally->source));
        json_object_set_new(gpu, "energy_partial", json_boolean(tally->partial));
        json_array_append_new(gpus, gpu);
    }
    return json_pack("{so sI so so}", "log", json_text(log_writer_path(recorder->writer)),
                     "samples", (json_int_t)recorder->samples, "interval_s",
                     json_quantity(recorder->interval_s), "gpus", gpus);
}
