/* Finds the files that a job list names. */
#include "commands/study/inputs.h"

char *job_path_resolve(const char *path, const char *folder, const char *inside)
{
    char *first = NULL;
    for (int tried = 0; tried < (g_path_is_absolute(path) ? 1 : 2); tried++) {
        g_autofree char *place = tried ? g_build_filename(folder, path, NULL) : g_strdup(path);
        bool is_folder = inside && g_file_test(place, G_FILE_TEST_IS_DIR);
        char *file = is_folder ? g_build_filename(place, inside, NULL) : g_steal_pointer(&place);
        if (g_file_test(file, G_FILE_TEST_EXISTS)) {
            g_free(first);
            return file;
        }
        if (first && !is_folder) {
            g_free(file);
        } else {
            g_free(first);
            first = file;
        }
    }
    return first;
}

char *job_path_of_output(const SacctJob *job, const char *folder)
{
    if (!job->output && !*job->id)
        return job->work_dir ? job_path_resolve(job->work_dir, folder, "log") : NULL;
    g_autofree char *file = sacct_expand_path(job->output ?: "slurm-%j.out", job);
    if (!job->work_dir || g_path_is_absolute(file))
        return job_path_resolve(file, folder, NULL);
    g_autofree char *output = job_path_resolve(job->work_dir, folder, file);
    g_autofree char *log = job_path_resolve(job->work_dir, folder, "log");
    bool is_log = !job->output && !g_file_test(output, G_FILE_TEST_EXISTS) &&
                  g_file_test(log, G_FILE_TEST_EXISTS);
    return is_log ? g_steal_pointer(&log) : g_steal_pointer(&output);
}
