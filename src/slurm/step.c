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
/* What may be read once the time is up. Without this, a step that never pauses would keep us. */
enum { MOST_LATE_BYTES = 1 << 20 };

struct Step {
    GPid srun;
    int input, output;
    GString *unread;
    size_t late_bytes;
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

/* The command is the words of `parts`, one list after another. */
static Step *spawn(char ***parts, const char *variable, GError **error)
{
    g_autoptr(GPtrArray) words = g_ptr_array_new();
    for (char ***part = parts; *part; part++)
        for (char **word = *part; *word; word++)
            g_ptr_array_add(words, *word);
    g_ptr_array_add(words, NULL);
    g_auto(GStrv) environment = own_environment(variable);
    g_autofree Step *step = g_new0(Step, 1);
    if (!g_spawn_async_with_pipes(
            NULL, (char **)words->pdata, environment,
            G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_CLOEXEC_PIPES, prepare_child,
            NULL, &step->srun, &step->input, &step->output, NULL, error))
        return NULL;
    step->unread = g_string_new("");
    return g_steal_pointer(&step);
}

static char *SRUN[] = {"srun",
                       "--overlap",
                       "--quiet",
                       "--mpi=none",
                       "--export=ALL",
                       "--no-kill",
                       "--kill-on-bad-exit=0",
                       "--wait=0",
                       NULL};

Step *step_start(char **srun_options, char **argv, const char *variable, GError **error)
{
    return spawn((char **[]){SRUN, srun_options, argv, NULL}, variable, error);
}

Step *step_defer(char **srun_options, char **argv, const char *variable)
{
    char *shell[] = {"sh", "-c", "read -r _ || exec \"$@\" >/dev/null 2>&1", "sh", NULL};
    return spawn((char **[]){shell, SRUN, srun_options, argv, NULL}, variable, NULL);
}

void step_dismiss(Step *step)
{
    step_send(step, "\n");
    step_free(step);
}

char *step_srun_version(void)
{
    char *argv[] = {"srun", "--version", NULL};
    g_autoptr(Step) srun = spawn((char **[]){argv, NULL}, NULL, NULL);
    if (!srun)
        return NULL;
    sysfile_close(&srun->input);
    return step_read_line(srun, clock_now_s() + END_WITHIN_S, NULL);
}

static void cut_off(Step *step)
{
    if (step->output >= 0)
        kill(step->srun, SIGKILL);
    sysfile_close(&step->output);
    g_string_truncate(step->unread, 0);
}

void step_free(Step *step)
{
    sysfile_close(&step->input);
    double until_s = clock_now_s() + END_WITHIN_S;
    for (char *line; (line = step_read_line(step, until_s, NULL));)
        g_free(line);
    cut_off(step);
    waitpid(step->srun, NULL, 0);
    g_string_free(step->unread, TRUE);
    g_free(step);
}

void step_send(Step *step, const char *line)
{
    io_write(step->input, line, strlen(line));
}

/* False at the step's end, and once the time is up. */
static bool read_more(Step *step, double until_s)
{
    while (step->output >= 0) {
        double left_s = until_s - clock_now_s();
        int wait_ms = left_s > 0 ? (int)(1000 * MIN(left_s, 1)) + 1 : 0;
        bool has_come = poll(&(struct pollfd){step->output, POLLIN, 0}, 1, wait_ms) > 0;
        if (wait_ms == 0 && (!has_come || step->late_bytes > MOST_LATE_BYTES))
            break;
        if (!has_come)
            continue;
        char bytes[4096];
        ssize_t count = read(step->output, bytes, sizeof bytes);
        if (count > 0) {
            g_string_append_len(step->unread, bytes, count);
            step->late_bytes += wait_ms == 0 ? count : 0;
            return true;
        }
        sysfile_close(&step->output);
    }
    step->late_bytes = 0;
    return false;
}

char *step_read_line(Step *step, double until_s, GError **error)
{
    const size_t longest = STEP_LINE_LIMIT_KIB << 10;
    GString *unread = step->unread;
    const char *end;
    while (!(end = memchr(unread->str, '\n', MIN(unread->len, longest + 1)))) {
        if (unread->len > longest) {
            cut_off(step);
            error_set(error, ERROR_FAILED,
                      "srun sent a line longer than the limit of %d KiB, so its step is ended; see "
                      "what the site's task prolog prints",
                      STEP_LINE_LIMIT_KIB);
            return NULL;
        }
        if (!read_more(step, until_s))
            return NULL;
    }
    char *line = g_strndup(unread->str, end - unread->str);
    g_string_erase(unread, 0, end + 1 - unread->str);
    return line;
}

bool step_is_alive(const Step *step)
{
    return step->output >= 0 && poll(&(struct pollfd){step->output, 0, 0}, 1, 0) == 0;
}
