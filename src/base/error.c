#include "base/error.h"

#include <errno.h>

GQuark error_quark(void)
{
    return g_quark_from_static_string("gpugauge");
}

void error_set(GError **error, ErrorCode code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_propagate_error(error, g_error_new_valist(GPUGAUGE_ERROR, code, format, args));
    va_end(args);
}

void error_set_errno(GError **error, const char *format, ...)
{
    int cause = errno;
    va_list args;
    va_start(args, format);
    g_autofree char *what = g_strdup_vprintf(format, args);
    va_end(args);
    const char *fix = cause == ENOSPC || cause == EDQUOT ? "; free some space, or use another disk"
                      : cause == EROFS ? "; remount it for writing, or use another folder"
                                       : "";
    error_set(error, ERROR_FAILED, "%s: %s%s", what, g_strerror(cause), fix);
}

int error_exit_status(const GError *error)
{
    bool is_status = error->code == ERROR_USAGE || error->code >= ERROR_CANNOT_EXECUTE;
    return error->domain == GPUGAUGE_ERROR && is_status ? error->code : ERROR_FAILED;
}
