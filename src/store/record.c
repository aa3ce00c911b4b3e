#include "store/record.h"

#include "job/record.h"

#include <string.h>

static const char *const OUTCOMES[] = {
    [OUTCOME_OK] = "ok",
    [OUTCOME_FAILED] = "failed",
    [OUTCOME_TIMEOUT] = "timeout",
    [OUTCOME_NOT_HELD] = "not_held",
};

char **split_shell_words(const char *text)
{
    char **words = NULL;
    return text && g_shell_parse_argv(text, NULL, &words, NULL) ? words : g_new0(char *, 1);
}

const char *outcome_name(Outcome outcome)
{
    return OUTCOMES[outcome];
}

Outcome outcome_named(const char *name)
{
    for (size_t i = 0; name && i < G_N_ELEMENTS(OUTCOMES); i++)
        if (strcmp(name, OUTCOMES[i]) == 0)
            return (Outcome)i;
    return OUTCOME_FAILED;
}

char *marks_to_text(unsigned marks)
{
    GString *text = g_string_new(NULL);
    for (int bit = 0; bit < MARK_COUNT; bit++)
        if (marks & 1U << bit)
            g_string_append_printf(text, "%s%s", text->len ? " " : "", MARKS[bit].name);
    return g_string_free(text, FALSE);
}

unsigned marks_from_text(const char *text)
{
    if (!text || !*text)
        return 0;
    g_auto(GStrv) names = g_strsplit(text, " ", -1);
    unsigned marks = 0;
    for (int bit = 0; bit < MARK_COUNT; bit++)
        if (g_strv_contains((const char *const *)names, MARKS[bit].name))
            marks |= 1U << bit;
    return marks;
}

TuneRecord tune_record_unknown(void)
{
    return (TuneRecord){
        .knob = KNOB_COUNT,
        .max_slowdown_pct = NAN,
        .base_power_w = NAN,
        .result = tuner_result_without_pairs(TUNER_UNFINISHED),
        .job_saved_j = ESTIMATE_UNKNOWN,
        .job_saved_pct = ESTIMATE_UNKNOWN,
        .job_slowdown_pct = ESTIMATE_UNKNOWN,
        .job_busy_pct = ESTIMATE_UNKNOWN,
        .speed_signal = SIGNAL_COUNT,
        .counters_slowdown_pct = ESTIMATE_UNKNOWN,
        .counters_signal = SIGNAL_COUNT,
        .cost = {NAN, NAN, NAN, NAN, ESTIMATE_UNKNOWN, ESTIMATE_UNKNOWN},
    };
}

const char *tune_objective_name(const TuneRecord *tune)
{
    if (known(tune->cost.price_per_kwh))
        return "cost";
    return tune->objective == SEARCH_EDP ? "edp" : "energy";
}
