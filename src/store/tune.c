/* A tune's result, to and from the tables `tunes` and `tune_estimates`. */
#include "store/sql.h"

static const struct {
    const char *name;
    size_t offset;
} ESTIMATES[] = {
    {"energy_saved_pct", offsetof(TuneRecord, result.energy_saved_pct)},
    {"slowdown_pct", offsetof(TuneRecord, result.slowdown_pct)},
    {"edp_saved_pct", offsetof(TuneRecord, result.edp_saved_pct)},
    {"job_saved_j", offsetof(TuneRecord, job_saved_j)},
    {"job_saved_pct", offsetof(TuneRecord, job_saved_pct)},
    {"job_slowdown_pct", offsetof(TuneRecord, job_slowdown_pct)},
};

void store_insert_tune(Store *store, gint64 id, const TuneRecord *tune)
{
    const TunerResult *result = &tune->result;
    sql_run(store, "INSERT INTO tunes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            "itttrrtrrrrtt", id, tuner_verdict_name(result->verdict),
            tuner_reason_name(result->reason),
            tune->knob < KNOB_COUNT ? KNOBS[tune->knob].key : NULL, result->setting,
            result->candidate, tune->objective == SEARCH_EDP ? "edp" : "energy",
            tune->max_slowdown_pct, tune->base_power_w, result->pairs ? (double)result->pairs : NAN,
            result->break_even_w, tune->energy_covers, tune->problem);
    for (size_t i = 0; i < G_N_ELEMENTS(ESTIMATES); i++) {
        const Estimate *estimate = G_STRUCT_MEMBER_P(tune, ESTIMATES[i].offset);
        if (known(estimate->mean))
            sql_run(store, "INSERT INTO tune_estimates VALUES (?, ?, ?, ?, ?)", "itrrr", id,
                    ESTIMATES[i].name, estimate->mean, estimate->low, estimate->high);
    }
}

static TunerReason reason_named(const char *name)
{
    for (TunerReason reason = 0; reason < TUNER_UNFINISHED; reason++)
        if (g_strcmp0(name, tuner_reason_name(reason)) == 0)
            return reason;
    return TUNER_UNFINISHED;
}

static Estimate select_estimate(Store *store, gint64 id, const char *name)
{
    g_autoptr(Query) row = sql_query(
        store, "SELECT mean, low, high FROM tune_estimates WHERE experiment = ? AND name = ?", "it",
        id, name);
    if (!sql_next(store, row))
        return (Estimate){NAN, NAN, NAN};
    return (Estimate){sql_real(row, 0), sql_real(row, 1), sql_real(row, 2)};
}

TuneRecord *store_select_tune(Store *store, gint64 id, GStringChunk *chunk)
{
    g_autoptr(Query) row = sql_query(
        store,
        "SELECT verdict = 'saves', reason, knob, setting, candidate, objective = 'edp',"
        " max_slowdown_pct, base_power_w, pairs, break_even_host_power_w, energy_covers, problem"
        " FROM tunes WHERE experiment = ?",
        "i", id);
    if (!sql_next(store, row))
        return NULL;
    TuneRecord *tune = g_new(TuneRecord, 1);
    *tune = (TuneRecord){
        .result.verdict = sqlite3_column_int(row, 0) ? TUNER_SAVES : TUNER_NO_DIFFERENCE,
        .result.reason = reason_named(sql_text(row, 1)),
        .knob = knob_named(sql_text(row, 2) ?: ""),
        .result.setting = sql_real(row, 3),
        .result.candidate = sql_real(row, 4),
        .objective = sqlite3_column_int(row, 5) ? SEARCH_EDP : SEARCH_ENERGY,
        .max_slowdown_pct = sql_real(row, 6),
        .base_power_w = sql_real(row, 7),
        .result.pairs = (unsigned)sqlite3_column_int(row, 8),
        .result.break_even_w = sql_real(row, 9),
        .energy_covers = sql_kept_text(row, 10, chunk),
        .problem = sql_kept_text(row, 11, chunk),
    };
    for (size_t i = 0; i < G_N_ELEMENTS(ESTIMATES); i++)
        G_STRUCT_MEMBER(Estimate, tune, ESTIMATES[i].offset) =
            select_estimate(store, id, ESTIMATES[i].name);
    return tune;
}
