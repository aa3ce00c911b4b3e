#include "slurm/batch.h"

#include "slurm/allocation.h"

#include <string.h>
#include <unistd.h>

char **batch_sbatch_line(const char *user_options, const char *indices, const char *script,
                         const char *folder, GError **error)
{
    g_auto(GStrv) theirs = NULL;
    g_autoptr(GError) cause = NULL;
    if (user_options[strspn(user_options, " ")] &&
        !g_shell_parse_argv(user_options, NULL, &theirs, &cause)) {
        error_set(error, ERROR_USAGE, "--slurm: %s", cause->message);
        return NULL;
    }
    g_auto(GStrv) parts = g_strsplit(folder, "%", -1);
    g_autofree char *escaped = g_strjoinv("%%", parts);
    GPtrArray *line = g_ptr_array_new();
    g_ptr_array_add(line, g_strdup("sbatch"));
    g_ptr_array_add(line, g_strdup("--parsable"));
    g_ptr_array_add(line, g_strdup("--job-name=gpugauge-sweep"));
    g_ptr_array_add(line, g_strdup("--nodes=1"));
    g_ptr_array_add(line, g_strconcat("--output=", escaped, "/block-%a.log", NULL));
    if (!g_regex_match_simple("(^|\\s)(--gres|--gpus|-G)", user_options, G_REGEX_RAW, 0))
        g_ptr_array_add(line, g_strdup("--gres=gpu:1"));
    for (char **option = theirs; option && *option; option++)
        g_ptr_array_add(line, g_strdup(*option));
    g_ptr_array_add(line, g_strconcat("--array=", indices, NULL));
    g_ptr_array_add(line, g_strdup(script));
    g_ptr_array_add(line, g_strdup(folder));
    g_ptr_array_add(line, NULL);
    return (char **)g_ptr_array_free(line, FALSE);
}

char *batch_submit(char **sbatch_line, GError **error)
{
    g_autofree char *answer = allocation_command(sbatch_line, error);
    size_t digits = answer ? strspn(answer, G_CSET_DIGITS) : 0;
    if (answer && digits == 0)
        error_set(error, ERROR_FAILED, "sbatch gave no job id: %s", answer);
    return digits ? g_strndup(answer, digits) : NULL;
}

/* It lists all of the user's jobs, since squeue fails for the id of one that it has forgotten. */
bool batch_find_active(char **job_ids, bool *active, unsigned count, GError **error)
{
    g_autofree char *user = g_strdup_printf("--user=%u", getuid());
    char *squeue[] = {"squeue", "--all", "--noheader", "--array", user, "--format=%F %K", NULL};
    g_autofree char *text = allocation_command(squeue, error);
    memset(active, false, count * sizeof *active);
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        guint64 index;
        if (g_strv_contains((const char *const *)job_ids, strsep(&line, " ")) && line &&
            g_ascii_string_to_unsigned(line, 10, 0, count - 1, &index, NULL))
            active[index] = true;
    }
    return text != NULL;
}
