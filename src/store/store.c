/* Opening a store. The file is examined before SQLite sees it, because merely opening a database
 * can change it: SQLite rolls journals back and checkpoints logs, whoever they belong to. */
#include "store/sql.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { HEADER_BYTES = 100, VERSION_OFFSET = 60, APPLICATION_ID_OFFSET = 68 };

static gint32 header_field(const char *header, size_t offset)
{
    gint32 field;
    memcpy(&field, header + offset, sizeof field);
    return GINT32_FROM_BE(field);
}

static bool check_header(int fd, const char *path, GError **error)
{
    static const char MAGIC[] = "SQLite format 3";
    struct stat file;
    if (fstat(fd, &file) != 0 || !S_ISREG(file.st_mode))
        return error_fail(error, "%s is not a regular file; name another with --store", path);
    char header[HEADER_BYTES] = "";
    ssize_t length = pread(fd, header, sizeof header, 0);
    if (length < 0)
        return error_errno(error, "cannot read %s", path);
    if (length == 0)
        return true;
    bool is_database = memcmp(header, MAGIC, sizeof MAGIC) == 0;
    return schema_check(path, is_database ? header_field(header, APPLICATION_ID_OFFSET) : 0,
                        header_field(header, VERSION_OFFSET), error);
}

/* SQLite mistakes a missing lock service for a busy file, and trusts a file system that grants
 * every lock. So lock a byte that SQLite never uses, and check as another lock owner that the lock
 * is visible. */
static bool check_locks(int fd, const char *path, GError **error)
{
    struct flock ours = {.l_type = F_RDLCK, .l_len = 1}, other = {.l_type = F_WRLCK, .l_len = 1};
    const char *cause = NULL;
    if (fcntl(fd, F_SETLK, &ours) != 0)
        cause = errno == EAGAIN || errno == EACCES ? NULL : g_strerror(errno);
    else if (fcntl(fd, F_OFD_GETLK, &other) == 0 && other.l_type == F_UNLCK)
        cause = "a lock has no effect";
    if (cause)
        return error_fail(error,
                          "%s: its file system has no working locks (%s), so two writers "
                          "would corrupt it; keep the store on a local disk with --store, "
                          "or have locking enabled (Lustre: flock; NFS: lockd)",
                          path, cause);
    return true;
}

static bool examine(const char *path, bool to_write, GError **error)
{
    bool is_new = !g_file_test(path, G_FILE_TEST_EXISTS | G_FILE_TEST_IS_SYMLINK);
    if (is_new && !to_write && errno == ENOENT)
        return error_fail(error,
                          "there is no store at %s; make one with 'gpugauge sweep', or name one "
                          "with --store",
                          path);
    int fd = open(path, (to_write ? O_RDWR | O_CREAT : O_RDONLY) | O_CLOEXEC | O_NONBLOCK, 0666);
    if (fd < 0)
        return error_fail(error, "cannot %s %s: %s; name another file with --store",
                          to_write ? "write" : "read", path, g_strerror(errno));
    bool ours = check_header(fd, path, error), usable = ours && check_locks(fd, path, error);
    if (ours && !usable && is_new && to_write)
        unlink(path);
    close(fd);
    return usable;
}

static void prepare_to_write(Store *store)
{
    /* A write-ahead log needs memory that all users share, which two hosts do not have. EXTRA also
     * syncs the folder, without which a power cut could bring back the journal and undo a run. */
    sql_script(store, "PRAGMA journal_mode = DELETE; PRAGMA synchronous = EXTRA;"
                      "PRAGMA foreign_keys = ON");
    transaction_write(store);
    /* A trial insert creates the journal, which proves that the folder is writable and has room. */
    sql_script(store, "SAVEPOINT trial; INSERT INTO experiments (uuid) VALUES ('');"
                      "ROLLBACK TO trial");
}

Store *store_open(const char *path, bool to_write, GError **error)
{
    if (!examine(path, to_write, error))
        return NULL;
    g_autoptr(Store) store = g_new0(Store, 1);
    store->path = g_strdup(path);
    sql_connect(store, path, to_write ? SQLITE_OPEN_READWRITE : SQLITE_OPEN_READONLY);
    if (to_write)
        prepare_to_write(store);
    return sql_end(store, error) ? g_steal_pointer(&store) : NULL;
}

/* Locks a byte that neither SQLite nor check_locks uses. The lock belongs to the descriptor, so
 * SQLite does not release it with its own locks. */
StoreLock store_lock(const Store *store, GError **error)
{
    struct flock byte = {.l_type = F_WRLCK, .l_start = 1, .l_len = 1};
    int fd = open(store->path, O_RDWR | O_CLOEXEC);
    if (fd >= 0 && fcntl(fd, F_OFD_SETLKW, &byte) == 0)
        return fd;
    error_set_errno(error, "cannot lock %s", store->path);
    if (fd >= 0)
        close(fd);
    return -1;
}

void store_unlock(StoreLock lock)
{
    close(lock);
}

void store_free(Store *store)
{
    sqlite3_close(store->db);
    g_free(store->path);
    g_free(store);
}
