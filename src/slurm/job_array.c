#include "slurm/job_array.h"

#include "base/clock.h"
#include "base/folder.h"
#include "base/replace.h"
#include "base/signals.h"
#include "base/text.h"
#include "slurm/allocation.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* A controller serves a whole cluster, so it is asked less and less often. */
static const double FIRST_POLL_S = 0.5, LONGEST_POLL_S = 30, POLL_GROWTH = 1.15;
enum { FAILED_POLLS_LIMIT = 10 };

/* Whether Slurm can give each task a log in this folder. If not, the script does. */
static bool slurm_names_logs(const char *folder)
{
    return !strchr(folder, '\\');
}

static char *script_body(const JobArraySpec *spec)
{
    GString *text = g_string_new("");
    if (!slurm_names_logs(spec->folder))
        g_string_append_printf(text, "exec >>\"$1/%s-$SLURM_ARRAY_TASK_ID.log\" 2>&1\n",
                               spec->task_name);
    if (spec->working_folder) {
        g_autofree char *folder = g_shell_quote(spec->working_folder);
        g_string_append_printf(text, "cd %s || exit\n", folder);
    }
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *program = g_shell_quote(self ?: program_invocation_name);
    g_autofree char *subcommand = text_shell_words(spec->subcommand);
    g_autofree char *flags = text_shell_words(spec->flags);
    /* With exec, so that Slurm's TERM reaches gpugauge, which then restores the GPUs. */
    g_string_append_printf(text, "exec %s %s %s \\\n", program, subcommand, flags ?: "");
    g_string_append_printf(
        text, "  %s \"$SLURM_ARRAY_TASK_ID\" --store \"$1/%s-$SLURM_ARRAY_TASK_ID.db\"",
        spec->index_flag, spec->task_name);
    if (spec->command) {
        g_autofree char *command = text_shell_words(spec->command);
        g_string_append_printf(text, " \\\n  -- %s", command);
    }
    return g_string_free(text, FALSE);
}

JobArray *job_array_new(const JobArraySpec *spec)
{
    JobArray *array = g_new(JobArray, 1);
    *array = (JobArray){.job_name = spec->job_name,
                        .task_name = spec->task_name,
                        .sbatch_options = spec->sbatch_options,
                        .folder = g_strdup(spec->folder),
                        .script_body = script_body(spec),
                        .count = spec->count,
                        .active = g_new0(bool, spec->count)};
    return array;
}

void job_array_free(JobArray *array)
{
    g_free(array->folder);
    g_free(array->script_body);
    g_free(array->active);
    g_free(array);
}

char *job_array_task_file(const JobArray *array, unsigned index, const char *extension)
{
    return g_strdup_printf("%s/%s-%u.%s", array->folder, array->task_name, index, extension);
}

/* The word that ends in the value of the last such option. */
static char **find_option(char **words, const char *name, const char *letter)
{
    char **found = NULL;
    for (; words && *words; words++)
        if (g_str_equal(*words, name) || !g_strcmp0(*words, letter))
            found = words[1] ? ++words : found;
        else if ((g_str_has_prefix(*words, name) && (*words)[strlen(name)] == '=') ||
                 (letter && g_str_has_prefix(*words, letter)))
            found = words;
    return found;
}

static bool names_gpus(const char *resources)
{
    return resources && g_regex_match_simple("(^|[=,/:])(gpu|shard|mps|none)([:=,]|$)", resources,
                                             G_REGEX_RAW, 0);
}

/* --gres also stands for other resources, such as a scratch disk, and only the last one counts. */
static void ask_for_gpu(GPtrArray *line, char **theirs)
{
    char **gres = find_option(theirs, "--gres", NULL),
         **tres = find_option(theirs, "--tres-per-task", NULL);
    const char *resources = gres ? *gres : g_getenv("SBATCH_GRES");
    bool asked = names_gpus(resources) || (tres && names_gpus(*tres));
    for (char **word = theirs; word && *word; word++)
        asked |= g_str_has_prefix(*word, "--gpus") || g_str_has_prefix(*word, "-G");
    for (char **entry = environ; *entry; entry++)
        asked |= g_str_has_prefix(*entry, "SBATCH_GPUS");
    if (resources && g_str_has_prefix(resources, "--gres="))
        resources += strlen("--gres=");
    if (!asked)
        g_ptr_array_add(line, g_strconcat("--gres=gpu:1", resources && *resources ? "," : NULL,
                                          resources, NULL));
}

char *job_array_ranges(const bool *wanted, unsigned count)
{
    GString *text = g_string_new("");
    for (unsigned i = 0; i < count; i++) {
        if (wanted && !wanted[i])
            continue;
        unsigned first = i;
        while (i + 1 < count && (!wanted || wanted[i + 1]))
            i++;
        g_string_append_printf(text, "%s%u", text->len ? "," : "", first);
        if (i > first)
            g_string_append_printf(text, "-%u", i);
    }
    return g_string_free(text, FALSE);
}

/* In a path with a backslash, Slurm takes each one as an escape, and every % as itself. */
static char *output_option(const JobArray *array)
{
    bool each = slurm_names_logs(array->folder);
    g_auto(GStrv) parts = g_strsplit(array->folder, each ? "%" : "\\", -1);
    g_autofree char *escaped = g_strjoinv(each ? "%%" : "\\\\", parts);
    return g_strconcat("--output=", escaped, "/", array->task_name, each ? "-%a.log" : ".log",
                       NULL);
}

static char *script_path(const JobArray *array)
{
    return g_build_filename(array->folder, "task.sh", NULL);
}

static char **sbatch_line(const JobArray *array, const bool *wanted, GError **error)
{
    const char *user_options = array->sbatch_options;
    g_autofree char *indices = job_array_ranges(wanted, array->count);
    g_auto(GStrv) theirs = NULL;
    g_autoptr(GError) cause = NULL;
    if (user_options[strspn(user_options, " ")] &&
        !g_shell_parse_argv(user_options, NULL, &theirs, &cause)) {
        error_set(error, ERROR_USAGE, "--slurm: %s", cause->message);
        return NULL;
    }
    GPtrArray *line = g_ptr_array_new();
    g_ptr_array_add(line, g_strdup("sbatch"));
    g_ptr_array_add(line, g_strdup("--parsable"));
    g_ptr_array_add(line, g_strconcat("--job-name=", array->job_name, NULL));
    g_ptr_array_add(line, g_strdup("--nodes=1"));
    g_ptr_array_add(line, output_option(array));
    g_ptr_array_add(line, g_strdup("--open-mode=append"));
    for (char **option = theirs; option && *option; option++)
        g_ptr_array_add(line, g_strdup(*option));
    ask_for_gpu(line, theirs);
    char **limit = find_option(theirs, "--array", "-a");
    g_ptr_array_add(line,
                    g_strconcat("--array=", indices, limit ? strchr(*limit, '%') : NULL, NULL));
    g_ptr_array_add(line, script_path(array));
    g_ptr_array_add(line, g_strdup(array->folder));
    g_ptr_array_add(line, NULL);
    return (char **)g_ptr_array_free(line, FALSE);
}

static char *script_text(const JobArray *array, char **line)
{
    g_autofree char *words = text_shell_words(line), *comment = text_printable(words, NULL);
    return g_strdup_printf("#!/bin/sh\n# %s\n%s\n", comment, array->script_body);
}

bool job_array_print(const JobArray *array, GError **error)
{
    g_auto(GStrv) line = sbatch_line(array, NULL, error);
    if (!line)
        return false;
    g_autofree char *script = script_text(array, line);
    fputs(script, stdout);
    return true;
}

char *job_array_submit(const JobArray *array, const bool *wanted, GError **error)
{
    g_auto(GStrv) line = sbatch_line(array, wanted, error);
    if (!line)
        return NULL;
    g_autofree char *path = script_path(array), *script = script_text(array, line);
    if (!folder_make(array->folder, error) || !replace_file(path, script, strlen(script), error))
        return NULL;
    g_autofree char *answer = allocation_command(line, error);
    /* A site's wrapper may print a notice first. */
    const char *last = answer ? strrchr(answer, '\n') : NULL, *id = last ? last + 1 : answer;
    if (id && g_regex_match_simple("^\\d+(;\\S+)?$", id, G_REGEX_RAW, 0))
        return g_strdup(id);
    if (answer)
        error_set(error, ERROR_FAILED, "sbatch gave no job id: %s", answer);
    return NULL;
}

/* It lists all of the user's jobs, since squeue fails for the id of one that it has forgotten. */
static bool find_on_cluster(const char *suffix, char **job_ids, JobArray *array, GError **error)
{
    g_autofree char *user = g_strdup_printf("--user=%u", getuid());
    g_autofree char *cluster = *suffix ? g_strconcat("--clusters=", suffix + 1, NULL) : NULL;
    char *squeue[] = {"squeue", "--all",          "--noheader", "--array",
                      user,     "--format=%F %K", cluster,      NULL};
    g_autofree char *text = allocation_command(squeue, error);
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        g_autofree char *id = g_strconcat(strsep(&line, " "), suffix, NULL);
        guint64 index;
        if (g_strv_contains((const char *const *)job_ids, id) && line &&
            g_ascii_string_to_unsigned(line, 10, 0, array->count - 1, &index, NULL))
            array->active[index] = true;
    }
    return text != NULL;
}

bool job_array_refresh(JobArray *array, char **job_ids, GError **error)
{
    g_autoptr(GHashTable) asked = g_hash_table_new(g_str_hash, g_str_equal);
    memset(array->active, false, array->count * sizeof *array->active);
    for (char **id = job_ids; *id; id++) {
        char *suffix = *id + strcspn(*id, ";");
        if (**id && g_hash_table_add(asked, suffix) &&
            !find_on_cluster(suffix, job_ids, array, error))
            return false;
    }
    return true;
}

bool job_array_wait(bool (*refresh)(void *data, GError **error),
                    bool (*update)(void *data, bool *is_done, GError **error), void *data,
                    GError **error)
{
    unsigned failures = 0;
    bool is_done = false;
    for (double poll_s = FIRST_POLL_S; !is_done;
         poll_s = MIN(poll_s * POLL_GROWTH, LONGEST_POLL_S)) {
        for (double until_s = clock_now_s() + poll_s; signals_wait(until_s).number;)
            if (!signals_check(error))
                return false;
        bool is_last_try = failures + 1 == FAILED_POLLS_LIMIT;
        if (!refresh(data, is_last_try ? error : NULL)) {
            if (is_last_try)
                return false;
            failures++;
            continue;
        }
        failures = 0;
        if (!update(data, &is_done, error))
            return false;
    }
    return true;
}
