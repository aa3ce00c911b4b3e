#include "commands/collect/kernel_times.h"

#include <string.h>

static void kernel_free(void *data)
{
    KernelTime *kernel = data;
    g_free(kernel->name);
    g_free(kernel);
}

GHashTable *kernel_tally_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, NULL, kernel_free);
}

void kernel_tally_add(GHashTable *tally, const char *name, double launches, double nano_sec)
{
    /* The name goes on into JSON and BSON, which take nothing else. */
    g_autofree char *valid = g_utf8_make_valid(name, -1);
    KernelTime *kernel = g_hash_table_lookup(tally, valid);
    if (!kernel) {
        kernel = g_new0(KernelTime, 1);
        kernel->name = g_steal_pointer(&valid);
        g_hash_table_insert(tally, kernel->name, kernel);
    }
    kernel->launches += launches;
    kernel->nano_sec += nano_sec;
}

static int longest_first(const void *left, const void *right)
{
    const KernelTime *a = *(KernelTime *const *)left, *b = *(KernelTime *const *)right;
    return (a->nano_sec < b->nano_sec) - (a->nano_sec > b->nano_sec) ?: strcmp(a->name, b->name);
}

KernelTimes *kernel_times_from(GHashTable *tally, double cycles)
{
    KernelTimes *times = g_new(KernelTimes, 1);
    *times = (KernelTimes){0, 0, cycles, g_ptr_array_new_with_free_func(kernel_free)};
    GHashTableIter next;
    g_hash_table_iter_init(&next, tally);
    for (KernelTime *kernel; g_hash_table_iter_next(&next, NULL, (void **)&kernel);) {
        times->launches += kernel->launches;
        times->nano_sec += kernel->nano_sec;
        g_ptr_array_add(times->kernels, kernel);
    }
    g_hash_table_steal_all(tally);
    g_ptr_array_sort(times->kernels, longest_first);
    return times;
}

void kernel_times_free(KernelTimes *times)
{
    if (!times)
        return;
    g_ptr_array_unref(times->kernels);
    g_free(times);
}
