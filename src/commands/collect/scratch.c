#include "commands/collect/scratch.h"

#include "base/folder.h"
#include "base/sysfile.h"

#include <sys/file.h>
#include <sys/stat.h>

/* A lock may hold on one host only, so each host looks after its own. */
static void remove_abandoned(const char *parent, const char *prefix)
{
    g_autofree char *pattern = g_strconcat(prefix, "[0-9]*", NULL);
    g_autoptr(GPtrArray) names = sysfile_list(parent, pattern);
    for (guint i = 0; i < names->len; i++) {
        g_autofree char *path = g_build_filename(parent, names->pdata[i], NULL);
        int lock = sysfile_open("%s", path);
        if (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) == 0)
            folder_remove(path, NULL);
        sysfile_close(&lock);
    }
}

Scratch *scratch_new(const char *parent, GError **error)
{
    if (!folder_make(parent, error))
        return NULL;
    g_autofree char *prefix = g_strconcat(g_get_host_name(), "+", NULL);
    g_strcanon(prefix, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS ".+-", '_');
    int turn = sysfile_open("%s", parent);
    flock(turn, LOCK_EX);
    remove_abandoned(parent, prefix);
    char *path = folder_make_new(parent, prefix, error);
    Scratch *scratch = path ? g_new(Scratch, 1) : NULL;
    if (scratch) {
        *scratch = (Scratch){path, sysfile_open("%s", path)};
        flock(scratch->lock, LOCK_EX);
        /* A profiler's report holds the whole environment. */
        fchmod(scratch->lock, 0700);
    }
    sysfile_close(&turn);
    return scratch;
}

void scratch_free(Scratch *scratch)
{
    folder_remove(scratch->path, NULL);
    sysfile_close(&scratch->lock);
    g_free(scratch->path);
    g_free(scratch);
}
