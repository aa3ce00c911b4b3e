/* A folder for one run of a profiler, with its stand-in first on PATH. */
#pragma once

#include "base/folder.h"
#include "commands/collect/profiler.h"
#include "results/checklist.h"

#include <string.h>
#include <sys/wait.h>

typedef char Scratch;

static inline Scratch *scratch_new(const char *name)
{
    g_autofree char *template = g_strconcat(name, "-XXXXXX", NULL);
    return g_dir_make_tmp(template, NULL);
}

static inline void scratch_free(Scratch *folder)
{
    g_assert_true(folder_remove(folder, NULL));
    g_free(folder);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Scratch, scratch_free)

static inline void scratch_write(const Scratch *folder, const char *name, const char *text)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    g_autofree char *parent = g_path_get_dirname(path);
    g_assert_true(folder_make(parent, NULL) && g_file_set_contents(path, text, -1, NULL));
}

static inline void use_standins(void)
{
    g_autofree char *path = g_strconcat(STANDINS_FOLDER ":", g_getenv("PATH"), NULL);
    g_setenv("PATH", path, TRUE);
}

/* Gives the exit status. */
static inline int run_profiled(const Profiler *profiler, const Scratch *folder, char **command)
{
    g_auto(GStrv) line = profiler->command_line(folder, command), env = g_get_environ();
    for (char **variable = profiler->variables; *variable; variable++) {
        g_auto(GStrv) parts = g_strsplit(*variable, "=", 2);
        env = g_environ_setenv(env, parts[0], parts[1], TRUE);
    }
    g_autofree char *out = NULL, *err = NULL;
    int status;
    g_assert_true(
        g_spawn_sync(NULL, line, env, G_SPAWN_SEARCH_PATH, NULL, NULL, &out, &err, &status, NULL));
    g_autofree char *both = g_strconcat(out, err, NULL);
    scratch_write(folder, "output.log", both);
    return WEXITSTATUS(status);
}

static inline void assert_holds(const char *text, const char *part)
{
    if (!text || !strstr(text, part))
        g_assert_cmpstr(text, ==, part);
}

/* Takes `times`. `expected` is "LAUNCHES NANOSECONDS CYCLES", then ", NAME LAUNCHES NANOSECONDS"
 * for each kernel. */
static inline void assert_times(KernelTimes *times, const char *expected)
{
    g_assert_nonnull(times);
    g_autoptr(GString) text = g_string_new("");
    g_string_printf(text, "%.15g %.15g %.15g", times->launches, times->nano_sec, times->cycles);
    for (guint i = 0; i < times->kernels->len; i++) {
        const KernelTime *kernel = times->kernels->pdata[i];
        g_string_append_printf(text, ", %s %.15g %.15g", kernel->name, kernel->launches,
                               kernel->nano_sec);
    }
    kernel_times_free(times);
    g_assert_cmpstr(text->str, ==, expected);
}

static inline void assert_unreadable(const Profiler *profiler, const Scratch *folder,
                                     const char *cause)
{
    g_autoptr(GError) error = NULL;
    g_assert_null(profiler->read(folder, &error));
    assert_holds(error->message, cause);
}

static inline void assert_examined(const Profiler *profiler, const char *sysroot, bool needed,
                                   bool healthy, const char *part)
{
    g_autoptr(GPtrArray) findings = checklist_new();
    profiler->examine(findings, sysroot, needed);
    g_autofree char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    g_assert_cmpint(checklist_print(findings, true, out), ==, healthy);
    fclose(out);
    assert_holds(text, part);
}

/* NULL, with the test skipped, if there is no corpus. */
static inline char *corpus_path(const char *folder, const char *name)
{
    const char *corpus = g_getenv("GPUGAUGE_CORPUS");
    if (corpus && *corpus)
        return g_build_filename(corpus, "collector", folder, name, NULL);
    g_test_skip("GPUGAUGE_CORPUS is not set");
    return NULL;
}
