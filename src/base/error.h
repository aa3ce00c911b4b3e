/* One GError domain. The macros yield false, so that a failure is one `return` statement.
 * A message names the file, line or device, then the cause, then the fix. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define GPUGAUGE_ERROR error_quark()

/* The code is the exit status that the error leads to. */
typedef enum {
    ERROR_FAILED = 1,
    ERROR_USAGE = 2,
    ERROR_CANNOT_EXECUTE = 126,
    ERROR_NO_SUCH_COMMAND = 127,
} ErrorCode;

GQuark error_quark(void);

void error_set(GError **error, ErrorCode code, const char *format, ...) G_GNUC_PRINTF(3, 4);

#define error_fail(error, ...) (error_set(error, ERROR_FAILED, __VA_ARGS__), false)
#define error_usage(error, ...) (error_set(error, ERROR_USAGE, __VA_ARGS__), false)

/* A failure whose message ends in the text of the current errno, and for a disk's in a fix. */
#define error_errno(error, ...) (error_set_errno(error, __VA_ARGS__), false)
void error_set_errno(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* 1, unless the code is one of those above or stands for a signal. */
int error_exit_status(const GError *error);

/* How code below the commands tells the user something while it works. */
typedef void (*Notify)(const char *format, ...) G_GNUC_PRINTF(1, 2);
