#include "commands/collect/trace_ids.h"

#include "base/folder.h"
#include "base/replace.h"
#include "base/sysfile.h"
#include "base/text.h"
#include "base/whole_file.h"
#include "commands/collect/row.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#define FOLDER "traceid"

enum { MOST_MIB = 16 };

static char *path_of(const json_t *row)
{
    g_autofree char *name =
        g_strdup_printf("%s-%s.txt", row_text(row, "suite"), row_text(row, "benchmark"));
    return g_build_filename(FOLDER, g_strdelimit(name, "/", '_'), NULL);
}

static char *read_ids(const char *path, GError **error)
{
    return g_file_test(path, G_FILE_TEST_EXISTS)
               ? whole_file_read(path, MOST_MIB, "move it away", NULL, error)
               : g_strdup("");
}

static char *comment_of(const json_t *row)
{
    g_autofree char *label = row_label(row);
    return text_printable(label, NULL);
}

char *trace_ids_line(const json_t *row, const char *id)
{
    g_autofree char *comment = comment_of(row);
    return g_strdup_printf("- %s # %s\n", id, comment);
}

static bool rewrite(const json_t *row, const char *id, const char *former_id, GError **error)
{
    g_autofree char *path = path_of(row), *text = read_ids(path, error),
                    *line = trace_ids_line(row, id);
    if (!text)
        return false;
    g_autoptr(GString) kept = g_string_new("");
    bool listed = false;
    for (char *rest = text, *old; rest && *rest;) {
        old = strsep(&rest, "\n");
        listed |= strstr(old, id) != NULL;
        if (!former_id || !strstr(old, former_id))
            g_string_append_printf(kept, "%s\n", old);
    }
    g_string_append(kept, listed ? "" : line);
    return replace_file(path, kept->str, kept->len, error);
}

bool trace_ids_note(const json_t *row, const char *id, const char *former_id, GError **error)
{
    int folder = g_mkdir_with_parents(FOLDER, 0777) == 0 ? sysfile_open(FOLDER) : -1;
    if (folder < 0)
        return error_errno(error, "cannot make the folder " FOLDER);
    flock(folder, LOCK_EX);
    bool noted = rewrite(row, id, former_id, error);
    sysfile_close(&folder);
    return noted;
}

/* The line's id, which need not be one. */
static char *id_of(const char *line)
{
    line += strspn(line, "- \t\"'\xef\xbb\xbf");
    return g_ascii_strdown(line, (gssize)strspn(line, G_CSET_DIGITS "abcdefABCDEF"));
}

static bool remove_from(const char *path, const json_t *ids, GError **error)
{
    g_autofree char *text = read_ids(path, error);
    if (!text)
        return false;
    g_autoptr(GString) kept = g_string_new("");
    bool changed = false;
    for (char *rest = text; rest && *rest;) {
        const char *line = strsep(&rest, "\n");
        g_autofree char *id = id_of(line);
        if (json_object_get(ids, id))
            changed = true;
        else
            g_string_append_printf(kept, "%s\n", line);
    }
    if (!changed)
        return true;
    return kept->len ? replace_file(path, kept->str, kept->len, error) : folder_remove(path, error);
}

bool trace_ids_remove(const json_t *ids, GError **error)
{
    int folder = json_object_size(ids) ? sysfile_open(FOLDER) : -1;
    if (folder < 0)
        return true;
    flock(folder, LOCK_EX);
    g_autoptr(GPtrArray) names = sysfile_list(FOLDER, "*.txt");
    bool removed = true;
    for (guint i = 0; removed && i < names->len; i++) {
        g_autofree char *path = g_build_filename(FOLDER, names->pdata[i], NULL);
        removed = remove_from(path, ids, error);
    }
    sysfile_close(&folder);
    return removed;
}

char *trace_ids_find(const json_t *row)
{
    g_autofree char *path = path_of(row), *text = read_ids(path, NULL), *comment = comment_of(row);
    char *found = NULL;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        g_autofree char *id = id_of(strsep(&line, "#"));
        if (line && row_is_id(id) && g_str_equal(g_strstrip(line), comment)) {
            g_free(found);
            found = g_steal_pointer(&id);
        }
    }
    return found;
}
