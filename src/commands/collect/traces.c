/* Instruction traces under the user's NVBit tracer. */
#include "base/folder.h"
#include "base/replace.h"
#include "commands/collect/row.h"
#include "commands/collect/stage.h"
#include "commands/collect/trace_folder.h"
#include "commands/collect/trace_ids.h"

#include <string.h>
#include <unistd.h>

static const double DEFAULT_TIMEOUT_S = 24 * 3600;

static bool is_plain(const char *path)
{
    return !g_regex_match_simple("[^-\\w./+@,=\\x80-\\xff]", path, G_REGEX_RAW, 0);
}

/* The loader splits LD_PRELOAD at spaces, and the tools put the folder into shell commands. So a
 * path with such characters is given from the working folder, if they lie above that. */
static char *plain_path(const char *path, GError **error)
{
    g_autofree char *whole = folder_absolute(path), *here = g_get_current_dir();
    if (is_plain(whole))
        return g_steal_pointer(&whole);
    const char *below = g_str_has_prefix(whole, here) ? whole + strlen(here) : "";
    if (*below == '/' && is_plain(below))
        return g_strconcat(".", below, NULL);
    error_set(error, ERROR_FAILED,
              "the tracer cannot work with spaces or quotes in the path %s; use another", whole);
    return NULL;
}

static bool check(const Request *request, const Cases *cases, bool here, GError **error)
{
    if (here && access(cases->tracer, R_OK) != 0)
        return error_errno(error, "build the NVBit tracer, or name it with --tracer: %s",
                           cases->tracer);
    if (here && access(cases->post_processor, X_OK) != 0)
        return error_errno(
            error, "build the tracer's post-processor, or name it with --post-processor: %s",
            cases->post_processor);
    g_autofree char *tracer = plain_path(cases->tracer, error);
    g_autofree char *work =
        tracer ? plain_path(request->work ?: REQUEST_DEFAULT_WORK, error) : NULL;
    return work != NULL;
}

static char *manner(Campaign *campaign, const Cases *cases)
{
    return g_strdup_printf("%s %s %s %s", cases->tracer,
                           campaign_hash_of_tool(campaign, cases->tracer), cases->post_processor,
                           campaign_hash_of_tool(campaign, cases->post_processor));
}

static char **tracer_variables(const Cases *cases, const char *folder)
{
    g_autofree char *tracer = plain_path(cases->tracer, NULL);
    const char *others = g_getenv("LD_PRELOAD");
    g_autofree char *preload = g_strjoin(":", tracer, others && *others ? others : NULL, NULL);
    char **variables = g_environ_setenv(NULL, "LD_PRELOAD", preload, TRUE);
    variables = g_environ_setenv(variables, "USER_DEFINED_FOLDERS", "1", TRUE);
    return g_environ_setenv(variables, "TRACES_FOLDER", folder, TRUE);
}

static void print(const Campaign *campaign, const Cases *cases, const Case *one, const char *uuid)
{
    g_autofree char *work = plain_path(campaign->work, NULL);
    g_autofree char *folder = g_build_filename(work, "mnt-collector", "scratch", NULL),
                    *list = g_build_filename(folder, TRACE_FOLDER_LIST, NULL);
    g_auto(GStrv) own = tracer_variables(cases, folder);
    g_auto(GStrv) variables = campaign_gpu_variables(uuid, own);
    subprocess_print(&(Subprocess){one->argv, .variables = variables});
    subprocess_print(&(Subprocess){.argv = (char *[]){(char *)cases->post_processor, list, NULL}});
}

static bool write_info(const char *folder, const CampaignGpu *gpu, const Case *one, GError **error)
{
    g_autoptr(GString) text = g_string_new("");
    g_string_printf(text, "Title: %s\nSuite: %s\nCommand: %s\nParams: ",
                    row_text(one->names, "benchmark"), row_text(one->names, "suite"), one->command);
    json_t *param = json_object_get(one->names, "param");
    for (void *at = json_object_iter(param); at; at = json_object_iter_next(param, at))
        g_string_append_printf(text, "-%s %s ", json_object_iter_key(at),
                               json_string_value(json_object_iter_value(at)));
    g_string_append_printf(text, "\nDeviceID: %d\nHostName: %s\nDeviceName: %s\nCudaVersion: %s\n",
                           gpu->index, row_text(gpu->names, "machine"), row_text(gpu->names, "gpu"),
                           row_text(gpu->names, "cuda_version"));
    g_autofree char *path = g_build_filename(folder, "INFO", NULL);
    return replace_file(path, text->str, text->len, error);
}

/* As "du -sh" writes it, which is what the shared database holds. */
static Label size_label(double bytes)
{
    const char *unit = "KMGTP";
    for (bytes /= 1024; bytes > 1023 && unit[1]; unit++)
        bytes /= 1024;
    double tenths = ceil(bytes * 10);
    return tenths < 100 ? units_label("%.1f%c", tenths / 10, *unit)
                        : units_label("%.0f%c", ceil(bytes), *unit);
}

static json_t *shelve(const Campaign *campaign, const CampaignGpu *gpu, const Case *one,
                      const char *folder, GError **error)
{
    g_autofree char *parent = g_build_filename(campaign->work, "mnt-collector", "traces", NULL);
    g_autofree char *home =
        write_info(folder, gpu, one, error) ? folder_make_new(parent, "trace-", error) : NULL;
    if (!home ||
        (rename(folder, home) != 0 && !error_errno(error, "cannot move the trace to %s", home)))
        return NULL;
    g_autofree char *s3_path = g_strconcat("traces", strrchr(home, '/'), NULL);
    double bytes = folder_bytes(home);
    json_t *row = campaign_gpu_row(gpu, one);
    row_set_text(row, "folder", home);
    row_set_text(row, "s3_path", s3_path);
    row_set_text(row, "size", size_label(bytes).text);
    json_put(row, "bytes", bytes);
    return row;
}

static json_t *make(Campaign *campaign, CampaignGpu *gpu, const Cases *cases, const Case *one,
                    const char *scratch, GError **error)
{
    g_autofree char *folder = plain_path(scratch, error),
                    *post_processor = folder_absolute(cases->post_processor);
    if (!folder)
        return NULL;
    g_auto(GStrv) variables = tracer_variables(cases, folder);
    Subprocess child = {one->argv, variables, folder,
                        known(cases->timeout_s) ? cases->timeout_s : DEFAULT_TIMEOUT_S,
                        cases->most_trace_bytes};
    CaseMeasurement measured;
    unsigned kernels = campaign_gpu_run(gpu, one, &child, 0, &measured, error)
                           ? trace_folder_process(&child, post_processor, error)
                           : 0;
    json_t *row = kernels ? shelve(campaign, gpu, one, folder, error) : NULL;
    if (row)
        json_put(row, "kernel_count", kernels);
    return row;
}

/* A case keeps its id when it is traced again. The old trace goes, and with it its simulations. */
static bool keep(Campaign *campaign, json_t *row, GError **error)
{
    Store *store = campaign->place.store;
    g_autoptr(json_t) rows =
        campaign_store_find(store, TABLE_TRACES, row_pick(row, ROW_CASE_KEYS), error);
    const json_t *old = json_array_get(rows, 0);
    row_set_text(row, "id", row_text(old, "id") ?: row_text(row, "id") ?: row_new_id().text);
    const char *id = row_text(row, "id"), *old_folder = row_own_folder(old);
    bool is_listed = !row_text(row, "owed_to") && !campaign->request->task;
    if (!rows ||
        !campaign_store_remove(store, TABLE_SIMULATIONS, json_pack("{ss}", "trace_id", id),
                               error) ||
        !campaign_store_put(store, TABLE_TRACES, row, error)) {
        /* Nothing would ever find it, unless a task's store still lists it. */
        if (!campaign->request->sbatch_options)
            folder_remove(row_text(row, "folder"), NULL);
        return false;
    }
    return (!old_folder || folder_remove(old_folder, error)) &&
           (!is_listed || trace_ids_note(row, id, NULL, error));
}

static Label summary(const json_t *row)
{
    double kernels = row_number(row, "kernel_count");
    return units_label("%.0f kernel%s, %s", kernels, kernels == 1 ? "" : "s",
                       units_bytes(row_number(row, "bytes")).text);
}

const Stage TRACES_STAGE = {"traces", TABLE_TRACES, false, check,  manner,
                            print,    make,         keep,  summary};
