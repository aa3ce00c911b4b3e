#include "process/proc.h"

#include "base/sysfile.h"

#include <math.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

char *process_name(const char *sysroot, pid_t pid)
{
    return sysfile_text("%s/proc/%d/cmdline", sysroot, pid)
               ?: sysfile_text("%s/proc/%d/comm", sysroot, pid);
}

uid_t process_uid(const char *sysroot, pid_t pid)
{
    g_autofree char *status = sysfile_text("%s/proc/%d/status", sysroot, pid);
    const char *line = status ? strstr(status, "\nUid:") : NULL;
    return line ? (uid_t)strtoul(line + strlen("\nUid:"), NULL, 10) : (uid_t)-1;
}

bool process_is_contained(pid_t pid)
{
    g_autofree char *status = sysfile_text("/proc/%d/status", pid);
    return status && g_regex_match_simple("\\nNSpid:\\t\\d+\\t", status, 0, 0);
}

char *process_user_name(uid_t uid)
{
    if (uid == (uid_t)-1)
        return NULL;
    const struct passwd *user = getpwuid(uid);
    return user ? g_strdup(user->pw_name) : g_strdup_printf("%u", uid);
}

bool process_stat(pid_t pid, ProcessStat *stat)
{
    enum { STATE = 0, PARENT = 1, STARTED = 19 };
    /* The name, in brackets, may hold anything; the fields follow the last bracket. */
    g_autofree char *text = sysfile_text("/proc/%d/stat", pid);
    const char *bracket = text ? strrchr(text, ')') : NULL;
    if (!bracket || !bracket[1])
        return false;
    g_auto(GStrv) fields = g_strsplit(bracket + 2, " ", STARTED + 2);
    if (g_strv_length(fields) <= STARTED)
        return false;
    stat->parent = (pid_t)strtol(fields[PARENT], NULL, 10);
    stat->started_s = g_ascii_strtod(fields[STARTED], NULL) / (double)sysconf(_SC_CLK_TCK);
    stat->ended = *fields[STATE] == 'Z';
    return true;
}

bool process_is_alive(pid_t pid, double started_s)
{
    ProcessStat stat;
    return process_stat(pid, &stat) && !stat.ended && fabs(stat.started_s - started_s) < 1e-3;
}

double process_clock_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

bool process_descends_from(pid_t pid, pid_t ancestor)
{
    /* Bounded, since ids that are reused during the walk could form a loop. */
    ProcessStat stat;
    for (int depth = 0; depth < 1000 && pid > 0 && process_stat(pid, &stat); depth++) {
        if (stat.parent == ancestor)
            return true;
        pid = stat.parent;
    }
    return false;
}

GArray *process_descendants(pid_t ancestor)
{
    GArray *found = g_array_new(FALSE, FALSE, sizeof(pid_t));
    g_autoptr(GPtrArray) names = sysfile_list("/proc", "[1-9]*");
    for (guint i = 0; i < names->len; i++) {
        pid_t pid = (pid_t)strtol(names->pdata[i], NULL, 10);
        ProcessStat stat;
        if (process_descends_from(pid, ancestor) && process_stat(pid, &stat) && !stat.ended)
            g_array_append_val(found, pid);
    }
    return found;
}

char *process_variable(const char *sysroot, pid_t pid, const char *name)
{
    g_autofree char *path = g_strdup_printf("%s/proc/%d/environ", sysroot, pid), *entries = NULL;
    gsize length = 0;
    g_file_get_contents(path, &entries, &length, NULL);
    for (gsize at = 0; at < length; at += strlen(entries + at) + 1)
        if (g_str_has_prefix(entries + at, name) && entries[at + strlen(name)] == '=')
            return g_strdup(entries + at + strlen(name) + 1);
    return NULL;
}

const char *process_host_name(void)
{
    return g_getenv("SLURMD_NODENAME") ?: g_get_host_name();
}
