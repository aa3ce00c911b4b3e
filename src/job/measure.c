#include "job/measure.h"

#include "base/clock.h"
#include "base/signals.h"
#include "job/totals.h"
#include "process/proc.h"
#include "process/tap.h"
#include "sample/ticker.h"

#include <unistd.h>

/* After the start, samples come at the sensors' own pace. */
static const double FINE_FOR_S = 2;
enum { FINE_STEPS_PER_FULL = 5 };

static const double OBEY_WITHIN_S = 3;
enum { TAIL_BYTES = 2000 };

typedef struct {
    const RunSpec *spec;
    Run *run;
    Sampling sampling;
    Ticker ticker;
    guint64 next_full;
    bool aborted;
    Tap *out, *err; /* of the execution under way, if its output is read */
    GString *tail;
} Measuring;

void run_free(Run *run)
{
    g_free(run->gpus);
    g_free(run->meters);
    g_free(run->metrics);
    for (guint i = 0; i < run->nodes->len; i++) {
        g_free(g_array_index(run->nodes, NodeRun, i).name);
        json_decref(g_array_index(run->nodes, NodeRun, i).gpus);
        json_decref(g_array_index(run->nodes, NodeRun, i).report);
    }
    g_array_unref(run->nodes);
    g_free(run->stderr_tail);
    g_free(run->not_held);
    g_free(run);
}

bool run_is_whole(const Run *run)
{
    return run->outcome.status == 0 && !run->outcome.stop_signal && !run->timed_out;
}

static void sample(Measuring *m)
{
    bool full = m->ticker.number >= m->next_full;
    sampling_take(&m->sampling, full);
    if (full || m->spec->always_fine)
        sampling_take_meters(&m->sampling);
    if (full)
        m->next_full = m->ticker.number + FINE_STEPS_PER_FULL;
    if (m->spec->observe && !m->aborted)
        m->aborted = !m->spec->observe(m->spec->data, &m->sampling);
    ticker_advance(&m->ticker, clock_now_s());
    if (!m->spec->always_fine && clock_now_s() - m->ticker.start_s > FINE_FOR_S)
        m->ticker.number = MAX(m->ticker.number, m->next_full);
}

static void follow(Measuring *m, Job *job)
{
    const RunSpec *spec = m->spec;
    double timeout_at_s = spec->timeout_s > 0 ? clock_now_s() + spec->timeout_s : INFINITY;
    double disobeyed_at_s = INFINITY;
    while (!job_wait(job, ticker_due_s(&m->ticker))) {
        sample(m);
        double now_s = clock_now_s();
        if (spec->impatient && job_outcome(job).stop_signal)
            disobeyed_at_s = fmin(disobeyed_at_s, now_s + OBEY_WITHIN_S);
        m->run->timed_out |= now_s >= timeout_at_s;
        if (m->aborted || m->run->timed_out || now_s >= disobeyed_at_s)
            job_end(job);
    }
}

static void hear_stderr(const char *line, void *data)
{
    Measuring *m = data;
    user_metrics_read_line(line, m->sampling.sensors->metrics);
    g_string_append_printf(m->tail, "%s%s", m->tail->len ? "\n" : "", line);
    if (m->tail->len > TAIL_BYTES)
        g_string_erase(m->tail, 0,
                       g_utf8_find_next_char(m->tail->str + m->tail->len - TAIL_BYTES, NULL) -
                           m->tail->str);
}

static bool tap_stream(int *fd, TapListener listener, void *data, Tap **tap, GError **error)
{
    *tap = tap_new(*fd, listener, data, error);
    if (*tap)
        *fd = tap_fd(*tap);
    return *tap != NULL;
}

/* This waits for whoever reads our output, and then the figures and the tail are complete. */
static void close_taps(Measuring *m)
{
    g_clear_pointer(&m->err, tap_free);
    g_clear_pointer(&m->out, tap_free);
}

static bool execute(Measuring *m, GError **error)
{
    SensorSet *sensors = m->sampling.sensors;
    JobSpec spec = m->spec->job;
    bool has_metrics = sensors->metrics->all->len > 0;
    user_metrics_forget(sensors->metrics);
    g_string_truncate(m->tail, 0);
    if ((has_metrics &&
         !tap_stream(&spec.stdout_fd, user_metrics_read_line, sensors->metrics, &m->out, error)) ||
        ((has_metrics || m->spec->keep_stderr) &&
         !tap_stream(&spec.stderr_fd, hear_stderr, m, &m->err, error)))
        return false;
    if (sensors->executions++ > 0 && sensors->input_start >= 0)
        lseek(STDIN_FILENO, sensors->input_start, SEEK_SET);
    sensors->origins.job_born_s = process_clock_s();
    g_autoptr(Job) job = job_start(&spec, error);
    if (!job)
        return false;
    sensors->origins.job = job;
    follow(m, job);
    sensors->origins.job = NULL;

    JobOutcome outcome = job_outcome(job);
    Run *run = m->run;
    run->time_s += outcome.ended_s - outcome.started_s;
    if (run->executions++ > 0)
        outcome.started_s = run->outcome.started_s;
    outcome.suspended |= run->outcome.suspended;
    run->outcome = outcome;
    return true;
}

static void scale(Energy *energy, double share)
{
    energy->joules *= share;
    energy->counter_j *= share;
    energy->integral_j *= share;
}

/* The moments between executions are left out of the energy, as they are of the time. */
static void make_per_execution(Run *run, const SensorSet *sensors)
{
    run->time_s /= run->executions;
    double share = run->time_s / (run->outcome.ended_s - run->outcome.started_s);
    for (guint i = 0; i < sensors->gpus->len; i++)
        scale(&run->gpus[i].energy, share);
    for (guint i = 0; i < sensors->meters->all->len; i++)
        scale(&run->meters[i], share);
    for (guint i = 0; i < sensors->metrics->all->len; i++)
        run->metrics[i] /= run->executions;
}

static bool measure(Measuring *m, GError **error)
{
    Run *run = m->run;
    const SensorSet *sensors = m->sampling.sensors;
    run->started_unix_s = clock_unix_s();
    m->ticker = (Ticker){clock_now_s(), SAMPLING_FINE_STEP_S, 1};
    for (bool again = true; again;) {
        if (!execute(m, error))
            return false;
        again = run_is_whole(run) && !m->aborted &&
                run->outcome.ended_s - run->outcome.started_s < m->spec->min_time_s;
        /* First, or a slow reader would put the last samples long after the job's end. */
        if (!again)
            sampling_settle(&m->sampling, &run->outcome);
        close_taps(m);
        for (guint i = 0; i < sensors->metrics->all->len; i++)
            run->metrics[i] += ((const UserMetric *)sensors->metrics->all->pdata[i])->value;
    }
    sampling_finish(&m->sampling, &run->outcome, run->gpus, run->meters);
    make_per_execution(run, sensors);
    run->stderr_tail = m->tail->len ? g_strdup(m->tail->str) : NULL;
    return true;
}

static Run *run_new(const SensorSet *sensors)
{
    Run *run = g_new0(Run, 1);
    run->nodes = g_array_new(FALSE, FALSE, sizeof(NodeRun));
    run->gpus = g_new(GpuRun, sensors->gpus->len);
    run->meters = g_new(Energy, sensors->meters->all->len);
    run->metrics = g_new0(double, sensors->metrics->all->len);
    return run;
}

Run *run_so_far(const Sampling *sampling)
{
    Run *run = run_new(sampling->sensors);
    run->outcome = job_outcome(sampling->sensors->origins.job);
    run->time_s = run->outcome.ended_s - run->outcome.started_s;
    run->executions = 1;
    sampling_finish(sampling, &run->outcome, run->gpus, run->meters);
    return run;
}

Run *run_measure(SensorSet *sensors, const RunSpec *spec, GError **error)
{
    signals_capture();
    g_autoptr(Run) run = run_new(sensors);
    g_autoptr(GString) tail = g_string_new("");
    Measuring m = {.spec = spec, .run = run, .next_full = 1, .tail = tail};
    sampling_begin(&m.sampling, sensors);
    bool measured = signals_check(error) && measure(&m, error);
    close_taps(&m);
    sampling_clear(&m.sampling);
    return measured ? g_steal_pointer(&run) : NULL;
}
