#include "process/privilege.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

static char *name;
static bool root_in_reserve;

static bool parse_id(const char *text, guint64 *id)
{
    return text && g_ascii_string_to_unsigned(text, 10, 0, G_MAXUINT32 - 1, id, NULL);
}

static void adopt_environment(const struct passwd *user)
{
    g_setenv("HOME", user->pw_dir, TRUE);
    g_setenv("USER", user->pw_name, TRUE);
    g_setenv("LOGNAME", user->pw_name, TRUE);
    g_setenv("SHELL", user->pw_shell, TRUE);
}

bool privilege_drop(GError **error)
{
    guint64 uid, gid;
    if (geteuid() != 0 || !g_getenv("SUDO_UID"))
        return true;
    if (!parse_id(g_getenv("SUDO_UID"), &uid) || !parse_id(g_getenv("SUDO_GID"), &gid))
        return error_fail(error, "SUDO_UID and SUDO_GID do not name a user; "
                                 "unset SUDO_UID to stay root");
    if (uid == 0)
        return true;

    const struct passwd *user = getpwuid(uid);
    name = user ? g_strdup(user->pw_name) : g_strdup_printf("%u", (unsigned)uid);
    if (user)
        adopt_environment(user);
    if ((user ? initgroups(name, gid) : setgroups(0, NULL)) != 0 || setresgid(gid, gid, gid) != 0 ||
        setresuid(uid, uid, 0) != 0)
        return error_errno(error, "cannot become %s, who called sudo", name);
    root_in_reserve = true;
    return true;
}

enum { READ_FLAGS = O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK };

static int open_as_root(const char *path)
{
    if (seteuid(0) != 0) {
        errno = EACCES;
        return -1;
    }
    int fd = open(path, READ_FLAGS | O_NOFOLLOW);
    /* Root can always return to its real user, and privilege_give_up checks the outcome. */
    if (seteuid(getuid()) != 0 && fd >= 0) {
        close(fd);
        fd = -1;
    }
    return fd;
}

int privilege_open_meter(const char *path, G_GNUC_UNUSED void *unused)
{
    int fd = open(path, READ_FLAGS);
    if (fd >= 0 || errno != EACCES || !root_in_reserve)
        return fd;
    struct stat file;
    if (lstat(path, &file) != 0 || !S_ISREG(file.st_mode)) {
        errno = EACCES;
        return -1;
    }
    return open_as_root(path);
}

int privilege_open_kernel_log(const char *sysroot)
{
    if (root_in_reserve && !*sysroot)
        return open_as_root("/dev/kmsg");
    g_autofree char *path = g_strconcat(sysroot, "/dev/kmsg", NULL);
    return open(path, READ_FLAGS);
}

bool privilege_has_root(void)
{
    return root_in_reserve || geteuid() == 0;
}

void privilege_resume_root(void)
{
    if (root_in_reserve && setresuid(0, 0, 0) == 0 && setresgid(0, 0, 0) == 0)
        setgroups(0, NULL);
}

bool privilege_give_up(GError **error)
{
    if (root_in_reserve && setresuid(getuid(), getuid(), getuid()) != 0)
        return error_errno(error, "cannot give up root");
    root_in_reserve = false;
    return true;
}

const char *privilege_sudo_user(void)
{
    return name;
}
