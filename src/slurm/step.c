#include "slurm/step.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/signals.h"
#include "base/sysfile.h"

#include <poll.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const double END_WITHIN_S = 10;

struct Step {
    GPid srun;
    int input, output;
    GString *unread;
};

/* srun takes these as options, and they describe the job's own tasks. */
static char **own_environment(const char *variable)
{
    g_autoptr(GRegex) theirs = g_regex_new(
        "^(SRUN_|GPUGAUGE_JOB=|SLURM_(NTASKS|NPROCS|NNODES|CPUS_PER|GPUS=|GPUS_PER|GPU_|TRES_|"
        "CPU_BIND|MEM_BIND|DISTRIBUTION|LABELIO|HINT|WAIT|STD))",
        G_REGEX_RAW, 0, NULL);
    GPtrArray *kept = g_ptr_array_new();
    for (char **entry = environ; *entry; entry++)
        if (!g_regex_match(theirs, *entry, 0, NULL))
            g_ptr_array_add(kept, g_strdup(*entry));
    g_ptr_array_add(kept, g_strdup(variable));
    g_ptr_array_add(kept, NULL);
    return (char **)g_ptr_array_free(kept, FALSE);
}

/* In a group of its own, so that Ctrl-C ends the job but not its measurement. */
static void prepare_child(G_GNUC_UNUSED void *unused)
{
    signals_restore();
    setpgid(0, 0);
}

Step *step_start(char **srun_options, char **argv, const char *variable, GError **error)
{
    char *srun[] = {"srun",
                    "--overlap",
                    "--quiet",
                    "--mpi=none",
                    "--export=ALL",
                    "--no-kill",
                    "--kill-on-bad-exit=0",
                    "--wait=0",
                    NULL};
    g_autoptr(GPtrArray) words = g_ptr_array_new();
    for (char ***part = (char **[]){srun, srun_options, argv, NULL}; *part; part++)
        for (char **word = *part; *word; word++)
            g_ptr_array_add(words, *word);
    g_ptr_array_add(words, NULL);
    g_auto(GStrv) environment = own_environment(variable);
    g_autofree Step *step = g_new(Step, 1);
    if (!g_spawn_async_with_pipes(
            NULL, (char **)words->pdata, environment,
            G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_CLOEXEC_PIPES, prepare_child,
            NULL, &step->srun, &step->input, &step->output, NULL, error))
        return NULL;
    step->unread = g_string_new("");
    return g_steal_pointer(&step);
}

void step_free(Step *step)
{
    sysfile_close(&step->input);
    double until_s = clock_now_s() + END_WITHIN_S;
    for (char *line; (line = step_read_line(step, until_s));)
        g_free(line);
    if (step->output >= 0)
        kill(step->srun, SIGKILL);
    waitpid(step->srun, NULL, 0);
    sysfile_close(&step->output);
    g_string_free(step->unread, TRUE);
    g_free(step);
}

void step_send(Step *step, const char *line)
{
    io_write(step->input, line, strlen(line));
}

char *step_read_line(Step *step, double until_s)
{
    const char *end;
    while (!(end = strchr(step->unread->str, '\n'))) {
        double left_s = until_s - clock_now_s();
        int wait_ms = left_s > 0 ? (int)(1000 * MIN(left_s, 1)) + 1 : 0;
        if (step->output < 0)
            return NULL;
        if (poll(&(struct pollfd){step->output, POLLIN, 0}, 1, wait_ms) <= 0) {
            if (wait_ms == 0)
                return NULL;
            continue;
        }
        char bytes[4096];
        ssize_t count = read(step->output, bytes, sizeof bytes);
        if (count <= 0)
            sysfile_close(&step->output);
        else
            g_string_append_len(step->unread, bytes, count);
    }
    char *line = g_strndup(step->unread->str, end - step->unread->str);
    g_string_erase(step->unread, 0, end + 1 - step->unread->str);
    return line;
}

bool step_is_alive(const Step *step)
{
    return step->output >= 0 && poll(&(struct pollfd){step->output, 0, 0}, 1, 0) == 0;
}
