/* The commands that make and change the machine's file. */
#include "cli/commands.h"
#include "cli/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *state_path(GError **error)
{
    const char *path = g_getenv(STATE_VARIABLE);
    if (path && *path)
        return path;
    error_set(error, ERROR_USAGE, STATE_VARIABLE " is not set; let it name the machine's file");
    return NULL;
}

Machine *command_machine(GError **error)
{
    static Machine *machine;
    if (machine)
        return machine;
    const char *path = state_path(error);
    machine = path ? machine_open(path) : NULL;
    if (path && !machine)
        error_set(error, ERROR_FAILED, "%s: %s; make it with 'gpugauge-sim init'", path,
                  errno == EINVAL ? "not a machine of this build" : g_strerror(errno));
    return machine;
}

static bool fill(int fd, const char *path, char **settings, GError **error)
{
    unsigned gpu_count;
    if (!settings_gpu_count(settings, &gpu_count, error))
        return false;
    /* As with /dev/nvidia0, every user who can reach the file may use the GPUs. */
    Machine *machine = fchmod(fd, 0666) == 0 ? machine_create(fd, gpu_count) : NULL;
    if (!machine)
        return error_errno(error, "%s", path);
    return settings_apply(machine, settings, error);
}

/* A new file takes the old one's place, so that programs which still use that are not disturbed. */
int command_init(char **args, GError **error)
{
    const char *path = state_path(error);
    if (!path)
        return ERROR_USAGE;
    struct stat old;
    if (stat(path, &old) == 0 && !S_ISREG(old.st_mode))
        return error_fail(error, "%s: not a regular file; change " STATE_VARIABLE, path);
    g_autofree char *draft = g_strconcat(path, ".XXXXXX", NULL);
    int fd = g_mkstemp_full(draft, O_RDWR | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_errno(error, "%s", path);
    bool made = fill(fd, path, args + 1, error) &&
                (rename(draft, path) == 0 || error_errno(error, "%s", path));
    close(fd);
    if (!made)
        unlink(draft);
    return 0;
}

int command_set(char **args, GError **error)
{
    Machine *machine = command_machine(error);
    return machine && settings_apply(machine, args + 1, error) ? 0 : ERROR_FAILED;
}
