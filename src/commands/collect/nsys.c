#include "commands/collect/nsys_export.h"
#include "commands/collect/profiler_program.h"
#include "commands/collect/subprocess.h"

#include <string.h>

#define REPORT "profile"

static char **command_line(const char *folder, char *const *command)
{
    g_auto(GStrv) parts = g_strsplit(folder, "%", -1);
    g_autofree char *escaped = g_strjoinv("%%", parts);
    g_autofree char *output = g_strconcat("--output=", escaped, "/" REPORT, NULL);
    /* Version 2026.1 expands '%' a second time for the export, which then lands in the temporary
     * folder. `nsys export` expands nothing, so the work is left to it. */
    const char *export = strchr(folder, '%') ? "--export=none" : "--export=sqlite";
    return profiler_program_line((const char *[]){"nsys", "profile", "--trace=cuda",
                                                  "--sample=none", "--cpuctxsw=none",
                                                  "--cuda-graph-trace=node", export, output, NULL},
                                 command);
}

static bool make_export(const char *folder, const char *export, GError **error)
{
    g_autofree char *report = g_build_filename(folder, REPORT ".nsys-rep", NULL);
    if (!g_file_test(report, G_FILE_TEST_EXISTS)) {
        g_autofree char *said = profiler_program_said(folder, SUBPROCESS_LOG, "Failed to create");
        return error_fail(error, "nsys left no report in %s: %s", folder,
                          said ?: "see " SUBPROCESS_LOG " there");
    }
    g_autofree char *output = g_strconcat("--output=", export, NULL);
    g_autofree char *out = profiler_program_run(
        (const char *[]){"nsys", "export", "--type=sqlite", output, report, NULL}, error);
    return out != NULL;
}

static KernelTimes *read_folder(const char *folder, GError **error)
{
    g_autofree char *export = g_build_filename(folder, REPORT ".sqlite", NULL);
    if (!g_file_test(export, G_FILE_TEST_EXISTS) && !make_export(folder, export, error))
        return NULL;
    return nsys_export_read(export, error);
}

static char *explain(const char *folder)
{
    g_autofree char *option =
        profiler_program_said(folder, SUBPROCESS_LOG, "unrecognised option '--cuda-graph-trace");
    if (option)
        return g_strdup("this nsys cannot trace the kernels inside CUDA graphs; install Nsight "
                        "Systems 2023.1 or later");
    g_autofree char *missing = profiler_program_said(
        folder, SUBPROCESS_LOG, "not found in current directory or standard search paths");
    return missing ? g_strdup("nsys did not find the program; check the case's command") : NULL;
}

static void examine(GPtrArray *findings, G_GNUC_UNUSED const char *sysroot, bool needed)
{
    profiler_program_examine(findings, "nsys", "Nsight Systems", needed);
}

const Profiler NSYS_PROFILER = {
    "nsys", (char *[]){NULL}, command_line, read_folder, explain, examine,
};
