#include "slurm/batch.h"

#include "slurm/allocation.h"

#include <string.h>
#include <unistd.h>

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

char *batch_ranges(const bool *wanted, unsigned count)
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

bool batch_names_logs(const char *folder)
{
    return !strchr(folder, '\\');
}

/* In a path with a backslash, Slurm takes each one as an escape, and every % as itself. */
static char *output_option(const BatchSpec *spec)
{
    bool each = batch_names_logs(spec->folder);
    g_auto(GStrv) parts = g_strsplit(spec->folder, each ? "%" : "\\", -1);
    g_autofree char *escaped = g_strjoinv(each ? "%%" : "\\\\", parts);
    return g_strconcat("--output=", escaped, "/", spec->task_name, each ? "-%a.log" : ".log", NULL);
}

char **batch_sbatch_line(const BatchSpec *spec, GError **error)
{
    const char *user_options = spec->user_options;
    g_autofree char *indices = batch_ranges(spec->wanted, spec->count);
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
    g_ptr_array_add(line, g_strconcat("--job-name=", spec->job_name, NULL));
    g_ptr_array_add(line, g_strdup("--nodes=1"));
    g_ptr_array_add(line, output_option(spec));
    g_ptr_array_add(line, g_strdup("--open-mode=append"));
    for (char **option = theirs; option && *option; option++)
        g_ptr_array_add(line, g_strdup(*option));
    ask_for_gpu(line, theirs);
    char **array = find_option(theirs, "--array", "-a");
    g_ptr_array_add(line,
                    g_strconcat("--array=", indices, array ? strchr(*array, '%') : NULL, NULL));
    g_ptr_array_add(line, g_strdup(spec->script));
    g_ptr_array_add(line, g_strdup(spec->folder));
    g_ptr_array_add(line, NULL);
    return (char **)g_ptr_array_free(line, FALSE);
}

char *batch_submit(char **sbatch_line, GError **error)
{
    g_autofree char *answer = allocation_command(sbatch_line, error);
    /* A site's wrapper may print a notice first. */
    const char *last = answer ? strrchr(answer, '\n') : NULL, *id = last ? last + 1 : answer;
    if (id && g_regex_match_simple("^\\d+(;\\S+)?$", id, G_REGEX_RAW, 0))
        return g_strdup(id);
    if (answer)
        error_set(error, ERROR_FAILED, "sbatch gave no job id: %s", answer);
    return NULL;
}

/* It lists all of the user's jobs, since squeue fails for the id of one that it has forgotten. */
static bool find_on_cluster(const char *suffix, char **job_ids, bool *active, unsigned count,
                            GError **error)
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
            g_ascii_string_to_unsigned(line, 10, 0, count - 1, &index, NULL))
            active[index] = true;
    }
    return text != NULL;
}

bool batch_find_active(char **job_ids, bool *active, unsigned count, GError **error)
{
    g_autoptr(GHashTable) asked = g_hash_table_new(g_str_hash, g_str_equal);
    memset(active, false, count * sizeof *active);
    for (char **id = job_ids; *id; id++) {
        char *suffix = *id + strcspn(*id, ";");
        if (**id && g_hash_table_add(asked, suffix) &&
            !find_on_cluster(suffix, job_ids, active, count, error))
            return false;
    }
    return true;
}
