#include "commands/govern/boinc/project_file.h"

#include "base/io.h"
#include "base/sysfile.h"
#include "commands/govern/boinc/data_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define FILE_NAME "app_config.xml"
#define CAREFULLY (O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)

enum { MOST_BYTES = 1 << 20 };

/* The path has no links in it, so one that is met now was put there since. */
static int open_resolved(const char *folder)
{
    g_auto(GStrv) parts = g_strsplit(folder, "/", -1);
    int at = open("/", O_PATH | O_CLOEXEC);
    for (char **part = parts; *part && at >= 0; part++) {
        int next = openat(at, **part ? *part : ".", O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        close(at);
        at = next;
    }
    return at;
}

bool project_file_open(ProjectFile *file, const char *data_folder, const char *project_url,
                       GError **error)
{
    g_autofree char *project = data_folder_project(project_url);
    g_autofree char *folder = g_build_filename(data_folder ?: "", "projects", project, NULL);
    *file = (ProjectFile){.path = g_build_filename(folder, FILE_NAME, NULL), .folder = -1};
    g_autofree char *top = data_folder ? realpath(data_folder, NULL) : NULL;
    g_autofree char *real_folder = top ? realpath(folder, NULL) : NULL;
    if (!real_folder)
        return true;
    g_autofree char *real =
        realpath(file->path, NULL) ?: g_build_filename(real_folder, FILE_NAME, NULL);
    g_autofree char *within = g_strconcat(top, "/", NULL), *parent = g_path_get_dirname(real);
    if (geteuid() == 0 && !g_str_has_prefix(real, within))
        return error_fail(error,
                          "%s leads out of the data folder by a link, which root does not follow; "
                          "run as the client's user, or put the file itself there",
                          file->path);
    file->name = g_path_get_basename(real);
    file->folder = open_resolved(parent);
    return true;
}

void project_file_clear(ProjectFile *file)
{
    g_free(file->path);
    g_free(file->name);
    sysfile_close(&file->folder);
}

static FileOutcome refusal(const ProjectFile *file, const char *verb, GError **error)
{
    if (errno == EACCES || errno == EPERM || errno == EROFS)
        return FILE_FORBIDDEN;
    error_set_errno(error, "cannot %s %s", verb, file->path);
    return FILE_FAILED;
}

static bool read_all(const ProjectFile *file, int fd, GString *text, GError **error)
{
    struct stat about;
    if (fstat(fd, &about) != 0 || !S_ISREG(about.st_mode))
        return error_fail(error, "cannot read %s: it is not a regular file", file->path);
    char block[4096];
    for (ssize_t got; (got = read(fd, block, sizeof block)) != 0;) {
        if (got < 0)
            return error_errno(error, "cannot read %s", file->path);
        if (g_string_append_len(text, block, got)->len > MOST_BYTES)
            return error_fail(error, "cannot read %s: it is larger than 1 MiB", file->path);
    }
    return true;
}

FileOutcome project_file_read(ProjectFile *file, GString *text, GError **error)
{
    struct stat about;
    if (file->folder < 0)
        return FILE_FORBIDDEN;
    file->exists = fstatat(file->folder, file->name, &about, AT_SYMLINK_NOFOLLOW) == 0;
    int fd = openat(file->folder, file->name, O_RDONLY | CAREFULLY);
    if (fd < 0)
        return errno == ENOENT ? FILE_DONE : refusal(file, "read", error);
    bool done = read_all(file, fd, text, error);
    close(fd);
    return done ? FILE_DONE : FILE_FAILED;
}

static bool fill(int fd, Slice text)
{
    return lseek(fd, 0, SEEK_SET) == 0 && io_write(fd, text.at, text.length) == text.length &&
           ftruncate(fd, (off_t)text.length) == 0 && fsync(fd) == 0;
}

/* A new file goes to the folder's owner if it can, and anyone may read it in any case. */
static bool set_owner(const ProjectFile *file, int fd)
{
    struct stat old;
    if (fstatat(file->folder, file->name, &old, AT_SYMLINK_NOFOLLOW) == 0)
        return faccessat(file->folder, file->name, W_OK, AT_EACCESS) == 0 &&
               fchown(fd, old.st_uid, old.st_gid) == 0 &&
               fchmod(fd, old.st_mode & (S_ISREG(old.st_mode) ? ACCESSPERMS : 0)) == 0;
    return errno == ENOENT && fstat(file->folder, &old) == 0 &&
           (fchown(fd, old.st_uid, old.st_gid) == 0 || errno == EPERM) && fchmod(fd, 0644) == 0;
}

static void hold_signals(sigset_t *before)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, before);
}

/* Not replace_file, which goes by path and follows links. */
FileOutcome project_file_replace(ProjectFile *file, Slice text, GError **error)
{
    if (file->folder < 0)
        return FILE_FORBIDDEN;
    g_autofree char *draft = g_strdup_printf(".gpugauge-%08x", g_random_int());
    sigset_t before;
    hold_signals(&before);
    int fd = openat(file->folder, draft, O_WRONLY | O_CREAT | O_EXCL | CAREFULLY, 0600);
    bool done = fd >= 0 && set_owner(file, fd) && fill(fd, text) &&
                renameat(file->folder, draft, file->folder, file->name) == 0;
    FileOutcome outcome = done ? FILE_DONE : refusal(file, "write", error);
    if (!done && fd >= 0)
        unlinkat(file->folder, draft, 0);
    sysfile_close(&fd);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return outcome;
}

FileOutcome project_file_overwrite(ProjectFile *file, Slice text, Slice old, GError **error)
{
    if (file->folder < 0)
        return FILE_FORBIDDEN;
    int fd = openat(file->folder, file->name, O_WRONLY | CAREFULLY);
    if (fd < 0)
        return errno == ENOENT ? FILE_FORBIDDEN : refusal(file, "write", error);
    sigset_t before;
    hold_signals(&before);
    bool done = fill(fd, text) || error_errno(error, "cannot write %s", file->path);
    if (!done)
        fill(fd, old);
    close(fd);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return done ? FILE_DONE : FILE_FAILED;
}

FileOutcome project_file_remove(ProjectFile *file, GError **error)
{
    if (file->folder < 0)
        return FILE_FORBIDDEN;
    bool gone = unlinkat(file->folder, file->name, 0) == 0 || errno == ENOENT;
    return gone ? FILE_DONE : refusal(file, "remove", error);
}
