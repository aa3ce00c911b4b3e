#include "commands/collect/profiler.h"

#include "base/signals.h"
#include "base/text.h"
#include "results/checklist.h"

#include <string.h>

/* Adds up launches by the name of their kernel. */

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
    /* JSON and BSON accept only valid UTF-8. */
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

/* What the two profilers' programs have in common. */

enum { LONGEST_QUOTE = 300 };

char **profiler_command_line(const char *const *words, char *const *command)
{
    GPtrArray *line = g_ptr_array_new();
    for (; *words; words++)
        g_ptr_array_add(line, g_strdup(*words));
    /* The 2023 versions refuse "--", so a program's name must not look like an option. */
    if (**command == '-') {
        g_ptr_array_add(line,
                        g_find_program_in_path(*command) ?: g_strconcat("./", *command, NULL));
        command++;
    }
    for (; *command; command++)
        g_ptr_array_add(line, g_strdup(*command));
    g_ptr_array_add(line, NULL);
    return (char **)g_ptr_array_free(line, FALSE);
}

static char *quote_line(const char *at, size_t length)
{
    g_autofree char *line = g_strndup(at, MIN(length, LONGEST_QUOTE));
    line[strcspn(line, "\r\n")] = '\0';
    return text_printable(g_strstrip(line), NULL);
}

static void prepare_child(G_GNUC_UNUSED void *unused)
{
    signals_restore();
}

char *profiler_run(const char *const *words, GError **error)
{
    g_autofree char *out = NULL, *err = NULL;
    g_autoptr(GError) cause = NULL;
    int status;
    if (g_spawn_sync(NULL, (char **)words, NULL, G_SPAWN_SEARCH_PATH, prepare_child, NULL, &out,
                     &err, &status, &cause) &&
        g_spawn_check_exit_status(status, &cause))
        return g_steal_pointer(&out);
    const char *output = err && *g_strstrip(err) ? err : cause->message;
    g_autofree char *diagnostic = quote_line(output, strlen(output));
    error_set(error, ERROR_FAILED, "%s %s failed: %s", words[0], words[1], diagnostic);
    return NULL;
}

char *profiler_find_output(const char *folder, const char *name, const char *text)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    g_autoptr(GMappedFile) file = g_mapped_file_new(path, FALSE, NULL);
    const char *start = file ? g_mapped_file_get_contents(file) : NULL;
    if (!start)
        return NULL;
    size_t length = g_mapped_file_get_length(file);
    const char *found = memmem(start, length, text, strlen(text));
    return found ? quote_line(found, length - (size_t)(found - start)) : NULL;
}

bool profiler_examine(GPtrArray *findings, const char *name, const char *product, bool needed)
{
    g_autofree char *fix = g_strdup_printf("Install %s, and put %s on PATH.", product, name);
    g_autofree char *path = g_find_program_in_path(name);
    g_autoptr(GError) error = NULL;
    g_autofree char *out =
        path ? profiler_run((const char *[]){path, "--version", NULL}, &error) : NULL;
    if (!out) {
        checklist_add(findings, name, needed ? VERDICT_BROKEN : VERDICT_ABSENT, fix, "%s",
                      error ? error->message : "not on PATH");
        return false;
    }
    const char *word = "version ", *found = strcasestr(out, word);
    const char *version = found ? found + strlen(word) : "";
    int length = (int)strspn(version, "0123456789.");
    checklist_add(findings, name, VERDICT_OK, NULL, "%s %.*s%s at %s", product, length, version,
                  length ? "" : "of unknown version", path);
    return true;
}
