#include "base/folder.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>

enum { OPEN_FOLDERS = 16 };

bool folder_make(const char *path, GError **error)
{
    return g_mkdir_with_parents(path, 0777) == 0 ||
           error_errno(error, "cannot make the folder %s", path);
}

char *folder_make_new(const char *parent, const char *prefix, GError **error)
{
    g_autofree char *path = g_strdup_printf("%s/%s%010u%09d", parent, prefix, g_random_int(),
                                            g_random_int_range(0, 1000000000));
    return folder_make(path, error) ? g_steal_pointer(&path) : NULL;
}

static _Thread_local double bytes_so_far;

static int add_size(G_GNUC_UNUSED const char *path, const struct stat *file, int kind,
                    G_GNUC_UNUSED struct FTW *place)
{
    bytes_so_far += kind == FTW_F ? (double)file->st_size : 0;
    return 0;
}

double folder_bytes(const char *path)
{
    bytes_so_far = 0;
    nftw(path, add_size, OPEN_FOLDERS, FTW_PHYS);
    return bytes_so_far;
}

static int remove_one(const char *path, G_GNUC_UNUSED const struct stat *file,
                      G_GNUC_UNUSED int kind, G_GNUC_UNUSED struct FTW *place)
{
    return remove(path) != 0 && errno != ENOENT;
}

bool folder_remove(const char *path, GError **error)
{
    return nftw(path, remove_one, OPEN_FOLDERS, FTW_PHYS | FTW_DEPTH) == 0 || errno == ENOENT ||
           error_errno(error, "cannot remove %s", path);
}

char *folder_absolute(const char *path)
{
    if (g_path_is_absolute(path))
        return g_strdup(path);
    g_autofree char *here = g_get_current_dir();
    return g_build_filename(here, path, NULL);
}
