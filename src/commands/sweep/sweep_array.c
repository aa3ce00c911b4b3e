#include "commands/sweep/sweep_array.h"

#include "base/folder.h"
#include "base/io.h"
#include "base/replace.h"
#include "base/sysfile.h"
#include "base/text.h"
#include "slurm/job_array.h"
#include "store/merge.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LOG_TAIL_BYTES = 4096 };

typedef struct {
    const Sweep *sweep;
    const ArraySpec *spec;
    Experiment *experiment;
    JobArray *tasks;
    BlockState *states; /* per block */
    bool *shown;        /* per block, whether its end has been announced */
    Progress progress;
    bool is_empty; /* nothing of it has ever been submitted */
} Array;

static JobArray *tasks_new(const Sweep *sweep, const ArraySpec *spec, const char *folder)
{
    return job_array_new(&(JobArraySpec){.job_name = "gpugauge-sweep",
                                         .task_name = "block",
                                         .sbatch_options = spec->sbatch_options,
                                         .folder = folder,
                                         .subcommand = (char *[]){"sweep", NULL},
                                         .flags = spec->task_flags,
                                         .index_flag = "--block",
                                         .command = sweep->run.job.argv,
                                         .count = sweep->repeats});
}

bool sweep_array_print(const Sweep *sweep, const ArraySpec *spec, GError **error)
{
    g_autofree char *folder = g_strconcat(spec->store_path, ".d/ID", NULL);
    g_autoptr(JobArray) tasks = tasks_new(sweep, spec, folder);
    return job_array_print(tasks, error);
}

static bool is_whole(const Array *array, unsigned block)
{
    return array->states[block] == BLOCK_WHOLE;
}

static bool put_file(const Array *array, const char *name, const char *text, GError **error)
{
    g_autofree char *path = g_build_filename(array->tasks->folder, name, NULL);
    return replace_file(path, text, strlen(text), error);
}

/* The queue first: a task that ends in between is then seen as whole, and not as missing. */
static bool refresh_blocks(Array *array, GError **error)
{
    g_autofree char *text = sysfile_text("%s/jobs", array->tasks->folder);
    g_auto(GStrv) jobs = g_strsplit(text ?: "", "\n", -1);
    Experiment *experiment = array->experiment;
    if (text && !job_array_refresh(array->tasks, jobs, error))
        return false;
    if (merge_blocks(experiment->store, experiment->id, array->states, NULL))
        return true;
    for (unsigned block = 0; block < array->sweep->repeats; block++)
        if (!is_whole(array, block) && !array->tasks->active[block])
            merge_set_aside_damaged(array->tasks->folder, block, experiment->notify);
    return merge_blocks(experiment->store, experiment->id, array->states, error);
}

static unsigned list_missing(const Array *array, bool *missing)
{
    unsigned count = 0;
    for (unsigned block = 0; block < array->sweep->repeats; block++)
        count += missing[block] = !is_whole(array, block) && !array->tasks->active[block];
    return count;
}

static bool submit(Array *array, GError **error)
{
    g_autofree bool *missing = g_new(bool, array->sweep->repeats);
    unsigned count = list_missing(array, missing);
    if (count == 0)
        return true;
    g_autofree char *job = job_array_submit(array->tasks, missing, error);
    if (!job)
        return false;
    array->is_empty = false;
    array->spec->notify("submitted job %s for %u of the %u blocks", job, count,
                        array->sweep->repeats);
    g_autofree char *earlier = sysfile_text("%s/jobs", array->tasks->folder),
                    *jobs = g_strconcat(job, "\n", earlier, NULL);
    return put_file(array, "jobs", jobs, error);
}

static bool refresh_locked(void *data, GError **error)
{
    Array *array = data;
    g_auto(StoreLock) lock = store_lock(array->experiment->store, error);
    return lock >= 0 && refresh_blocks(array, error);
}

static bool show_progress(void *data, bool *is_done, G_GNUC_UNUSED GError **error)
{
    Array *array = data;
    *is_done = true;
    for (unsigned block = 0; block < array->sweep->repeats; block++) {
        if (is_whole(array, block) && !array->shown[block])
            progress_step(&array->progress, false, "block %u is done", block);
        array->shown[block] = is_whole(array, block);
        if (array->tasks->active[block] && !is_whole(array, block))
            *is_done = false;
    }
    return true;
}

static bool wait_for_blocks(Array *array, GError **error)
{
    unsigned left = 0;
    for (unsigned block = 0; block < array->sweep->repeats; block++) {
        array->shown[block] = is_whole(array, block);
        left += !array->shown[block];
    }
    array->progress = progress_start(left, NAN, true, false);
    bool waited = left == 0 || job_array_wait(refresh_locked, show_progress, array, error);
    progress_end(&array->progress);
    return waited;
}

static bool check_whole(const Array *array, GError **error)
{
    g_autofree bool *missing = g_new(bool, array->sweep->repeats);
    if (list_missing(array, missing) == 0)
        return true;
    for (unsigned block = 0; block < array->sweep->repeats; block++)
        if (array->states[block] == BLOCK_FOREIGN)
            return error_fail(error,
                              "block %u is left out: it did not run the program that the "
                              "others did; " MERGE_FOREIGN_FIX,
                              block);
    g_autofree char *indices = job_array_ranges(missing, array->sweep->repeats);
    g_autofree char *log = job_array_task_file(array->tasks, strtoul(indices, NULL, 10), "log");
    g_autofree char *line = io_last_line(log, LOG_TAIL_BYTES);
    g_autofree char *ending = line ? g_strdup_printf(". %s ends: %s", log, line) : NULL;
    return error_fail(
        error, "the tasks of blocks %s ended early; the same command line submits them again%s",
        indices, ending ?: "");
}

static bool begin_array(Array *array, GError **error)
{
    const Sweep *sweep = array->sweep;
    const ArraySpec *spec = array->spec;
    g_autofree char *flags = text_shell_words(spec->task_flags),
                    *plan = g_strconcat("slurm, ", flags, NULL);
    Intent intent = {"sweep", sweep->run.job.argv, plan, sweep->commands,
                     NAN,     !sweep->fresh,       false};
    bool resumed;
    if (!experiment_begin(array->experiment, &intent, &resumed, error))
        return false;
    g_autofree char *folder = merge_folder(array->experiment->store, array->experiment->id, error);
    if (!folder)
        return false;
    array->tasks = tasks_new(sweep, spec, folder);
    array->is_empty = !resumed;
    if (!folder_make(folder, error))
        return false;
    if (resumed)
        spec->notify("resuming sweep %" G_GINT64_FORMAT "; --fresh starts anew",
                     array->experiment->id);
    return put_file(array, "blocks", units_label("%u\n", sweep->repeats).text, error);
}

static void discard(const Array *array)
{
    for (const char **name = (const char *[]){"blocks", "task.sh", NULL}; *name; name++) {
        g_autofree char *path = g_build_filename(array->tasks->folder, *name, NULL);
        unlink(path);
    }
    g_autofree char *parent = g_path_get_dirname(array->tasks->folder);
    rmdir(array->tasks->folder);
    rmdir(parent);
    merge_discard(array->experiment->store, array->experiment->id);
}

/* One submitter at a time, or each would find the same blocks missing. */
static bool submit_missing(Array *array, GError **error)
{
    g_auto(StoreLock) lock = store_lock(array->experiment->store, error);
    bool done = lock >= 0 && begin_array(array, error) && refresh_blocks(array, error) &&
                submit(array, error);
    if (array->is_empty)
        discard(array);
    return done;
}

static bool submit_and_wait(Array *array, GError **error)
{
    const ArraySpec *spec = array->spec;
    if (!submit_missing(array, error))
        return false;
    spec->notify("%s'gpugauge report %" G_GINT64_FORMAT "' shows the blocks that are done",
                 spec->detach ? "" : "waiting; after Ctrl-C the tasks go on, and ",
                 array->experiment->id);
    return spec->detach || (wait_for_blocks(array, error) && check_whole(array, error));
}

Experiment *sweep_array_run(const Sweep *sweep, const ArraySpec *spec, unsigned *failures,
                            GError **error)
{
    g_autoptr(Experiment) experiment = g_new(Experiment, 1);
    *experiment =
        (Experiment){.store = store_open(spec->store_path, true, error), .notify = spec->notify};
    g_autofree BlockState *states = g_new0(BlockState, sweep->repeats);
    g_autofree bool *shown = g_new0(bool, sweep->repeats);
    Array array = {sweep, spec, experiment, .states = states, .shown = shown};
    bool done = experiment->store && submit_and_wait(&array, error) &&
                merge_count_failures(experiment->store, experiment->id, failures, error);
    g_clear_pointer(&array.tasks, job_array_free);
    return done ? g_steal_pointer(&experiment) : NULL;
}
