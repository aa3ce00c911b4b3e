#include "commands/collect/simulations.h"

#include "base/clock.h"
#include "base/folder.h"
#include "base/signals.h"
#include "base/sysfile.h"
#include "commands/collect/row.h"
#include "commands/collect/subprocess.h"
#include "commands/collect/trace_source.h"
#include "render/progress.h"
#include "render/style.h"

#include <fcntl.h>
#include <unistd.h>

#define RESULT_LOG "stdout.log"

typedef struct {
    guint place; /* among the ids */
    TraceSource *source;
    char *label, *folder;
    char **argv;
    Job *job;
    double until_s;
    bool timed_out;
} Simulation;

typedef struct {
    Campaign *campaign;
    const Model *model;
    GPtrArray *running; /* of Simulation */
    json_t *rows;       /* for each id; null until it has a result */
    Progress progress;
} Pool;

static void simulation_free(Simulation *simulation)
{
    if (simulation->job) {
        job_end(simulation->job);
        while (!job_is_over(simulation->job))
            g_usleep(5000);
        job_free(simulation->job);
    }
    g_clear_pointer(&simulation->source, trace_source_free);
    g_strfreev(simulation->argv);
    g_free(simulation->label);
    g_free(simulation->folder);
    g_free(simulation);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Simulation, simulation_free)

bool simulations_check(const Model *model, GError **error)
{
    return access(model->runfile, X_OK) == 0 ||
           error_errno(error, "%s: cannot run its runfile %s", model->root->path, model->runfile);
}

void simulations_print(const Model *model, const char *trace_name)
{
    g_auto(GStrv) argv = model_command_line(model, trace_name);
    subprocess_print(&(Subprocess){.argv = argv});
}

static char *stamp_of(Campaign *campaign, const Model *model, const json_t *trace)
{
    g_auto(GStrv) argv = model_command_line(model, "");
    g_autofree char *manner =
        g_strdup_printf("%s\n%s %d", model->version, row_text(trace, "s3_path"), model->uploads);
    return campaign_stamp(campaign, argv, manner);
}

bool simulations_recall(Campaign *campaign, const Model *model, const json_t *trace, json_t **row,
                        GError **error)
{
    g_autofree char *stamp = stamp_of(campaign, model, trace);
    return campaign_recall(campaign, TABLE_SIMULATIONS, stamp, row, error);
}

static Subprocess subprocess_of(const Pool *pool, const Simulation *simulation)
{
    return (Subprocess){simulation->argv, .folder = simulation->folder,
                        .timeout_s = pool->model->timeout_s};
}

static bool launch(Pool *pool, Simulation *simulation, GError **error)
{
    const char *trace_folder = trace_source_fetch(simulation->source, pool->campaign, error);
    if (!trace_folder ||
        !(simulation->folder = campaign_scratch(
              pool->campaign, units_label("simulation-%u", simulation->place).text, error)))
        return false;
    simulation->argv = model_command_line(pool->model, trace_folder);
    Subprocess child = subprocess_of(pool, simulation);
    JobSpec spec;
    if (!subprocess_open(&child, &spec, error))
        return false;
    g_autofree char *result = g_build_filename(simulation->folder, RESULT_LOG, NULL);
    spec.stdout_fd = open(result, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    spec.folder = simulation->folder;
    if (spec.stdout_fd < 0)
        error_set_errno(error, "cannot write %s", result);
    else
        simulation->job = job_start(&spec, error);
    subprocess_close(&spec);
    simulation->until_s = child.timeout_s > 0 ? clock_now_s() + child.timeout_s : INFINITY;
    return simulation->job != NULL;
}

static void fail(Pool *pool, const Simulation *simulation, const GError *failure)
{
    if (signals_stop_was_asked())
        return;
    campaign_list_failure(pool->campaign, "simulations", simulation->label, failure->message);
    progress_step(&pool->progress, true, "%s: %s", simulation->label, failure->message);
}

static void succeed(Pool *pool, const Simulation *simulation, json_t *row)
{
    json_array_set(pool->rows, simulation->place, row);
    progress_step(&pool->progress, false, "%s: %.0f cycles", simulation->label,
                  row_number(row, "predict_cycle"));
}

static bool start(Pool *pool, guint place, const char *id, GError **error)
{
    g_autoptr(GError) failure = NULL;
    g_autoptr(json_t) done = NULL;
    g_autoptr(Simulation) simulation = g_new(Simulation, 1);
    *simulation = (Simulation){place, .source = trace_source_find(pool->campaign, id, &failure)};
    g_autofree char *label = simulation->source ? row_label(simulation->source->trace) : NULL;
    simulation->label = g_strjoin(" ", id, label, NULL);
    if (simulation->source &&
        !simulations_recall(pool->campaign, pool->model, simulation->source->trace, &done, error))
        return false;
    if (done)
        succeed(pool, simulation, done);
    else if (simulation->source && launch(pool, simulation, &failure))
        g_ptr_array_add(pool->running, g_steal_pointer(&simulation));
    else
        fail(pool, simulation, failure);
    return true;
}

static double read_cycles(const Pool *pool, const Simulation *simulation, GError **error)
{
    Subprocess child = subprocess_of(pool, simulation);
    JobOutcome outcome = job_outcome(simulation->job);
    g_autofree char *result = g_build_filename(simulation->folder, RESULT_LOG, NULL),
                    *log = g_build_filename(simulation->folder, SUBPROCESS_LOG, NULL);
    g_autofree char *line = subprocess_last_line(result), *complaint = subprocess_last_line(log);
    double cycles = line ? units_parse_number(line) : NAN;
    if (subprocess_check_outcome(&child, &outcome, simulation->timed_out, error) &&
        (cycles >= 1 ||
         error_fail(error, "the simulator's last line on stdout is not a number of cycles")))
        return trunc(cycles);
    campaign_keep_output(pool->campaign, complaint ? log : result, simulation->label, error);
    return NAN;
}

/* What the simulator made beside its logs, such as a visualisation, is the user's. */
static bool keep_files(const Pool *pool, const Simulation *simulation, const json_t *row,
                       GError **error)
{
    static const char *const LOGS[] = {SUBPROCESS_LOG, RESULT_LOG, "logfile.log", NULL};
    g_autoptr(GPtrArray) names = sysfile_list(simulation->folder, "*");
    bool has_more = false;
    for (guint i = 0; i < names->len; i++)
        has_more |= !g_strv_contains(LOGS, names->pdata[i]);
    if (!has_more)
        return folder_remove(simulation->folder, error);
    g_autofree char *name = g_strconcat(row_text(row, "trace_id"), "-", pool->model->version, NULL);
    g_autofree char *parent =
        g_build_filename(pool->campaign->work, "mnt-collector", "simulations", NULL);
    g_autofree char *home = g_build_filename(parent, g_strdelimit(name, "/", '_'), NULL);
    return folder_make(parent, error) && folder_remove(home, error) &&
           (rename(simulation->folder, home) == 0 || error_errno(error, "cannot make %s", home));
}

static bool finish(Pool *pool, const Simulation *simulation, GError **error)
{
    g_autoptr(GError) failure = NULL;
    double cycles = read_cycles(pool, simulation, &failure);
    if (!known(cycles)) {
        fail(pool, simulation, failure);
        return folder_remove(simulation->folder, error);
    }
    const json_t *trace = simulation->source->trace;
    g_autoptr(json_t) row = row_pick(trace, ROW_CASE_KEYS);
    g_autoptr(json_t) more = row_pick(trace, (const char *[]){"s3_path", "shared_profile", NULL});
    json_object_update(row, more);
    row_set_text(row, "trace_id", row_text(trace, "id"));
    row_set_text(row, "version", pool->model->version);
    row_set_text(row, "message", pool->model->message);
    json_put(row, "predict_cycle", cycles);
    bool uploads = pool->model->uploads && pool->campaign->uploads;
    if (uploads && !simulation->source->is_shared)
        style_message("%s: its trace was made with uploads off, so this result stays here too",
                      simulation->label);
    g_autofree char *stamp = stamp_of(pool->campaign, pool->model, trace);
    campaign_seal(pool->campaign, row, stamp, uploads && simulation->source->is_shared);
    if (!campaign_store_put(pool->campaign->place.store, TABLE_SIMULATIONS, row, error)) {
        progress_step(&pool->progress, true, "%s: %.0f cycles", simulation->label, cycles);
        return false;
    }
    succeed(pool, simulation, row);
    campaign_drop_output(pool->campaign, simulation->label);
    campaign_upload(pool->campaign);
    return keep_files(pool, simulation, row, error);
}

/* Waits until one has ended. Any call that looks for signals may take a child's, so all are asked.
 */
static bool tend(Pool *pool, GError **error)
{
    for (;;) {
        for (guint i = 0; i < pool->running->len; i++) {
            Simulation *simulation = pool->running->pdata[i];
            if (job_is_over(simulation->job))
                return finish(pool, simulation, error) &&
                       g_ptr_array_remove(pool->running, simulation);
            if (clock_now_s() > simulation->until_s && !simulation->timed_out) {
                simulation->timed_out = true;
                job_end(simulation->job);
            }
        }
        signals_wait(clock_now_s() + 0.1);
        if (!signals_check(error))
            return false;
    }
}

bool simulations_run(Campaign *campaign, const Model *model, const GPtrArray *ids, GError **error)
{
    g_autoptr(GPtrArray) running = g_ptr_array_new_with_free_func((GDestroyNotify)simulation_free);
    g_autoptr(json_t) rows = json_array();
    /* An upload moves a trace, so it must not come while that is being simulated. */
    campaign_upload(campaign);
    Pool pool = {campaign, model, running, rows, progress_start(ids->len, NAN, true, false)};
    bool going = true;
    for (guint next = 0; going && (next < ids->len || running->len > 0);) {
        if (next < ids->len && running->len < model->jobs) {
            json_array_append_new(rows, json_null());
            going = start(&pool, next, ids->pdata[next], error);
            next++;
        } else {
            going = tend(&pool, error);
        }
        going = going && signals_check(error);
    }
    progress_end(&pool.progress);
    for (size_t i = 0; i < json_array_size(rows); i++)
        if (!json_is_null(json_array_get(rows, i)))
            campaign_list(campaign, "simulations", json_array_get(rows, i));
    return going;
}
