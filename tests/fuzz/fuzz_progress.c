/* A job's output: the reports that are made of it, and our messages between its lines. */
#include "base/units.h"
#include "fuzz.h"
#include "job/progress_reader.h"
#include "process/interjector.h"

#include <sys/mman.h>
#include <unistd.h>

static void check_reports(GRegex *pattern, Slice input)
{
    g_autoptr(ProgressReader) reader = progress_reader_new(pattern);
    double done[PROGRESS_MOST_SERIES] = {0}, now_s = 0, latest_s = 0;
    for (size_t at = 0, length; at < input.length; at += length) {
        length = MIN(1 + (guchar)input.at[at] % 40U, input.length - at);
        progress_reader_add(reader, input.at[at] == '2', (Slice){input.at + at, length}, ++now_s);
        g_autoptr(GArray) reports = progress_reader_take(reader, now_s + 0.5);
        for (guint i = 0; i < reports->len; i++) {
            ProgressReport report = g_array_index(reports, ProgressReport, i);
            g_assert_cmpuint(report.series, <, PROGRESS_MOST_SERIES);
            g_assert_true(isfinite(report.done) && report.done > done[report.series]);
            g_assert_true(report.at_s >= latest_s && report.at_s <= now_s);
            g_assert_false(is_below(report.left, 0) || isinf(report.left));
            done[report.series] = report.done;
            latest_s = report.at_s;
        }
    }
    progress_reader_trouble(reader);
}

/* In a file, the job's bytes stay as they are, and our line begins one. */
static void check_message(Slice input)
{
    static const char LINE[] = "\2ours\n";
    if (memchr(input.at, LINE[0], input.length))
        return;
    Interjector output = {.fd = memfd_create("output", 0)};
    size_t half = input.length / 2;
    interjector_write(&output, input.at, half, 0);
    for (const char *byte = LINE; *byte; byte++)
        interjector_add(&output, *byte, 0);
    interjector_write(&output, input.at + half, input.length - half, 60);
    interjector_flush(&output);
    g_autofree char *all = g_malloc(input.length + 16);
    ssize_t length = pread(output.fd, all, input.length + 16, 0);
    close(output.fd);
    const char *ours = memmem(all, length, LINE, strlen(LINE));
    g_assert_nonnull(ours);
    size_t before = ours - all, kept = 0;
    while (kept < MIN(before, input.length) && all[kept] == input.at[kept])
        kept++;
    g_assert_cmpuint(before - kept, <=, 1);
    g_assert_true(before == 0 || ours[-1] == '\n' || memchr(all, '\033', before) ||
                  strchr("\r\b", ours[-1]));
    g_assert_cmpuint(length - before - strlen(LINE), >=, input.length - kept);
}

void fuzz_one(Slice input)
{
    static GRegex *counted, *numbered;
    counted = counted ?: g_regex_new("POST", 0, G_REGEX_MATCH_NOTEMPTY, NULL);
    numbered = numbered ?: g_regex_new("(\\d+)/|=(\\S*)", 0, G_REGEX_MATCH_NOTEMPTY, NULL);
    check_reports(NULL, input);
    check_reports(counted, input);
    check_reports(numbered, input);
    check_message(input);
}
