#include "commands/monitor/recorder.h"

#include "base/clock.h"
#include "base/io.h"
#include "job/accumulator.h"
#include "process/proc.h"
#include "tabular/csv_writer.h"

#include <time.h>

enum { SUMMARY_EVERY = 10 };

/* The longest that the rows of a tick wait for a slow GPU. */
static const double LONGEST_WAIT_S = 1;

Recorder *recorder_new(const GPtrArray *gpus, const char *path, double interval_s, MetricSet fields,
                       FILE *progress, Notify notify, GError **error)
{
    g_autofree char *header = log_format_header(fields);
    LogWriter *writer = log_writer_open(path, header, notify, error);
    if (!writer)
        return NULL;
    Recorder *recorder = g_new(Recorder, 1);
    *recorder = (Recorder){
        .gpus = gpus,
        .writer = writer,
        .notify = notify,
        .progress = progress,
        .interval_s = interval_s,
        .energy = g_new(EnergyTally, gpus->len),
        .logged = g_new(EnergyTally, gpus->len),
        .states = g_new(GpuState, gpus->len),
        .lines = g_string_new(""),
        .tick = {.host = process_host_name(),
                 .cpu = &recorder->cpu,
                 .fields = fields,
                 .scratch = g_string_new("")},
    };
    for (guint i = 0; i < gpus->len; i++) {
        energy_tally_init(&recorder->energy[i], fmax(4 * interval_s, WATCH_LONGEST_STEP_S));
        recorder->logged[i] = recorder->energy[i];
        recorder->states[i] = ((const Gpu *)gpus->pdata[i])->reading.state;
    }
    /* So that the first row has its rates too. */
    if (fields & ~METRICS_BASIC)
        gpus_read_settled(gpus, log_format_metrics(fields));
    tzset();
    cpu_open(&recorder->cpu);
    return recorder;
}

void recorder_free(Recorder *recorder)
{
    log_writer_free(recorder->writer);
    cpu_close(&recorder->cpu);
    g_free(recorder->energy);
    g_free(recorder->logged);
    g_free(recorder->states);
    g_string_free(recorder->lines, TRUE);
    g_string_free(recorder->tick.scratch, TRUE);
    g_free(recorder);
}

static void announce_change(Recorder *recorder, guint i, const LogTick *tick)
{
    const Gpu *gpu = recorder->gpus->pdata[i];
    GpuState state = gpu->reading.state;
    if (state == recorder->states[i])
        return;
    recorder->states[i] = state;
    if (state == GPU_LOST)
        recorder->notify("[%s] GPU %d is lost: %s", tick->timestamp.text, gpu->index,
                         gpu->reading.problem);
    else
        recorder->notify("[%s] GPU %d %s", tick->timestamp.text, gpu->index,
                         state == GPU_ASLEEP ? "is asleep, and is left so" : "can be read again");
}

static void append_summary(GString *out, const double *value, const Cpu *cpu)
{
    const struct {
        double value;
        int decimals;
        const char *then;
    } parts[] = {
        {value[METRIC_MEM_USED], 0, "MiB/"},    {value[METRIC_MEM_TOTAL], 0, "MiB, GPU:"},
        {value[METRIC_GPU_UTIL], 0, "%, Mem:"}, {value[METRIC_MEM_UTIL], 0, "%, CPU:"},
        {cpu->usage_pct, 1, "%, Load:"},        {cpu->load_avg, 2, ", Power:"},
        {value[METRIC_POWER], 0, "W"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        if (!known(parts[i].value))
            g_string_append_c(out, '-');
        csv_append_number(out, parts[i].value, parts[i].decimals);
        csv_append_text(out, parts[i].then);
    }
}

static void print_summary(const Recorder *recorder, const LogTick *tick)
{
    GString *text = g_string_truncate(tick->scratch, 0);
    for (guint i = 0; i < recorder->gpus->len; i++) {
        const Gpu *gpu = recorder->gpus->pdata[i];
        g_string_append_c(text, '[');
        csv_append_text(text, tick->timestamp.text);
        csv_append_text(text, "] GPU");
        csv_append_number(text, gpu->index, 0);
        csv_append_text(text, ": ");
        if (gpu->fresh && gpu->reading.state == GPU_OK)
            append_summary(text, gpu->reading.value, tick->cpu);
        else
            csv_append_text(text,
                            gpu->fresh ? reading_state_name(gpu->reading.state) : "no answer yet");
        g_string_append_c(text, '\n');
    }
    /* A failure shows again when the count is printed. */
    io_write(fileno(recorder->progress), text->str, text->len);
}

bool recorder_sample(Recorder *recorder, GError **error)
{
    gpus_ask(recorder->gpus, log_format_metrics(recorder->tick.fields));
    LogTick *tick = &recorder->tick;
    double unix_s = clock_unix_s(), now_s = clock_now_s();
    if (recorder->samples == 0)
        recorder->first_tick_s = now_s;
    tick->elapsed_s = now_s - recorder->first_tick_s;
    if ((gint64)unix_s != (gint64)tick->unix_s)
        tick->timestamp = clock_local_label(unix_s);
    tick->unix_s = unix_s;
    cpu_read(&recorder->cpu);
    gpus_await(recorder->gpus, MIN(recorder->interval_s / 2, LONGEST_WAIT_S));

    g_string_truncate(recorder->lines, 0);
    for (guint i = 0; i < recorder->gpus->len; i++) {
        const Gpu *gpu = recorder->gpus->pdata[i];
        if (!gpu->fresh)
            continue;
        EnergySample sample = energy_sample_of(&gpu->reading);
        energy_tally_add(&recorder->energy[i], sample);
        recorder->logged[i] = recorder->energy[i];
        bool measured = known(sample.power_w) || known(sample.counter_j);
        log_format_row(recorder->lines, tick, gpu, measured ? recorder->energy[i].joules : NAN);
        announce_change(recorder, i, tick);
    }
    if (!log_writer_append(recorder->writer, recorder->lines, error))
        return false;
    if (recorder->samples++ % SUMMARY_EVERY == 0 && recorder->progress &&
        io_is_ready(fileno(recorder->progress)))
        print_summary(recorder, tick);
    return true;
}

static bool needs_glance(const Recorder *recorder, guint i, bool for_counter_only)
{
    const EnergyTally *tally = &recorder->energy[i];
    return !tally->proven && known(tally->track.last.power_w) &&
           (!for_counter_only || known(tally->track.last.counter_j));
}

bool recorder_glance(Recorder *recorder, bool for_counter_only)
{
    g_autoptr(GPtrArray) list = g_ptr_array_new();
    for (guint i = 0; i < recorder->gpus->len; i++)
        if (needs_glance(recorder, i, for_counter_only))
            g_ptr_array_add(list, recorder->gpus->pdata[i]);
    /* All that a row needs, since a slow GPU's answer may be the one that the next row gets. */
    gpus_read(list, log_format_metrics(recorder->tick.fields), RECORDER_GLANCE_S / 2);
    for (guint i = 0; i < recorder->gpus->len; i++) {
        const Gpu *gpu = recorder->gpus->pdata[i];
        if (needs_glance(recorder, i, for_counter_only) && gpu->fresh)
            energy_tally_add(&recorder->energy[i], energy_sample_of(&gpu->reading));
    }
    return list->len > 0;
}
