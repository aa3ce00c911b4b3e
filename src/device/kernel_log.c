#include "device/kernel_log.h"

#include "base/clock.h"
#include "base/sysfile.h"
#include "device/xid.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The kernel gives a record at each read, and refuses a buffer that could not hold it. */
enum { LONGEST_RECORD = 8192, MOST_BYTES = 64 << 20 };

enum { XID_RECOVERY_ACTION = 154 };

/* `address` is NULL for every GPU. */
static void mark_mended(GArray *xids, const char *address)
{
    for (guint i = 0; i < xids->len; i++) {
        LoggedXid *logged = &g_array_index(xids, LoggedXid, i);
        logged->is_mended |= !address || g_str_equal(logged->address, address);
    }
}

/* Such as "PCI:0000:3b:00): 79, pid=...". Under MIG the instance follows the address, and old
 * drivers leave out "PCI:". */
static void add_xid(GArray *xids, const char *text, double age_s)
{
    const char *address = g_str_has_prefix(text, "PCI:") ? text + strlen("PCI:") : text;
    int length = (int)strspn(address, "0123456789abcdefABCDEF:");
    const char *number = strstr(address, "): ");
    if (length == 0 || !number || !g_ascii_isdigit(number[strlen("): ")]))
        return;
    LoggedXid logged = {.xid = strtoul(number + strlen("): "), NULL, 10), .age_s = age_s};
    g_autofree char *lower = g_ascii_strdown(address, length);
    g_snprintf(logged.address, sizeof logged.address, "%s.0", lower);
    if (logged.xid == XID_RECOVERY_ACTION && strstr(number, " to 0x0 ")) {
        mark_mended(xids, logged.address);
        return;
    }
    XidSeverity severity = xid_severity(logged.xid);
    logged.is_critical = severity == XID_CRITICAL || logged.xid == XID_RECOVERY_ACTION ||
                         (severity == XID_NOTICE && strstr(number, " Fatal "));
    g_array_append_val(xids, logged);
}

/* A record is "priority,sequence,microseconds,flags;message". Other devices' messages can quote
 * any text, so only the start of a message counts. */
static void take_record(GArray *xids, const char *record, double now_s)
{
    static const char XID[] = ";NVRM: Xid (";
    const char *message = strchr(record, ';');
    if (!message || !g_ascii_isdigit(*record) || !g_str_has_prefix(message, ";NVRM: "))
        return;
    g_auto(GStrv) head = g_strsplit(record, ",", 4);
    if (g_strv_length(head) < 4)
        return;
    double age_s = now_s - sysfile_parse_number(head[2], NULL) / 1e6;
    if (g_str_has_prefix(message, XID))
        add_xid(xids, message + strlen(XID), is_below(age_s, 0) ? 0 : age_s);
    else if (g_str_has_prefix(message, ";NVRM: loading NVIDIA"))
        mark_mended(xids, NULL);
}

/* The log's clock stands still while the machine is suspended, as the monotonic one does. Of
 * another root there is only the uptime to go by. */
static double log_now_s(const char *sysroot)
{
    if (!*sysroot)
        return clock_now_s();
    g_autofree char *uptime = sysfile_text("%s/proc/uptime", sysroot);
    return uptime ? sysfile_parse_number(uptime, NULL) : NAN;
}

/* 0, or an errno. */
static int read_all(int fd, GString *text)
{
    /* Some containers put their console in its place. */
    if (isatty(fd))
        return ENODEV;
    lseek(fd, 0, SEEK_DATA);
    while (text->len < MOST_BYTES) {
        char block[LONGEST_RECORD];
        ssize_t length = read(fd, block, sizeof block);
        if (length > 0)
            g_string_append_len(text, block, length);
        else if (length == 0 || errno == EAGAIN)
            return 0;
        else if (errno != EPIPE && errno != EINTR) /* EPIPE: the next record was overwritten */
            return errno;
    }
    return EFBIG;
}

GArray *kernel_log_read_xids(const KernelLog *log, GError **error)
{
    g_autoptr(GString) text = g_string_new("");
    int failure = log->fd < 0 ? log->failure : read_all(log->fd, text);
    if (failure) {
        errno = failure;
        error_set_errno(error, "cannot read %s/dev/kmsg", log->sysroot);
        return NULL;
    }
    GArray *xids = g_array_new(FALSE, FALSE, sizeof(LoggedXid));
    double now_s = log_now_s(log->sysroot);
    for (char *rest = text->str, *record; (record = strsep(&rest, "\n"));)
        take_record(xids, record, now_s);
    return xids;
}

void kernel_log_close(KernelLog *log)
{
    sysfile_close(&log->fd);
}
