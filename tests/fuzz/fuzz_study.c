/* One file as each of a study's inputs (meter log, job list, program log), then its options. */
#include "commands/study/inputs.h"
#include "commands/study/study.h"
#include "fuzz.h"

static void check_meter_log(const StudyRequest *request)
{
    GError *error = NULL;
    g_autoptr(MeterLog) log =
        meter_log_open(request->meter_path, &request->meter, (Span){-INFINITY, INFINITY}, &error);
    if (!fuzz_outcome(log, &error))
        return;
    const MeterSample *samples = (const MeterSample *)log->samples->data;
    for (guint i = 1; i < log->samples->len; i++)
        g_assert_cmpfloat(samples[i - 1].unix_s, <, samples[i].unix_s);
    MeterWindow window;
    if (log->whole.from_s < log->whole.to_s &&
        fuzz_outcome(meter_log_window(log, log->whole, &window, &error), &error))
        g_assert_true(isfinite(window.energy_j) && window.energy_j >= 0);
}

static void check_jobs(const StudyRequest *request)
{
    GError *error = NULL;
    g_autoptr(GArray) notes = study_notes_new();
    g_autoptr(JobList) list = job_list_read(request, notes, &error);
    if (!fuzz_outcome(list, &error))
        return;
    g_assert_cmpuint(list->groups->len, >, 0);
    const JobGroup *groups = (const JobGroup *)list->groups->data;
    for (guint i = 0; i < list->groups->len; i++) {
        g_assert_true(i == 0 || groups[i - 1].limit <= groups[i].limit);
        g_assert_true(groups[i].fault || groups[i].window.from_s < groups[i].window.to_s);
    }
}

static void check_program_log(const StudyRequest *request)
{
    GError *error = NULL;
    g_autoptr(GArray) notes = study_notes_new();
    double metrics[STUDY_METRIC_LIMIT];
    bool is_new;
    if (fuzz_outcome(program_log_read(request->job_path, request, metrics, &is_new, notes, &error),
                     &error))
        for (size_t i = 0; i < request->metrics.count; i++)
            g_assert_true(isfinite(metrics[i]) && metrics[i] > 0);
}

void fuzz_one(Slice input)
{
    char *path = (char *)fuzz_file("sheet.csv", fuzz_part(&input));
    g_auto(GStrv) lines = fuzz_lines(&input);
    StudyOptions options = {
        .meter = {.columns = fuzz_option(lines, "columns"),
                  .time_column = fuzz_option(lines, "time"),
                  .name_column = fuzz_option(lines, "name"),
                  .value_column = fuzz_option(lines, "value"),
                  .unit = fuzz_option(lines, "unit"),
                  .gap = fuzz_option(lines, "gap"),
                  .timezone = fuzz_option(lines, "summer") ? "Europe/London" : "UTC",
                  .date_order = fuzz_option(lines, "date-order"),
                  .decimal = fuzz_option(lines, "decimal")},
        .limit_columns = {fuzz_option(lines, "clock"), fuzz_option(lines, "cap")},
        .metrics = fuzz_option(lines, "metric") ? (char *[]){"rate=rate: (\\S+)", NULL} : NULL,
        .keep_going = fuzz_option(lines, "keep-going") != NULL};
    char *args[] = {path, path, NULL};
    GError *error = NULL;
    g_auto(StudyRequest) request = {0};
    if (!fuzz_outcome(study_request_parse(&options, args, &request, &error), &error))
        return;
    check_meter_log(&request);
    check_jobs(&request);
    check_program_log(&request);
}
