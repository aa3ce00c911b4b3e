#include "commands/govern/config.h"

#include "base/sysfile.h"
#include "commands/govern/state.h"

#include <string.h>

static const double DEFAULT_INTERVAL_S = 10, LEAST_INTERVAL_S = 0.1;
enum { DEFAULT_MOST_X = 12, DEFAULT_CYCLES_PER_REPORT = 5, LAST_PORT = 65535 };

void mandate_free(Mandate *mandate)
{
    g_free(mandate->data_folder);
    g_free(mandate);
}

static double read_ram_mib(const char *sysroot)
{
    g_autofree char *text = sysfile_text("%s/proc/meminfo", sysroot);
    const char *total = text ? strstr(text, "MemTotal:") : NULL;
    return total ? g_ascii_strtod(total + strlen("MemTotal:"), NULL) / 1024 : NAN;
}

static bool parse_bounds(Mandate *mandate, GError **error)
{
    const GovernFlags *flags = mandate->flags;
    unsigned least = 1, most = SCENE_MOST_X;
    if (!units_parse_count("--min-x", flags->min_x, 1, &least, error) ||
        !units_parse_count("--max-x", flags->max_x, 1, &most, error))
        return false;
    if (least > most || most > SCENE_MOST_X)
        return error_usage(error, "X lies from --min-x to --max-x, and is at most %d",
                           SCENE_MOST_X);
    mandate->bounds = (2U << most) - (1U << least);
    return true;
}

static bool parse_flags(Mandate *mandate, GError **error)
{
    const GovernFlags *flags = mandate->flags;
    mandate->goal.least_energy = !g_strcmp0(flags->objective, "energy");
    if (flags->objective && !mandate->goal.least_energy && !g_str_equal(flags->objective, "work"))
        return error_usage(error, "--objective: '%s' is not work or energy", flags->objective);
    if (flags->data_folder && !g_file_test(flags->data_folder, G_FILE_TEST_IS_DIR))
        return error_usage(error, "--data-dir: '%s' is not a folder", flags->data_folder);
    if (!units_parse_duration("the interval", flags->interval, &mandate->interval_s, error))
        return false;
    mandate->interval_s = flags->status ? 0 : mandate->interval_s;
    if (mandate->interval_s > 0 && mandate->interval_s < LEAST_INTERVAL_S)
        return error_usage(error, "the interval is at least %g s, or 0 for one report",
                           LEAST_INTERVAL_S);
    return parse_bounds(mandate, error) &&
           units_parse_count("--port", flags->port, 1, &mandate->port, error) &&
           (mandate->port <= LAST_PORT || error_usage(error, "--port is at most %d", LAST_PORT)) &&
           units_parse_amount("--base-power", flags->base_power, &mandate->base_power_w, error) &&
           units_parse_duration("--patience", flags->patience, &mandate->goal.patience_s, error) &&
           units_parse_duration("--report-every", flags->report_every, &mandate->report_s, error) &&
           units_parse_duration("--max-task-time", flags->max_task_time, &mandate->most_task_s,
                                error);
}

bool mandate_refresh(Mandate *mandate, GError **error)
{
    if (!mandate->config_path)
        return true;
    g_autofree Xdf *config = g_new(Xdf, 1);
    if (!xdf_read(mandate->config_path, config, error))
        return false;
    if (config->xs && !(config->xs & mandate->bounds))
        return error_fail(error, "%s lists no X from --min-x to --max-x", mandate->config_path);
    mandate->config = *config;
    mandate->goal.most_used = config->vpct_max / 100;
    mandate->goal.most_gtt_mib = config->gpct_max / 100 * mandate->ram_mib;
    return true;
}

/* app_path is DATA/projects/PROJECT/app_config.xml. */
static char *data_folder_of(const char *app_path)
{
    const char *projects = g_strrstr(app_path, "/projects/");
    g_autofree char *folder = projects ? g_strndup(app_path, projects - app_path) : NULL;
    return folder && g_file_test(folder, G_FILE_TEST_IS_DIR) ? g_steal_pointer(&folder) : NULL;
}

Mandate *mandate_new(const GovernFlags *flags, const char *sysroot, GError **error)
{
    g_autoptr(Mandate) mandate = g_new(Mandate, 1);
    *mandate = (Mandate){
        .flags = flags,
        .config_path = flags->config
                           ?: g_file_test(XDF_DEFAULT_PATH, G_FILE_TEST_EXISTS) ? XDF_DEFAULT_PATH
                                                                                : NULL,
        .interval_s = DEFAULT_INTERVAL_S,
        .report_s = NAN,
        .most_task_s = NAN,
        .ram_mib = read_ram_mib(sysroot),
        .goal = {.most_used = NAN, .most_gtt_mib = NAN, .patience_s = POLICY_DEFAULT_PATIENCE_S},
    };
    xdf_init(&mandate->config);
    if (!parse_flags(mandate, error) || !mandate_refresh(mandate, error))
        return NULL;
    mandate->data_folder = g_strdup(flags->data_folder) ?: data_folder_of(mandate->config.app_path);
    return g_steal_pointer(&mandate);
}

bool mandate_only_watches(const Mandate *mandate)
{
    return mandate->flags->monitor_only || mandate->config.monitor_only;
}

const char *const *mandate_apps(const Mandate *mandate, const char *room[2])
{
    room[0] = mandate->config.gravapp;
    room[1] = NULL;
    return mandate->flags->apps ? (const char *const *)mandate->flags->apps
           : *room[0]           ? room
                                : NULL;
}

guint32 mandate_allowed(const Mandate *mandate, const char *app)
{
    const char *room[2], *const *apps = mandate_apps(mandate, room);
    if (mandate_only_watches(mandate) || (apps && !g_strv_contains(apps, app)))
        return 0;
    if (mandate->config.xs)
        return mandate->config.xs & mandate->bounds;
    /* The default for --max-x gives way to a --min-x above it. */
    guint32 usual = mandate->bounds & ((2U << DEFAULT_MOST_X) - 1);
    return mandate->flags->max_x || !usual ? mandate->bounds : usual;
}

/* taskXDF counts cycles, which last a minute unless told otherwise. */
double mandate_report_s(const Mandate *mandate)
{
    double cycles =
        known(mandate->config.report_int) ? mandate->config.report_int : DEFAULT_CYCLES_PER_REPORT;
    return known(mandate->report_s)
               ? mandate->report_s
               : cycles * (mandate->flags->interval ? mandate->interval_s : 60);
}

double mandate_most_task_s(const Mandate *mandate, const char *task)
{
    if (known(mandate->most_task_s))
        return mandate->most_task_s;
    return strstr(task, mandate->config.gravtask_tag) ? 60 * mandate->config.ttime_max : NAN;
}

char *mandate_log_path(const Mandate *mandate)
{
    const char *named = mandate->config.log_file;
    if (mandate->flags->no_log || mandate->flags->log)
        return mandate->flags->no_log ? NULL : g_strdup(mandate->flags->log);
    if (g_path_is_absolute(named))
        return g_strdup(named);
    g_autofree char *folder = *named ? g_path_get_dirname(mandate->config_path) : state_folder();
    return g_build_filename(folder, *named ? named : "govern.log", NULL);
}
