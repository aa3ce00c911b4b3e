#include "logs/log_writer.h"

#include "base/io.h"
#include "base/sysfile.h"
#include "base/units.h"
#include "process/privilege.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_NUMBERED = 100000 };

struct LogWriter {
    char *path, *header;
    Notify notify;
    int fd;
    bool is_file;     /* rather than a pipe or a device */
    bool stranded;    /* in a file that has been rotated away */
    struct stat file; /* its size is what we have left it at */
};

static bool fail_on(const char *action, const char *path, GError **error)
{
    int cause = errno;
    g_autofree char *fix = NULL;
    if (cause == ENOSPC || cause == EDQUOT || cause == EFBIG)
        fix = g_strdup("; free some space, or log elsewhere with -o");
    else if (cause == EACCES && privilege_sudo_user())
        fix = g_strdup_printf("; under sudo, files are opened as %s", privilege_sudo_user());
    else if (cause != EPIPE && cause != EINTR)
        fix = g_strdup("; name another file with -o");
    return error_fail(error, "cannot %s %s: %s%s", action, g_str_equal(path, "-") ? "stdout" : path,
                      g_strerror(cause), fix ?: "");
}

static bool put(LogWriter *writer, const char *text, size_t length, GError **error)
{
    size_t written =
        writer->is_file || io_await(writer->fd) ? io_write(writer->fd, text, length) : 0;
    if (written == length) {
        writer->file.st_size += (off_t)length;
        return true;
    }
    int cause = errno;
    /* Takes back our own part of a line. Should that fail, the next writer mends it. */
    if (writer->is_file && written > 0 &&
        ftruncate(writer->fd, lseek(writer->fd, 0, SEEK_CUR) - (off_t)written) != 0)
        writer->notify("the last line of %s is cut short", writer->path);
    errno = cause;
    return fail_on("write to", writer->path, error);
}

/* Whether an odd number of quotes follows the last line end. */
static bool ends_inside_quotes(int fd, off_t size)
{
    bool inside = false;
    char block[4096];
    for (off_t end = size; end > 0;) {
        off_t start = MAX(0, end - (off_t)sizeof block);
        for (ssize_t i = pread(fd, block, end - start, start); i-- > 0;) {
            if (block[i] == '\n')
                return inside;
            inside ^= block[i] == '"';
        }
        end = start;
    }
    return inside;
}

/* A torn line is closed, quotes and all, so that it cannot swallow the lines after it. */
static bool begin(LogWriter *writer, GError **error)
{
    off_t size = writer->is_file ? writer->file.st_size : 0;
    size_t length = strlen(writer->header);
    if (size < (off_t)length)
        return put(writer, writer->header + size, length - size, error);
    char last;
    if (pread(writer->fd, &last, 1, size - 1) != 1)
        return fail_on("read", writer->path, error);
    const char *ending = last == '\n' ? "" : ends_inside_quotes(writer->fd, size) ? "\"\n" : "\n";
    return put(writer, ending, strlen(ending), error);
}

static bool begins_with(int fd, const char *text, size_t length)
{
    g_autofree char *start = g_malloc(length + 1);
    return pread(fd, start, length, 0) == (ssize_t)length && memcmp(start, text, length) == 0;
}

/* Why the open file cannot be used, or NULL. A file that holds only the start of the header can. */
static const char *claim(LogWriter *writer, bool is_new)
{
    if (flock(writer->fd, LOCK_EX | LOCK_NB) != 0) {
        if (errno == EWOULDBLOCK)
            return "another program is writing to it";
        if (!is_new)
            return "its file system cannot show whether another program is writing to it";
    }
    fstat(writer->fd, &writer->file);
    size_t length = MIN(strlen(writer->header), (size_t)writer->file.st_size);
    return begins_with(writer->fd, writer->header, length) ? NULL : "it has another header";
}

static const int APPEND = O_RDWR | O_APPEND | O_CLOEXEC | O_NOCTTY;

static int create(const char *path)
{
    return open(path, APPEND | O_CREAT | O_EXCL, 0666);
}

char *log_writer_variant(const char *path, const char *infix)
{
    const char *name = basename(path), *dot = strrchr(name, '.');
    const char *extension = dot && dot != name ? dot : name + strlen(name);
    return g_strdup_printf("%.*s.%s%s", (int)(extension - path), path, infix, extension);
}

static bool move_aside(LogWriter *writer, const char *reason, GError **error)
{
    for (unsigned number = 1; number <= MOST_NUMBERED; number++) {
        g_autofree char *path = log_writer_variant(writer->path, units_label("%u", number).text);
        sysfile_close(&writer->fd);
        writer->fd = create(path);
        if (writer->fd < 0 && errno != EEXIST)
            return fail_on("create", path, error);
        if (writer->fd < 0 || claim(writer, true))
            continue;
        writer->notify("%s is left alone, because %s; logging to %s", writer->path, reason, path);
        g_free(writer->path);
        writer->path = g_steal_pointer(&path);
        return true;
    }
    return error_fail(error, "%s: %s, and no numbered name is free; name another file with -o",
                      writer->path, reason);
}

static bool open_file(LogWriter *writer, GError **error)
{
    writer->fd = create(writer->path);
    bool is_new = writer->fd >= 0;
    bool exists = !is_new && errno == EEXIST;
    if (exists)
        writer->fd = open(writer->path, APPEND);
    if (writer->fd < 0 && !(exists && errno == EACCES))
        return fail_on("open", writer->path, error);
    const char *obstacle = writer->fd < 0 ? "this user may not write to it" : claim(writer, is_new);
    return (!obstacle || move_aside(writer, obstacle, error)) && begin(writer, error);
}

static bool open_stream(LogWriter *writer, GError **error)
{
    writer->fd = log_writer_is_stdout(writer->path)
                     ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3)
                     : open(writer->path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY);
    return writer->fd >= 0 ? begin(writer, error) : fail_on("open", writer->path, error);
}

bool log_writer_is_stdout(const char *path)
{
    return g_strv_contains(
        (const char *[]){"-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1", NULL}, path);
}

static bool is_descriptor(const char *path)
{
    return g_str_equal(path, "-") || g_str_has_prefix(path, "/dev/std") ||
           g_str_has_prefix(path, "/dev/fd/") || g_str_has_prefix(path, "/proc/");
}

bool log_writer_finds(const char *path, const char *header)
{
    bool is_file = !is_descriptor(path) && g_file_test(path, G_FILE_TEST_IS_REGULAR);
    int fd = is_file ? sysfile_open("%s", path) : -1;
    bool found = begins_with(fd, header, strlen(header));
    sysfile_close(&fd);
    return found;
}

LogWriter *log_writer_open(const char *path, const char *header, Notify notify, GError **error)
{
    struct stat existing;
    g_autoptr(LogWriter) writer = g_new(LogWriter, 1);
    *writer = (LogWriter){
        .path = g_strdup(path),
        .header = g_strdup(header),
        .notify = notify,
        .fd = -1,
        .is_file =
            !is_descriptor(path) && (stat(path, &existing) != 0 || S_ISREG(existing.st_mode)),
    };
    if (!(writer->is_file ? open_file : open_stream)(writer, error))
        return NULL;
    return g_steal_pointer(&writer);
}

void log_writer_free(LogWriter *writer)
{
    sysfile_close(&writer->fd);
    g_free(writer->path);
    g_free(writer->header);
    g_free(writer);
}

const char *log_writer_path(const LogWriter *writer)
{
    return writer->path;
}

bool log_writer_is_ready(const LogWriter *writer)
{
    return writer->is_file || io_is_ready(writer->fd);
}

/* It asks for no times, since that would make the kernel journal a new one at every write. */
static bool is_as_we_left_it(const LogWriter *writer)
{
    struct statx now;
    return statx(AT_FDCWD, writer->path, 0, STATX_INO | STATX_SIZE, &now) == 0 &&
           now.stx_ino == writer->file.st_ino && (off_t)now.stx_size == writer->file.st_size;
}

/* Until a new file can be made, as when logrotate is about to make it, the old one serves. */
static bool reopen(LogWriter *writer, GError **error)
{
    int old = writer->fd;
    g_autoptr(GError) cause = NULL;
    flock(old, LOCK_UN);
    if (open_file(writer, &cause)) {
        writer->stranded = false;
        close(old);
        return true;
    }
    sysfile_close(&writer->fd);
    writer->fd = old;
    if (fstat(old, &writer->file) != 0 || writer->file.st_nlink == 0) {
        g_propagate_error(error, g_steal_pointer(&cause));
        return false;
    }
    if (!writer->stranded)
        writer->notify("%s. The rotated file is written meanwhile", cause->message);
    writer->stranded = true;
    return true;
}

bool log_writer_append(LogWriter *writer, const GString *lines, GError **error)
{
    if (writer->is_file && !is_as_we_left_it(writer) && !reopen(writer, error))
        return false;
    return put(writer, lines->str, lines->len, error);
}

bool log_writer_finish(LogWriter *writer, GError **error)
{
    int fd = writer->fd;
    writer->fd = -1;
    return close(fd) == 0 || fail_on("write to", writer->path, error);
}
