#include "commands/collect/schedule_file.h"

#include "base/io.h"
#include "base/replace.h"
#include "base/sysfile.h"
#include "base/text.h"
#include "commands/collect/row.h"
#include "commands/collect/simulations.h"
#include "commands/collect/trace_ids.h"
#include "commands/collect/yaml_tree.h"
#include "process/proc.h"
#include "render/style.h"
#include "tabular/csv_writer.h"

#include <string.h>
#include <unistd.h>

#define TITLE_FILE "simulations-title.yaml"

/* Logs that users already have are in US Eastern time, and do not say so. */
#define LOG_ZONE "EST5EDT,M3.2.0,M11.1.0"

static void schedule_file_free(ScheduleFile *schedule)
{
    g_clear_pointer(&schedule->cases, cases_free);
    g_clear_pointer(&schedule->simulator, simulator_free);
    g_free(schedule->path);
    g_free(schedule->stem);
    g_free(schedule);
}

char *schedule_file_find_title(const char *path, GError **error)
{
    g_autofree char *folder = g_path_get_dirname(path);
    for (const char *const *step = (const char *[]){"..", "", NULL}; *step; step++) {
        g_autofree char *title = g_build_filename(folder, *step, TITLE_FILE, NULL);
        if (g_file_test(title, G_FILE_TEST_EXISTS))
            return g_steal_pointer(&title);
    }
    error_set(error, ERROR_FAILED,
              "there is no " TITLE_FILE " in %s or the folder above; write one that names the "
              "simulator under 'experiment:', or give schedule --no-simulation",
              folder);
    return NULL;
}

static bool load_simulator(ScheduleFile *schedule, const Request *request, GError **error)
{
    g_autofree char *title = schedule_file_find_title(schedule->path, error);
    schedule->simulator = title ? simulator_load(title, request, error) : NULL;
    return schedule->simulator &&
           (request->dry_run || simulations_check(schedule->simulator, error));
}

static bool load(ScheduleFile *schedule, Campaign *campaign, GError **error)
{
    const Request *request = campaign->request;
    if (!(schedule->cases = cases_load(schedule->path, request, error)) ||
        (!request->no_simulation && !load_simulator(schedule, request, error)))
        return false;
    if ((schedule->cases->uploads || (schedule->simulator && schedule->simulator->uploads)) &&
        !campaign_need_uploads(
            campaign, schedule->cases->uploads ? schedule->path : schedule->simulator->root->path,
            !request->no_trace || schedule->simulator, error))
        return false;
    const Stage **stage = schedule->stages;
    if (!request->no_profile)
        *stage++ = &PROFILES_STAGE;
    if (!request->no_trace)
        *stage = &TRACES_STAGE;
    for (stage = schedule->stages; *stage; stage++)
        if (!(*stage)->check(request, schedule->cases,
                             !request->dry_run && !request->sbatch_options, error))
            return false;
    return true;
}

static bool add_file(GPtrArray *schedules, Campaign *campaign, const char *path, GError **error)
{
    const char *dot = strrchr(path, '.');
    ScheduleFile *schedule = g_new0(ScheduleFile, 1);
    schedule->path = g_strdup(path);
    schedule->stem =
        g_strndup(path, dot && !strchr(dot, '/') ? (size_t)(dot - path) : strlen(path));
    g_ptr_array_add(schedules, schedule);
    return load(schedule, campaign, error);
}

/* Such a folder also holds secrets and lists of simulations. Any other YAML file counts as one of
 * cases, so that its errors are reported. */
static bool is_of_cases(const char *path)
{
    if (!g_regex_match_simple("/[^./][^/]*\\.ya?ml$", path, G_REGEX_CASELESS | G_REGEX_RAW, 0))
        return false;
    g_autoptr(YamlNode) root = yaml_load(path, NULL);
    return !yaml_get(root, "experiment") && !yaml_get(root, "s3") &&
           !yaml_get(root, "mnt-backend") && !yaml_get(root, "mongodb");
}

static bool add_folder(GPtrArray *schedules, Campaign *campaign, const char *folder, GError **error)
{
    g_autoptr(GPtrArray) names = sysfile_list(folder, "[!.]*");
    for (guint i = 0; i < names->len; i++) {
        g_autofree char *path = g_build_filename(folder, names->pdata[i], NULL);
        bool is_folder =
            g_file_test(path, G_FILE_TEST_IS_DIR) && !g_file_test(path, G_FILE_TEST_IS_SYMLINK);
        if (is_folder ? !add_folder(schedules, campaign, path, error)
                      : is_of_cases(path) && !add_file(schedules, campaign, path, error))
            return false;
    }
    return true;
}

GPtrArray *schedule_file_load_all(Campaign *campaign, const char *path, GError **error)
{
    g_autoptr(GPtrArray) schedules =
        g_ptr_array_new_with_free_func((GDestroyNotify)schedule_file_free);
    bool loaded = g_file_test(path, G_FILE_TEST_IS_DIR)
                      ? add_folder(schedules, campaign, path, error)
                      : add_file(schedules, campaign, path, error);
    if (loaded && schedules->len == 0)
        loaded = error_fail(error, "%s holds no YAML file of cases", path);
    return loaded ? g_steal_pointer(&schedules) : NULL;
}

static void append_quoted(GString *line, const char *text)
{
    g_auto(GStrv) parts = g_strsplit(text, "\"", -1);
    g_autofree char *doubled = g_strjoinv("\"\"", parts);
    g_string_append_printf(line, "\"%s\"", doubled);
}

bool schedule_file_log(const ScheduleFile *schedule, const Request *request, const char *stage,
                       const char *status, GError **error)
{
    if (request->task)
        return true;
    g_autoptr(GTimeZone) zone = g_time_zone_new(LOG_ZONE);
    g_autoptr(GDateTime) now = g_date_time_new_now(zone);
    g_autofree char *time = g_date_time_format(now, "%Y-%m-%d_%H:%M:%S"),
                    *path = g_strconcat(schedule->stem, "-log.csv", NULL);
    g_autofree char *file = g_str_equal(stage, "simulations")
                                ? g_strconcat(schedule->stem, "-simulations.yaml", NULL)
                                : g_strdup(schedule->path);
    g_autofree char *command =
        text_shell_words((char *[]){"gpugauge", "collect", (char *)stage, "--collect", file, NULL});
    g_autoptr(GString) line = g_string_new("");
    g_string_printf(line, "%s.%06d,%s,%s,", time, g_date_time_get_microsecond(now), stage, status);
    csv_put_text(line, file);
    append_quoted(line, command);
    g_string_append_c(line, '\n');
    if (!io_append_line(path, line->str))
        return error_errno(error, "cannot write %s", path);
    return true;
}

static json_t *choose_trace(const json_t *rows)
{
    for (size_t i = json_array_size(rows); i-- > 0;)
        if (!g_strcmp0(row_text(json_array_get(rows, i), "machine"), process_host_name()))
            return json_array_get(rows, i);
    return json_array_get(rows, json_array_size(rows) - 1);
}

/* Under --no-trace the trace is the store's newest of the case, this machine's if there is one, or
 * else one that traceid/ lists. */
static bool find_trace_id(const ScheduleFile *schedule, Campaign *campaign, const Case *one,
                          char **id, GError **error)
{
    g_autoptr(json_t) trace = NULL;
    if (!campaign->request->no_trace) {
        if (!stage_find_result(&TRACES_STAGE, campaign, schedule->cases, one, &trace, error))
            return false;
    } else {
        g_autoptr(json_t) rows = campaign_store_find(campaign->workspace.store, TABLE_TRACES,
                                                     json_copy(one->names), error);
        if (!rows)
            return false;
        trace = json_incref(choose_trace(rows));
    }
    *id = g_strdup(row_text(trace, "shared_id") ?: row_text(trace, "id"));
    if (!*id && campaign->request->no_trace && !(*id = trace_ids_find(one->names))) {
        g_autofree char *label = row_label(one->names);
        campaign_list_failure(campaign, "simulations", label, "it has not been traced");
        style_message("%s has not been traced; leave out --no-trace", label);
    }
    return true;
}

/* JSON values are YAML too. */
static GString *title_text(const Simulator *simulator)
{
    g_autoptr(json_t) args = json_array();
    for (guint i = 0; i < simulator->args->len; i++)
        json_array_append_new(args, json_string(simulator->args->pdata[i]));
    g_autoptr(json_t) experiment =
        json_pack("{ss ss so sO}", "version", simulator->version, "message", simulator->message,
                  "runfile", json_text(simulator->runfile), "args", args);
    GString *text = g_string_new("");
    g_string_printf(text, "upload-to-server: %s\nexperiment:\n",
                    simulator->uploads ? "true" : "false");
    for (void *at = json_object_iter(experiment); at; at = json_object_iter_next(experiment, at)) {
        g_autofree char *value = json_dumps(json_object_iter_value(at), JSON_ENCODE_ANY);
        if (!g_str_equal(value, "[]"))
            g_string_append_printf(text, "  %s: %s\n", json_object_iter_key(at), value);
    }
    if (simulator->timeout_s > 0)
        g_string_append_printf(text, "timeout: %g\n", simulator->timeout_s);
    return g_string_append(text, "\ntrace-id:\n");
}

GPtrArray *schedule_file_trace_ids(const ScheduleFile *schedule, Campaign *campaign, GError **error)
{
    g_autoptr(GPtrArray) ids = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GString) text = title_text(schedule->simulator);
    for (guint i = 0; i < schedule->cases->all->len; i++) {
        const Case *one = schedule->cases->all->pdata[i];
        char *id;
        if (!find_trace_id(schedule, campaign, one, &id, error))
            return NULL;
        if (!id)
            continue;
        g_ptr_array_add(ids, id);
        g_autofree char *line = trace_ids_line(one->names, id);
        g_string_append(text, line);
    }
    g_autofree char *path = g_strconcat(schedule->stem, "-simulations.yaml", NULL);
    return campaign->request->task || replace_file(path, text->str, text->len, error)
               ? g_steal_pointer(&ids)
               : NULL;
}
