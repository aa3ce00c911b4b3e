/* taskXDF.cfg. It is a shell script, but it is only parsed. */
#pragma once

#include "base/units.h"

#define CONFIG_DEFAULT_PATH "taskXDF.cfg"

enum { CONFIG_MOST_BYTES = 1 << 20, CONFIG_MOST_DF = 200, CONFIG_TEXT_SIZE = 1024 };

/* A number that the file does not give is unknown, and such text is "". */
typedef struct {
    bool monitor_only, auto_suspend, log_all;
    guint32 xs; /* bit X for each of X1..X5 */
    double report_int, vpct_max, gpct_max, sleep_t, ttime_max;
    double df_gib[CONFIG_MOST_DF + 1];
    char gravtask_tag[CONFIG_TEXT_SIZE], gravapp[CONFIG_TEXT_SIZE];
    char log_file[CONFIG_TEXT_SIZE], app_path[CONFIG_TEXT_SIZE];
} Config;

/* As without a file. */
void config_init(Config *config);

/* A failure names `path` and the line, and leaves `config` as it was. */
bool config_parse(const char *text, size_t length, const char *path, Config *config, GError **error);

bool config_read(const char *path, Config *config, GError **error);
