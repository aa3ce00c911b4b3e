#include "slurm/allocation.h"

#include "base/signals.h"
#include "base/units.h"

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

char **allocation_nodes(GError **error)
{
    g_autofree char *names =
        allocation_command((char *[]){"scontrol", "show", "hostnames", NULL}, error);
    return names ? g_strsplit(names, "\n", -1) : NULL;
}
