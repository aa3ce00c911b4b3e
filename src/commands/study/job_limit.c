/* The clock limit or power cap at which a job ran. It has a column of its own or, since Slurm does
 * not record it, stands in the job's name, comment or command line. */
#include "commands/study/inputs.h"

enum { MOST_LIMIT = 1000000 };

struct LimitPatterns {
    GRegex *labelled[STUDY_KNOB_COUNT], *sole_number;
};

LimitPatterns *limit_patterns_new(void)
{
    static const char *const LABELLED[STUDY_KNOB_COUNT] = {
        [STUDY_CLOCK] = "(?<!cpu.|mem.|memory.)(?|(?<![a-z])(?:gpu)?(?:clock|clk|freq)"
                        "(?:.?limit)?[ =:_-]*(\\d+)|(?<![\\d.=]|cpu|mem|memory)(\\d+) ?mhz)",
        [STUDY_CAP] = "(?|(?<![a-z])(?:power.?(?:cap|limit)|cap|pl)[ =:_-]*(\\d+)|"
                      "(?<![\\d.])(\\d+) ?w(?![a-z\\d]))",
    };
    LimitPatterns *patterns = g_new(LimitPatterns, 1);
    for (StudyKnob knob = 0; knob < STUDY_KNOB_COUNT; knob++)
        patterns->labelled[knob] =
            g_regex_new(LABELLED[knob], G_REGEX_CASELESS | G_REGEX_RAW, 0, NULL);
    patterns->sole_number = g_regex_new("^\\D*(\\d+)\\D*$", G_REGEX_RAW, 0, NULL);
    return patterns;
}

void limit_patterns_free(LimitPatterns *patterns)
{
    for (StudyKnob knob = 0; knob < STUDY_KNOB_COUNT; knob++)
        g_regex_unref(patterns->labelled[knob]);
    g_regex_unref(patterns->sole_number);
    g_free(patterns);
}

static double search(const GRegex *pattern, Slice text)
{
    g_autoptr(GMatchInfo) match = NULL;
    int from, to;
    if (!g_regex_match_full(pattern, text.at, (gssize)text.length, 0, 0, &match, NULL) ||
        !g_match_info_fetch_pos(match, 1, &from, &to))
        return NAN;
    bool is_cut = (size_t)to + 1 == text.length && text.at[to] == '+';
    double limit = user_metric_of_match(match);
    return !is_cut && limit >= 1 && limit <= MOST_LIMIT ? limit : NAN;
}

double job_limit_in_text(const LimitPatterns *patterns, StudyKnob knob, Slice text, bool is_named)
{
    double limit = search(patterns->labelled[knob], text);
    return known(limit) || !is_named ? limit : search(patterns->sole_number, text);
}

bool job_limit_in_cell(TableReader *table, size_t column, StudyKnob knob, double *limit,
                       GError **error)
{
    Slice unit;
    double value;
    if (!table_reader_number(table, column, &value, &unit, error))
        return false;
    if (knob == STUDY_CAP && unit.length > 0) {
        MeterUnit power = meter_unit_parse(unit);
        value *= power.is_energy ? NAN : power.scale;
    } else if (knob == STUDY_CLOCK) {
        bool fits = (unit.length == 0 || slice_is(unit, "MHz")) && value == floor(value);
        value = fits ? value : NAN;
    }
    if (value >= 1 && value <= MOST_LIMIT) {
        *limit = value;
        return true;
    }
    Slice cell = table_reader_cell(table, column);
    return table_reader_fail(table, error, "'%.*s' is not a %s", (int)MIN(cell.length, 60), cell.at,
                             knob == STUDY_CLOCK ? "whole number of MHz" : "number of watts");
}

/* Whether each clock limit goes with one cap, so that the clock alone tells the settings apart. */
static bool cap_follows_clock(const GArray *jobs)
{
    g_autoptr(GHashTable) by_clock = g_hash_table_new(g_double_hash, g_double_equal);
    for (guint i = 0; i < jobs->len; i++) {
        StudyJob *job = &g_array_index(jobs, StudyJob, i);
        if (!known(job->limits[STUDY_CLOCK]))
            return false;
        if (!known(job->limits[STUDY_CAP]))
            continue;
        const StudyJob *other = g_hash_table_lookup(by_clock, &job->limits[STUDY_CLOCK]);
        if (other && other->limits[STUDY_CAP] != job->limits[STUDY_CAP])
            return false;
        g_hash_table_insert(by_clock, &job->limits[STUDY_CLOCK], job);
    }
    return true;
}

bool job_limit_choose_knob(const GArray *jobs, const char *path, StudyKnob *knob, GError **error)
{
    Spread limits[STUDY_KNOB_COUNT] = {{0}};
    for (guint i = 0; i < jobs->len; i++)
        for (StudyKnob each = 0; each < STUDY_KNOB_COUNT; each++)
            spread_add(&limits[each], g_array_index(jobs, StudyJob, i).limits[each]);
    bool clock_varies = limits[STUDY_CLOCK].min < limits[STUDY_CLOCK].max;
    bool cap_varies = limits[STUDY_CAP].min < limits[STUDY_CAP].max;
    if (clock_varies && cap_varies && !cap_follows_clock(jobs))
        return error_fail(error,
                          "%s varies both the clock and the power cap, and a study compares one; "
                          "list the jobs of one value of the other, or name "
                          "the one that was set with --clock-column or --cap-column",
                          path);
    if ((cap_varies && !clock_varies) ||
        (limits[STUDY_CLOCK].count == 0 && limits[STUDY_CAP].count > 0))
        *knob = STUDY_CAP;
    return true;
}
