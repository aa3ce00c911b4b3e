/* Runs a command under a progress source, and writes its reports to a file as lines of
 * "TIME SERIES DONE LEFT HAS_END". Usage: progress-probe REPORTS PATTERN|- FILE|- COMMAND... */
#include "base/clock.h"
#include "job/progress_source.h"
#include "render/style.h"

#include <unistd.h>

static void write_reports(ProgressSource *source, FILE *out)
{
    g_autoptr(GArray) reports = progress_source_take(source);
    for (guint i = 0; i < reports->len; i++) {
        const ProgressReport *report = &g_array_index(reports, ProgressReport, i);
        fprintf(out, "%.6f %u %.15g %.15g %d\n", report->at_s, report->series, report->done,
                report->left, report->end == END_SHOWN);
    }
    fflush(out);
}

int main(int argc, char **argv)
{
    g_assert(argc > 4);
    FILE *out = fopen(argv[1], "we");
    g_autoptr(GRegex) pattern = g_str_equal(argv[2], "-") ? NULL : g_regex_new(argv[2], 0, 0, NULL);
    ProgressSpec spec = {pattern, g_str_equal(argv[3], "-") ? NULL : argv[3]};
    JobSpec command = {argv + 4, STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO,
                       .notify = style_message};
    signals_capture();
    g_autoptr(ProgressSource) source = progress_source_new(&spec, &command, false, NULL);
    g_autoptr(Job) job = job_start(&command, NULL);
    g_assert(out && source && job);
    while (!job_wait(job, clock_now_s() + 0.02))
        write_reports(source, out);
    progress_source_finish(source, NULL);
    write_reports(source, out);
    const char *doubt = progress_source_doubt(source);
    if (doubt)
        style_message("%s", doubt);
    fclose(out);
    return job_outcome(job).status;
}
