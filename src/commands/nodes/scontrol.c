/* Where the records come from: a file, or one call of scontrol that is parsed while it prints. */
#include "commands/nodes/scontrol.h"

#include "base/signals.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct {
    NodeSink sink;
    void *context;
    char complaint[512]; /* the beginning of scontrol's stderr */
} Call;

static void prepare_child(void *stderr_fd)
{
    signals_restore();
    dup2(*(int *)stderr_fd, STDERR_FILENO);
}

static bool parse_and_close(FILE *in, const char *name, const Call *call, GError **error)
{
    if (!in)
        return error_errno(error, "cannot read %s", name);
    bool parsed = scontrol_parse(in, name, call->sink, call->context, error);
    fclose(in);
    return parsed;
}

static bool run(char **argv, int stderr_fd, Call *call, GError **error)
{
    g_autoptr(GError) cause = NULL;
    GPid pid;
    int output, status = -1;
    if (!g_spawn_async_with_pipes(NULL, argv, NULL, G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD,
                                  prepare_child, &stderr_fd, &pid, NULL, &output, NULL, &cause))
        return error_fail(error, "%s; run this where Slurm is, or name a file of saved output",
                          cause->message);
    bool parsed = parse_and_close(fdopen(output, "r"), "scontrol", call, &cause);
    waitpid(pid, &status, 0);
    ssize_t length = pread(stderr_fd, call->complaint, sizeof call->complaint - 1, 0);
    call->complaint[MAX(length, 0)] = '\0';
    g_strstrip(g_strdelimit(call->complaint, "\n", ' '));
    if (status != 0 && (parsed || *call->complaint))
        return error_fail(error, "scontrol failed: %s; check the controller with 'scontrol ping'",
                          *call->complaint ? call->complaint : "it gave no reason");
    return parsed || error_fail(error, "%s", cause->message);
}

static bool ask(Call *call, bool future, GError **error)
{
    /* -a adds the nodes of hidden partitions, and -d the GPUs in use. */
    char *argv[] = {"scontrol", "-a", "-d", "-o", "show", "nodes", NULL};
    char *with_future[] = {"scontrol", "-a", "-d", "-o", "--future", "show", "nodes", NULL};
    int stderr_fd = memfd_create("stderr", MFD_CLOEXEC);
    if (stderr_fd < 0)
        return error_errno(error, "cannot run scontrol");
    bool done = run(future ? with_future : argv, stderr_fd, call, error);
    close(stderr_fd);
    return done;
}

bool scontrol_read(const char *path, NodeSink sink, void *context, GError **error)
{
    Call call = {sink, context, ""};
    if (g_strcmp0(path, "-") == 0)
        return scontrol_parse(stdin, "stdin", sink, context, error);
    if (path)
        return parse_and_close(fopen(path, "re"), path, &call, error);
    if (ask(&call, true, error))
        return true;
    /* A version that lacks the option says so before it asks the controller anything. */
    if (!strstr(call.complaint, "--future"))
        return false;
    g_clear_error(error);
    return ask(&call, false, error);
}
