#include "slurm/allocation.h"

#include "base/signals.h"
#include "base/units.h"

#include <string.h>

/* The shell of an interactive allocation is a step with one of the numbers from here up. */
static const double SPECIAL_STEPS = 0xfffffff0;

const char *allocation_job(void)
{
    const char *id = g_getenv("SLURM_JOB_ID");
    return id && g_ascii_string_to_unsigned(id, 10, 1, G_MAXUINT32, NULL, NULL) ? id : NULL;
}

static double number_in(const char *variable)
{
    return units_parse_number(g_getenv(variable) ?: "");
}

bool allocation_is_in_step(void)
{
    return number_in("SLURM_STEP_ID") < SPECIAL_STEPS;
}

bool allocation_spans_nodes(void)
{
    double nodes = number_in("SLURM_JOB_NUM_NODES");
    return allocation_job() && !allocation_is_in_step() &&
           (nodes > 1 || (nodes == 1 && !allocation_is_here()));
}

bool allocation_is_here(void)
{
    return allocation_job() && g_getenv("SLURMD_NODENAME");
}

static void prepare_child(G_GNUC_UNUSED void *unused)
{
    signals_restore();
}

char *allocation_command(char **argv, GError **error)
{
    g_autofree char *out = NULL, *err = NULL;
    g_autoptr(GError) cause = NULL;
    int status;
    if (!g_spawn_sync(NULL, argv, NULL, G_SPAWN_SEARCH_PATH, prepare_child, NULL, &out, &err,
                      &status, &cause))
        error_set(error, ERROR_FAILED, "%s; is Slurm installed here?", cause->message);
    else if (status != 0)
        error_set(error, ERROR_FAILED, "%s failed: %s", argv[0],
                  g_strdelimit(g_strstrip(err), "\n", ' '));
    else
        return g_strstrip(g_steal_pointer(&out));
    return NULL;
}

static void group_clear(void *group)
{
    g_strfreev(((NodeGroup *)group)->nodes);
}

static bool add_group(GArray *groups, char *hostlist, double gpus, GError **error)
{
    g_autofree char *names =
        allocation_command((char *[]){"scontrol", "show", "hostnames", hostlist, NULL}, error);
    NodeGroup group = {names ? g_strsplit(names, "\n", -1) : NULL, gpus};
    g_array_append_val(groups, group);
    return names != NULL;
}

/* From "Nodes=n[1-2] CPU_IDs=0 Mem=0 GRES=gpu:h100:3(IDX:0-2)". */
static double gpus_in(const char *line)
{
    g_autoptr(GRegex) gres =
        g_regex_new("[=,]gpu(?::[^:,( ]+)?:(\\d+)(?=[(, ]|$)", G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    double gpus = 0;
    for (g_regex_match(gres, line, 0, &match); g_match_info_matches(match);
         g_match_info_next(match, NULL)) {
        g_autofree char *count = g_match_info_fetch(match, 1);
        gpus += units_parse_number(count);
    }
    return gpus;
}

/* The GPUs of --gpus=N may be spread unevenly, and then Slurm refuses one overlapping step for all.
 */
GArray *allocation_groups(GError **error)
{
    g_autoptr(GArray) groups = g_array_new(FALSE, FALSE, sizeof(NodeGroup));
    g_array_set_clear_func(groups, group_clear);
    char *show[] = {"scontrol", "--details", "show", "job", (char *)allocation_job(), NULL};
    g_autofree char *details = g_getenv("SLURM_GPUS") ? allocation_command(show, NULL) : NULL;
    for (char *rest = details, *line; (line = strsep(&rest, "\n"));) {
        if (!g_str_has_prefix(g_strstrip(line), "Nodes="))
            continue;
        double gpus = gpus_in(line);
        if (!add_group(groups, strsep(&line, " ") + strlen("Nodes="), gpus, error))
            return NULL;
    }
    return groups->len > 0 || add_group(groups, NULL, NAN, error) ? g_steal_pointer(&groups) : NULL;
}
