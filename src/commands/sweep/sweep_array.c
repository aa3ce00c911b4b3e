#include "commands/sweep/sweep_array.h"

#include "base/folder.h"
#include "base/replace.h"
#include "base/sysfile.h"
#include "base/text.h"
#include "slurm/batch.h"
#include "store/merge.h"

#include <string.h>
#include <unistd.h>

/* A controller serves a whole cluster, so it is asked ever less often. */
static const double FIRST_POLL_S = 0.5, LONGEST_POLL_S = 30;
enum { FAILED_POLLS_LIMIT = 10, LOG_TAIL_BYTES = 4096 };

typedef struct {
    const Sweep *sweep;
    const ArraySpec *spec;
    Experiment *experiment;
    char *folder;
    BlockState *states; /* per block */
    bool *active;       /* per block */
    bool is_empty;      /* nothing of it has ever been submitted */
} Array;

static char *script_text(const Sweep *sweep, const ArraySpec *spec, const char *folder, char **line)
{
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *program = g_shell_quote(self ?: "gpugauge"),
                    *flags = text_shell_words(spec->task_flags);
    g_autofree char *command = text_shell_words(sweep->run.job.argv),
                    *words = text_shell_words(line);
    g_autofree char *comment = text_printable(words, NULL);
    const char *redirect =
        batch_names_logs(folder) ? "" : "exec >>\"$1/block-$SLURM_ARRAY_TASK_ID.log\" 2>&1\n";
    /* With exec, so that Slurm's TERM reaches gpugauge, which then restores. */
    return g_strdup_printf("#!/bin/sh\n# %s\n%sexec %s sweep %s \\\n"
                           "  --block \"$SLURM_ARRAY_TASK_ID\" --store "
                           "\"$1/block-$SLURM_ARRAY_TASK_ID.db\" \\\n  -- %s\n",
                           comment, redirect, program, flags ?: "", command);
}

static char **sbatch_line(const Sweep *sweep, const ArraySpec *spec, const bool *wanted,
                          const char *folder, GError **error)
{
    g_autofree char *script = g_build_filename(folder, "task.sh", NULL);
    BatchSpec batch = {"gpugauge-sweep", "block", spec->sbatch_options, wanted, sweep->repeats,
                       script,           folder};
    return batch_sbatch_line(&batch, error);
}

char *sweep_array_script(const Sweep *sweep, const ArraySpec *spec, GError **error)
{
    g_autofree char *folder = g_strconcat(spec->store_path, ".d/ID", NULL);
    g_auto(GStrv) line = sbatch_line(sweep, spec, NULL, folder, error);
    return line ? script_text(sweep, spec, folder, line) : NULL;
}

static bool is_whole(const Array *array, unsigned block)
{
    return array->states[block] == BLOCK_WHOLE;
}

static bool put_file(const Array *array, const char *name, const char *text, GError **error)
{
    g_autofree char *path = g_build_filename(array->folder, name, NULL);
    return replace_file(path, text, strlen(text), error);
}

/* The queue first: a task that ends in between is then seen as whole, and not as missing. */
static bool take_stock(Array *array, GError **error)
{
    g_autofree char *text = sysfile_text("%s/jobs", array->folder);
    g_auto(GStrv) jobs = g_strsplit(text ?: "", "\n", -1);
    Experiment *experiment = array->experiment;
    if (text && !batch_find_active(jobs, array->active, array->sweep->repeats, error))
        return false;
    if (merge_blocks(experiment->store, experiment->id, array->states, NULL))
        return true;
    for (unsigned block = 0; block < array->sweep->repeats; block++)
        if (!is_whole(array, block) && !array->active[block])
            merge_set_aside_damaged(array->folder, block, experiment->notify);
    return merge_blocks(experiment->store, experiment->id, array->states, error);
}

static unsigned list_missing(const Array *array, bool *missing)
{
    unsigned count = 0;
    for (unsigned block = 0; block < array->sweep->repeats; block++)
        count += missing[block] = !is_whole(array, block) && !array->active[block];
    return count;
}

static bool submit(Array *array, GError **error)
{
    g_autofree bool *missing = g_new(bool, array->sweep->repeats);
    unsigned count = list_missing(array, missing);
    if (count == 0)
        return true;
    g_auto(GStrv) line = sbatch_line(array->sweep, array->spec, missing, array->folder, error);
    g_autofree char *script =
        line ? script_text(array->sweep, array->spec, array->folder, line) : NULL;
    g_autofree char *job =
        script && put_file(array, "task.sh", script, error) ? batch_submit(line, error) : NULL;
    if (!job)
        return false;
    array->is_empty = false;
    array->spec->notify("submitted job %s for %u of the %u blocks", job, count,
                        array->sweep->repeats);
    g_autofree char *earlier = sysfile_text("%s/jobs", array->folder),
                    *jobs = g_strconcat(job, "\n", earlier, NULL);
    return put_file(array, "jobs", jobs, error);
}

static bool poll_stock(Array *array, GError **error)
{
    g_auto(StoreLock) lock = store_lock(array->experiment->store, error);
    return lock >= 0 && take_stock(array, error);
}

static bool follow(Array *array, GError **error)
{
    unsigned blocks = array->sweep->repeats, failed_polls = 0;
    g_autofree bool *shown = g_new(bool, blocks);
    unsigned left = 0;
    for (unsigned block = 0; block < blocks; block++)
        left += !(shown[block] = is_whole(array, block));
    g_auto(Progress) progress = progress_start(left, NAN, true, false);
    for (double poll_s = FIRST_POLL_S; left > 0; poll_s = fmin(poll_s * 1.15, LONGEST_POLL_S)) {
        g_usleep((gulong)(poll_s * G_USEC_PER_SEC));
        if (!poll_stock(array, ++failed_polls == FAILED_POLLS_LIMIT ? error : NULL)) {
            if (*error)
                return false;
            continue;
        }
        failed_polls = left = 0;
        for (unsigned block = 0; block < blocks; block++) {
            if (is_whole(array, block) && !shown[block])
                progress_step(&progress, false, "block %u is done", block);
            shown[block] = is_whole(array, block);
            left += array->active[block] && !is_whole(array, block);
        }
    }
    return true;
}

/* NULL if there is none. Only the end is read, since with --show-output a log has all that the job
 * printed. A node that dies may leave NULs there. */
static char *last_line(const char *log)
{
    char tail[LOG_TAIL_BYTES + 1];
    int fd = sysfile_open("%s", log);
    off_t size = lseek(fd, 0, SEEK_END);
    ssize_t length = pread(fd, tail, LOG_TAIL_BYTES, MAX(size - LOG_TAIL_BYTES, 0));
    sysfile_close(&fd);
    for (ssize_t i = 0; i < length; i++)
        tail[i] = tail[i] ?: '\n';
    tail[MAX(length, 0)] = '\0';
    const char *newline = strrchr(g_strchomp(tail), '\n');
    return *tail ? g_strdup(newline ? newline + 1 : tail) : NULL;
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
    g_autofree char *indices = batch_ranges(missing, array->sweep->repeats);
    g_autofree char *log =
        g_strdup_printf("%s/block-%.*s.log", array->folder, (int)strcspn(indices, ",-"), indices);
    g_autofree char *line = last_line(log);
    g_autofree char *ending = line ? g_strdup_printf(". %s ends: %s", log, line) : NULL;
    return error_fail(
        error, "the tasks of blocks %s ended early; the same command line submits them again%s",
        indices, ending ?: "");
}

static bool begin(Array *array, GError **error)
{
    const Sweep *sweep = array->sweep;
    const ArraySpec *spec = array->spec;
    g_autofree char *flags = text_shell_words(spec->task_flags),
                    *plan = g_strconcat("slurm, ", flags, NULL);
    Intent intent = {"sweep", sweep->run.job.argv, plan, sweep->commands,
                     NAN,     !sweep->fresh,       false};
    bool resumed;
    if (!experiment_begin(array->experiment, &intent, &resumed, error) ||
        !(array->folder = merge_folder(array->experiment->store, array->experiment->id, error)))
        return false;
    array->is_empty = !resumed;
    if (!folder_make(array->folder, error))
        return false;
    if (resumed)
        spec->notify("resuming sweep %" G_GINT64_FORMAT "; --fresh starts anew",
                     array->experiment->id);
    return put_file(array, "blocks", units_label("%u\n", sweep->repeats).text, error);
}

static void discard(const Array *array)
{
    for (const char **name = (const char *[]){"blocks", "task.sh", NULL}; *name; name++) {
        g_autofree char *path = g_build_filename(array->folder, *name, NULL);
        unlink(path);
    }
    g_autofree char *parent = g_path_get_dirname(array->folder);
    rmdir(array->folder);
    rmdir(parent);
    merge_discard(array->experiment->store, array->experiment->id);
}

/* One submitter at a time, or each would find the same blocks missing. */
static bool submit_missing(Array *array, GError **error)
{
    g_auto(StoreLock) lock = store_lock(array->experiment->store, error);
    bool done =
        lock >= 0 && begin(array, error) && take_stock(array, error) && submit(array, error);
    if (array->is_empty)
        discard(array);
    return done;
}

static bool work_through(Array *array, GError **error)
{
    const ArraySpec *spec = array->spec;
    if (!submit_missing(array, error))
        return false;
    spec->notify("%s'gpugauge report %" G_GINT64_FORMAT "' shows the blocks that are done",
                 spec->detach ? "" : "waiting; after Ctrl-C the tasks go on, and ",
                 array->experiment->id);
    return spec->detach || (follow(array, error) && check_whole(array, error));
}

Experiment *sweep_array_run(const Sweep *sweep, const ArraySpec *spec, unsigned *failures,
                            GError **error)
{
    g_autoptr(Experiment) experiment = g_new(Experiment, 1);
    *experiment =
        (Experiment){.store = store_open(spec->store_path, true, error), .notify = spec->notify};
    g_autofree BlockState *states = g_new0(BlockState, sweep->repeats);
    g_autofree bool *active = g_new0(bool, sweep->repeats);
    Array array = {sweep, spec, experiment, NULL, states, active, false};
    bool done = experiment->store && work_through(&array, error) &&
                merge_count_failures(experiment->store, experiment->id, failures, error);
    g_free(array.folder);
    return done ? g_steal_pointer(&experiment) : NULL;
}
