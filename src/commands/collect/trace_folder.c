#include "commands/collect/trace_folder.h"

#include "base/folder.h"
#include "base/replace.h"
#include "base/sysfile.h"
#include "base/whole_file.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define FINAL_LIST "kernelslist.g"

enum { MOST_LIST_MIB = 64, FILES_PER_XZ = 500 };

static char *inside(const Subprocess *limits, const char *name)
{
    return g_build_filename(limits->folder, name, NULL);
}

static bool has(const Subprocess *limits, const char *pattern)
{
    g_autoptr(GPtrArray) names = sysfile_list(limits->folder, pattern);
    return names->len > 0;
}

static bool move(const char *from, const char *to, GError **error)
{
    return rename(from, to) == 0 || error_errno(error, "cannot move %s", from);
}

static bool lift(const Subprocess *limits, GError **error)
{
    g_autofree char *inner = inside(limits, "traces");
    g_autoptr(GPtrArray) names = sysfile_list(inner, "*");
    for (guint i = 0; i < names->len; i++) {
        g_autofree char *from = g_build_filename(inner, names->pdata[i], NULL),
                        *to = inside(limits, names->pdata[i]);
        if (!move(from, to, error))
            return false;
    }
    return true;
}

/* Adds the lines of a list that are not blank. */
static bool read_list(const Subprocess *limits, const char *name, GPtrArray *lines, GError **error)
{
    g_autofree char *path = inside(limits, name),
                    *text =
                        whole_file_read(path, MOST_LIST_MIB, "trace fewer kernels", NULL, error);
    if (!text)
        return false;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
        if (*g_strstrip(line))
            g_ptr_array_add(lines, g_strdup(line));
    return true;
}

static bool is_kernel(const char *line)
{
    return g_str_has_prefix(line, "kernel") && !strchr(line, '/');
}

static bool run(const Subprocess *limits, char **argv, GError **error)
{
    Subprocess child = *limits;
    child.argv = argv;
    child.variables = NULL;
    return subprocess_run(&child, error);
}

/* Simulators read plain text only. The lines lose their ".xz". */
static bool decompress(const Subprocess *limits, GPtrArray *lines, GError **error)
{
    for (guint i = 0; i < lines->len;) {
        g_autoptr(GPtrArray) argv = g_ptr_array_new_with_free_func(g_free);
        g_ptr_array_add(argv, g_strdup("xz"));
        g_ptr_array_add(argv, g_strdup("-d"));
        for (; i < lines->len && argv->len < FILES_PER_XZ; i++) {
            char *line = lines->pdata[i];
            if (!is_kernel(line) || !g_str_has_suffix(line, ".xz"))
                continue;
            g_ptr_array_add(argv, inside(limits, line));
            *strrchr(line, '.') = '\0';
        }
        g_ptr_array_add(argv, NULL);
        if (argv->pdata[2] && !run(limits, (char **)argv->pdata, error))
            return false;
    }
    return true;
}

/* There is a list for each CUDA context; they become one. */
static unsigned join_lists(const Subprocess *limits, GError **error)
{
    g_autoptr(GPtrArray) names = sysfile_list(limits->folder, "kernelslist*");
    g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < names->len; i++) {
        g_autofree char *path = inside(limits, names->pdata[i]);
        if (!read_list(limits, names->pdata[i], lines, error) || !folder_remove(path, error))
            return 0;
    }
    if (!decompress(limits, lines, error))
        return 0;
    g_autoptr(GString) text = g_string_new("");
    unsigned kernels = 0;
    for (guint i = 0; i < lines->len; i++) {
        g_autofree char *path = inside(limits, lines->pdata[i]);
        if (is_kernel(lines->pdata[i]) && access(path, R_OK) != 0)
            return error_errno(error, "the tracer listed %s, which cannot be read",
                               (char *)lines->pdata[i]);
        kernels += is_kernel(lines->pdata[i]);
        g_string_append_printf(text, "%s\n", (char *)lines->pdata[i]);
    }
    if (kernels == 0)
        return error_fail(error, names->len ? "the tracer saw no kernel"
                                            : "the tracer wrote no list of kernels: the command "
                                              "launched none, or the tracer did not load");
    g_autofree char *path = inside(limits, TRACE_FOLDER_LIST);
    return replace_file(path, text->str, text->len, error) ? kernels : 0;
}

/* The newest writes zstd unless it gets --text, and older ones refuse that option. */
static bool post_process(const Subprocess *limits, const char *program, GError **error)
{
    static const char *needs_text;
    g_autofree char *list = inside(limits, TRACE_FOLDER_LIST),
                    *old_style = inside(limits, TRACE_FOLDER_LIST ".g"),
                    *final = inside(limits, FINAL_LIST);
    bool as_text = !g_strcmp0(needs_text, program);
    if (!run(limits, (char *[]){(char *)program, list, as_text ? "--text" : NULL, NULL}, error))
        return false;
    if (!as_text && has(limits, "*.tracez")) {
        needs_text = g_intern_string(program);
        return post_process(limits, program, error);
    }
    return !has(limits, TRACE_FOLDER_LIST ".g") || move(old_style, final, error);
}

static bool check_outputs(const Subprocess *limits, unsigned kernels, GError **error)
{
    g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func(g_free);
    if (!has(limits, FINAL_LIST))
        return error_fail(error, "the post-processor wrote no " FINAL_LIST);
    if (!read_list(limits, FINAL_LIST, lines, error))
        return false;
    unsigned listed = 0;
    for (guint i = 0; i < lines->len; i++) {
        const char *name = lines->pdata[i];
        if (!is_kernel(name))
            continue;
        g_autofree char *path = inside(limits, name), *last = subprocess_last_line(path);
        if (!g_str_has_suffix(name, ".traceg") || g_strcmp0(last, "#END_TB") != 0)
            return error_fail(
                error, "the post-processor's %s is missing, cut short or not plain text", name);
        listed++;
    }
    return listed == kernels ||
           error_fail(error, "the post-processor gave %u of the %u kernels", listed, kernels);
}

static bool remove_the_rest(const Subprocess *limits, GError **error)
{
    g_autoptr(GPtrArray) names = sysfile_list(limits->folder, "*");
    for (guint i = 0; i < names->len; i++) {
        g_autofree char *path = inside(limits, names->pdata[i]);
        if (!g_str_equal(names->pdata[i], FINAL_LIST) && !g_str_has_suffix(path, ".traceg") &&
            !folder_remove(path, error))
            return false;
    }
    return true;
}

unsigned trace_folder_process(const Subprocess *limits, const char *post_processor, GError **error)
{
    unsigned kernels = lift(limits, error) ? join_lists(limits, error) : 0;
    bool done = kernels > 0 && post_process(limits, post_processor, error) &&
                check_outputs(limits, kernels, error) && remove_the_rest(limits, error);
    return done ? kernels : 0;
}
