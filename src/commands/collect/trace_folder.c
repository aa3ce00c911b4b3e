#include "commands/collect/trace_folder.h"

#include "base/text.h"
#include "base/whole_file.h"
#include "commands/collect/row.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MOST_INFO_MIB = 1, MOST_LIST_MIB = 64 };

static bool has_file(const char *folder, const char *name)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    return g_file_test(path, G_FILE_TEST_IS_REGULAR);
}

char *trace_folder_find_list(const char *folder)
{
    if (has_file(folder, "traces/" KERNEL_LIST))
        return g_build_filename(folder, "traces", NULL);
    return has_file(folder, KERNEL_LIST) ? g_strdup(folder) : NULL;
}

const char *trace_folder_info_value(char **lines, const char *label)
{
    for (; *lines; lines++)
        if (g_str_has_prefix(*lines, label))
            return g_strstrip(*lines + strlen(label));
    return NULL;
}

/* From "-size 32 -block 8". */
static json_t *read_param(const char *text)
{
    g_autoptr(json_t) arguments = json_object();
    g_auto(GStrv) options = g_regex_split_simple("(?:^|\\s+)-(?=[^\\d\\s.])", text, 0, 0);
    for (char **option = options; *option; option++) {
        char *value = *option, *key = strsep(&value, " ");
        if (value)
            json_put_text(arguments, key, g_strstrip(value));
    }
    return row_param(arguments);
}

/* Without an INFO, the benchmark is named after the folder. */
static json_t *read_case(const char *folder, GError **error)
{
    static const char *const LABELS[][2] = {{"Title:", "benchmark"},
                                            {"Suite:", "suite"},
                                            {"HostName:", "machine"},
                                            {"DeviceName:", "gpu"},
                                            {"CudaVersion:", "cuda_version"}};
    g_autofree char *path = g_build_filename(folder, TRACE_INFO, NULL);
    g_autofree char *bytes = has_file(folder, TRACE_INFO)
                                 ? whole_file_read(path, MOST_INFO_MIB, "move it away", NULL, error)
                                 : g_strdup("");
    if (!bytes)
        return NULL;
    g_autofree char *text = g_utf8_make_valid(bytes, -1), *name = g_path_get_basename(folder);
    g_auto(GStrv) lines =
        g_strsplit_set(text + (g_str_has_prefix(text, "\ufeff") ? 3 : 0), "\r\n", -1);
    json_t *trace = row_pick(NULL, ROW_CASE_KEYS);
    json_put_text(trace, "benchmark", name);
    for (size_t i = 0; i < G_N_ELEMENTS(LABELS); i++) {
        const char *value = trace_folder_info_value(lines, LABELS[i][0]);
        if (value && *value)
            json_put_text(trace, LABELS[i][1], value);
    }
    json_object_set_new(trace, "param",
                        read_param(trace_folder_info_value(lines, "Params:") ?: ""));
    return trace;
}

/* A hash of the list, and of each kernel's size and time. */
static char *hash_files(const char *folder, GError **error)
{
    g_autofree char *path = g_build_filename(folder, KERNEL_LIST, NULL);
    g_autofree char *list =
        whole_file_read(path, MOST_LIST_MIB, "trace fewer kernels", NULL, error);
    if (!list)
        return NULL;
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA256);
    g_checksum_update(sum, (guchar *)list, -1);
    bool has_kernel = false;
    for (char *rest = list, *line; (line = strsep(&rest, "\n"));) {
        if (!g_str_has_prefix(g_strstrip(line), "kernel"))
            continue;
        g_autofree char *kernel = g_build_filename(folder, line, NULL);
        struct stat file;
        if (stat(kernel, &file) != 0 || file.st_size == 0) {
            g_autofree char *shown = text_printable(line, NULL);
            error_set(error, ERROR_FAILED,
                      "%s lists %s, which is missing or empty; copy or unpack the whole trace",
                      path, shown);
            return NULL;
        }
        Label version = units_label("%jd %jd.%ld\n", (intmax_t)file.st_size,
                                    (intmax_t)file.st_mtim.tv_sec, file.st_mtim.tv_nsec);
        g_checksum_update(sum, (guchar *)version.text, -1);
        has_kernel = true;
    }
    if (!has_kernel) {
        error_set(error, ERROR_FAILED, "%s lists no kernel; trace the program again", path);
        return NULL;
    }
    return g_strdup(g_checksum_get_string(sum));
}

static bool fail_without_list(const char *folder, GError **error)
{
    if (!g_file_test(folder, G_FILE_TEST_IS_DIR))
        return error_fail(error, "it is not a folder; name the one that holds " KERNEL_LIST);
    if (has_file(folder, "kernelslist") || has_file(folder, "traces/kernelslist"))
        return error_fail(error,
                          "it has no " KERNEL_LIST "; run the tracer's post-processor first");
    return error_fail(error, "it has no " KERNEL_LIST "; name the folder of one trace");
}

json_t *trace_folder_describe(const char *path, GError **error)
{
    g_autofree char *named =
        g_str_has_suffix(path, "/" KERNEL_LIST) ? g_path_get_dirname(path) : g_strdup(path);
    g_autofree char *top = realpath(named, NULL);
    if (!top) {
        error_set_errno(error, "cannot read the folder");
        return NULL;
    }
    g_autofree char *folder = trace_folder_find_list(top);
    if (!folder) {
        fail_without_list(top, error);
        return NULL;
    }
    if (!g_utf8_validate(folder, -1, NULL)) {
        error_set(error, ERROR_FAILED, "its path is not UTF-8 text; rename it");
        return NULL;
    }
    g_autofree char *files = hash_files(folder, error);
    json_t *trace = files ? read_case(top, error) : NULL;
    if (!trace)
        return NULL;
    g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, folder, -1);
    json_put_text(trace, "id", units_label("%.24s", hash).text);
    json_put_text(trace, "folder", folder);
    json_put_text(trace, "files", files);
    return trace;
}
