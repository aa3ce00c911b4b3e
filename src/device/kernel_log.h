/* The Xids in the kernel's log, which alone has those from before gpugauge began to listen. */
#pragma once

#include "base/error.h"

typedef struct {
    const char *sysroot;
    int fd;      /* of /dev/kmsg, or -1 */
    int failure; /* the errno, if it is -1 */
} KernelLog;

typedef struct {
    char address[32]; /* as sysfs spells it */
    unsigned xid;
    bool is_critical;
    bool is_mended; /* the driver was loaded anew since, or said that the GPU has recovered */
    double age_s;
} LoggedXid;

/* An array of LoggedXid, oldest first, since the boot or the last 'dmesg -C'. It never waits. */
GArray *kernel_log_read_xids(const KernelLog *log, GError **error);

void kernel_log_close(KernelLog *log);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(KernelLog, kernel_log_close)
