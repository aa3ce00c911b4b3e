#include "commands/collect/cache_entry.h"

#include "base/folder.h"
#include "base/sysfile.h"
#include "commands/collect/bucket_folder.h"
#include "commands/collect/file_lock.h"

#include <sys/stat.h>
#include <unistd.h>

#define CACHE "mnt-traces"

typedef struct {
    const char *s3_path;
    double used_s, bytes;
} Resident;

static bool make_parent(const char *path, GError **error)
{
    g_autofree char *parent = g_path_get_dirname(path);
    return folder_make(parent, error);
}

CacheEntry *cache_entry_new(const char *work_folder, const char *s3_path, GError **error)
{
    if (!bucket_folder_is_path(s3_path)) {
        error_set(error, ERROR_FAILED, "the trace's s3_path is not like traces/trace-123");
        return NULL;
    }
    g_autofree char *notes = g_build_filename(work_folder, CACHE, ".notes", s3_path, NULL);
    g_autoptr(CacheEntry) entry = g_new(CacheEntry, 1);
    *entry =
        (CacheEntry){g_build_filename(work_folder, CACHE, s3_path, NULL),
                     g_strconcat(notes, ",use", NULL), g_strconcat(notes, ",fill", NULL),
                     g_strconcat(notes, ",proofs", NULL), g_strconcat(notes, ",partial", NULL)};
    return make_parent(notes, error) && make_parent(entry->folder, error) ? g_steal_pointer(&entry)
                                                                          : NULL;
}

void cache_entry_free(CacheEntry *entry)
{
    g_free(entry->folder);
    g_free(entry->use_lock);
    g_free(entry->fill_lock);
    g_free(entry->proofs);
    g_free(entry->partial);
    g_free(entry);
}

static bool is_cached(const char *work_folder, const char *s3_path)
{
    g_autofree char *folder = g_build_filename(work_folder, CACHE, s3_path, NULL);
    return bucket_folder_is_path(s3_path) && g_file_test(folder, G_FILE_TEST_IS_DIR);
}

bool cache_entry_evict(const char *work_folder, const char *s3_path, GError **error)
{
    if (!is_cached(work_folder, s3_path))
        return true;
    g_autoptr(CacheEntry) entry = cache_entry_new(work_folder, s3_path, error);
    if (!entry)
        return false;
    g_auto(FileLock) lock = file_lock_try(entry->use_lock);
    if (lock < 0)
        return error_fail(error, "%s is in use; wait for its simulation to end", entry->folder);
    return folder_make(entry->partial, error) && folder_remove(entry->folder, error) &&
           folder_remove(entry->proofs, error) && folder_remove(entry->partial, error) &&
           folder_remove(entry->fill_lock, error) && folder_remove(entry->use_lock, error);
}

static GPtrArray *list_paths(const char *cache)
{
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) groups = sysfile_list(cache, "[!.]*");
    for (guint i = 0; i < groups->len; i++) {
        g_autofree char *group = g_build_filename(cache, groups->pdata[i], NULL);
        g_autoptr(GPtrArray) names = sysfile_list(group, "[!.]*");
        for (guint j = 0; j < names->len; j++)
            g_ptr_array_add(paths, g_build_filename(groups->pdata[i], names->pdata[j], NULL));
    }
    return paths;
}

static int compare_use(const void *left, const void *right)
{
    const Resident *one = left, *other = right;
    return (one->used_s > other->used_s) - (one->used_s < other->used_s);
}

void cache_entry_trim(const char *work_folder, double most_bytes)
{
    g_autofree char *cache = g_build_filename(work_folder, CACHE, NULL);
    g_autoptr(GPtrArray) paths = list_paths(cache);
    g_autoptr(GArray) residents = g_array_new(FALSE, FALSE, sizeof(Resident));
    double bytes = 0;
    for (guint i = 0; i < paths->len; i++) {
        g_autofree char *folder = g_build_filename(cache, paths->pdata[i], NULL);
        struct stat status;
        if (lstat(folder, &status) != 0 || !S_ISDIR(status.st_mode))
            continue;
        Resident resident = {paths->pdata[i], status.st_mtim.tv_sec + status.st_mtim.tv_nsec / 1e9,
                             folder_bytes(folder)};
        g_array_append_val(residents, resident);
        bytes += resident.bytes;
    }
    g_array_sort(residents, compare_use);
    for (guint i = 0; i < residents->len && bytes > most_bytes; i++) {
        const Resident *oldest = &g_array_index(residents, Resident, i);
        if (cache_entry_evict(work_folder, oldest->s3_path, NULL))
            bytes -= oldest->bytes;
    }
}
