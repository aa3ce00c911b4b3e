/* taskXDF.cfg. It is a shell script, but it is only parsed. */
#pragma once

#include "base/units.h"

#define XDF_DEFAULT_PATH "taskXDF.cfg"

enum { XDF_MOST_BYTES = 1 << 20, XDF_MOST_DF = 200, XDF_TEXT_SIZE = 1024 };

/* A number that the file does not give is unknown, and such text is "". */
typedef struct {
    bool monitor_only, auto_suspend, log_all;
    guint32 xs; /* bit X for each of X1..X5 */
    double report_int, vpct_max, gpct_max, sleep_t, ttime_max;
    double df_gib[XDF_MOST_DF + 1];
    char gravtask_tag[XDF_TEXT_SIZE], gravapp[XDF_TEXT_SIZE];
    char log_file[XDF_TEXT_SIZE], app_path[XDF_TEXT_SIZE];
} Xdf;

/* As without a file. */
void xdf_init(Xdf *xdf);

/* A failure names `path` and the line, and leaves `config` as it was. */
bool xdf_parse(const char *text, size_t length, const char *path, Xdf *xdf, GError **error);

bool xdf_read(const char *path, Xdf *xdf, GError **error);
