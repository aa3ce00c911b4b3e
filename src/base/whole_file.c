#include "base/whole_file.h"

#include <stdio.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(FILE, fclose)

char *whole_file_read(const char *path, unsigned most_mib, const char *fix, size_t *length,
                      GError **error)
{
    g_autoptr(GString) text = g_string_new(NULL);
    g_autoptr(FILE) file = fopen(path, "re");
    char block[4096];
    for (size_t got; file && (got = fread(block, 1, sizeof block, file)) > 0;) {
        if (text->len + got > (size_t)most_mib << 20) {
            error_set(error, ERROR_FAILED, "%s is larger than the limit of %u MiB; %s", path,
                      most_mib, fix);
            return NULL;
        }
        g_string_append_len(text, block, (gssize)got);
    }
    if (!file || ferror(file)) {
        error_set_errno(error, "cannot read %s", path);
        return NULL;
    }
    if (length)
        *length = text->len;
    return g_string_free(g_steal_pointer(&text), FALSE);
}
