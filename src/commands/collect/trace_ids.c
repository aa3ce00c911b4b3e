#include "commands/collect/trace_ids.h"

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

char *trace_ids_find(const json_t *row)
{
    g_autofree char *path = path_of(row), *text = read_ids(path, NULL), *comment = comment_of(row);
    char *found = NULL;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        char *id = strsep(&line, "#");
        id = g_strstrip(id + strspn(id, "- \t"));
        if (line && row_is_id(id) && g_str_equal(g_strstrip(line), comment))
            found = id;
    }
    return g_strdup(found);
}
