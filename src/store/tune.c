/* A tune's result, to and from the table `tunes` and those that refer to it. */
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
    {"job_busy_pct", offsetof(TuneRecord, job_busy_pct)},
    {"counters_slowdown_pct", offsetof(TuneRecord, counters_slowdown_pct)},
    {"cost_saved_pct", offsetof(TuneRecord, result.cost_saved_pct)},
    {"cost_saved", offsetof(TuneRecord, cost.saved)},
    {"job_cost_saved", offsetof(TuneRecord, cost.job_saved)},
};

static void insert_limits(Store *store, gint64 id, const TuneRecord *tune)
{
    for (unsigned i = 0; i < tune->limit_count; i++) {
        const TuneLimit *limit = &tune->limits[i];
        sql_run(store, "INSERT INTO tune_limits VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                "iutrrrrrrr", id, i, limit->name, limit->max, limit->baseline.mean,
                limit->baseline.low, limit->baseline.high, limit->candidate.mean,
                limit->candidate.low, limit->candidate.high);
    }
}

static void insert_timeline(Store *store, gint64 id, const TuneTimeline *timeline)
{
    for (unsigned i = 0; i < timeline->count; i++) {
        const Bucket *bucket = &timeline->buckets[i];
        for (TimelineChannel c = 0; c < TIMELINE_CHANNELS; c++) {
            const BucketChannel *values = &bucket->channel[c];
            if (values->count > 0)
                sql_run(store, "INSERT INTO tune_timeline VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                        "iutrrirrr", id, i, TIMELINE_NAMES[c], bucket->from, bucket->to,
                        (gint64)values->count, values->sum / (double)values->count,
                        (double)values->low, (double)values->high);
        }
    }
}

void store_insert_tune(Store *store, gint64 id, const TuneRecord *tune)
{
    const TunerResult *result = &tune->result;
    sql_run(
        store,
        "INSERT INTO tunes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        "itttrrtrrrrtturrrrttt", id, tuner_verdict_name(result->verdict),
        tuner_reason_name(result->reason), tune->knob < KNOB_COUNT ? KNOBS[tune->knob].key : NULL,
        result->setting, result->candidate, tune_objective_name(tune), tune->max_slowdown_pct,
        tune->base_power_w, result->pairs ? (double)result->pairs : NAN, result->break_even_w,
        tune->energy_covers, tune->problem, (unsigned)tune->limits_busy_time,
        tune->cost.price_per_kwh, tune->cost.price_per_gpu_hour, tune->cost.rented_gpus,
        tune->cost.electricity_pct, tune->throughput, speed_signal_name(tune->speed_signal),
        speed_signal_name(tune->counters_signal));
    insert_limits(store, id, tune);
    insert_timeline(store, id, &tune->timeline);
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

static Estimate estimate_at(Query *row, int column)
{
    return (Estimate){sql_real(row, column), sql_real(row, column + 1), sql_real(row, column + 2)};
}

static Estimate select_estimate(Store *store, gint64 id, const char *name)
{
    g_autoptr(Query) row = sql_query(
        store, "SELECT mean, low, high FROM tune_estimates WHERE experiment = ? AND name = ?", "it",
        id, name);
    return sql_next(store, row) ? estimate_at(row, 0) : ESTIMATE_UNKNOWN;
}

static void select_limits(Store *store, gint64 id, GStringChunk *chunk, TuneRecord *tune)
{
    GArray *limits = g_array_new(FALSE, FALSE, sizeof(TuneLimit));
    g_autoptr(Query) row =
        sql_query(store,
                  "SELECT name, max, baseline, baseline_low, baseline_high, candidate,"
                  " candidate_low, candidate_high FROM tune_limits WHERE experiment = ?"
                  " ORDER BY position",
                  "i", id);
    while (sql_next(store, row)) {
        TuneLimit limit = {sql_kept_text(row, 0, chunk) ?: "", sql_real(row, 1),
                           estimate_at(row, 2), estimate_at(row, 5)};
        g_array_append_val(limits, limit);
    }
    tune->limit_count = limits->len;
    tune->limits = (TuneLimit *)g_array_free(limits, FALSE);
}

TuneRecord *store_select_tune(Store *store, gint64 id, GStringChunk *chunk)
{
    g_autoptr(Query) row = sql_query(
        store,
        "SELECT verdict = 'saves', reason, knob, setting, candidate, objective = 'edp',"
        " max_slowdown_pct, base_power_w, pairs, break_even_host_power_w, energy_covers, problem,"
        " limits_busy_time, price_per_kwh, price_per_gpu_hour, rented_gpus, electricity_pct,"
        " throughput, speed_signal, counters_signal FROM tunes WHERE experiment = ?",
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
        .limits_busy_time = sqlite3_column_int(row, 12),
        .cost.price_per_kwh = sql_real(row, 13),
        .cost.price_per_gpu_hour = sql_real(row, 14),
        .cost.rented_gpus = sql_real(row, 15),
        .cost.electricity_pct = sql_real(row, 16),
        .throughput = sql_kept_text(row, 17, chunk),
        .speed_signal = speed_signal_named(sql_text(row, 18)),
        .counters_signal = speed_signal_named(sql_text(row, 19)),
    };
    select_limits(store, id, chunk, tune);
    for (size_t i = 0; i < G_N_ELEMENTS(ESTIMATES); i++)
        G_STRUCT_MEMBER(Estimate, tune, ESTIMATES[i].offset) =
            select_estimate(store, id, ESTIMATES[i].name);
    return tune;
}

/* A row that was edited into nonsense is left out. */
static void read_channel(Query *row, Bucket *bucket)
{
    gint64 count = sqlite3_column_int64(row, 4);
    BucketChannel values = {sql_real(row, 5) * (double)count, (float)sql_real(row, 6),
                            (float)sql_real(row, 7), (guint64)count};
    if (count <= 0 || !isfinite(values.sum + values.low + values.high))
        return;
    for (TimelineChannel c = 0; c < TIMELINE_CHANNELS; c++)
        if (g_strcmp0(sql_text(row, 3), TIMELINE_NAMES[c]) == 0)
            bucket->channel[c] = values;
}

void store_select_timeline(Store *store, gint64 id, TuneTimeline *timeline)
{
    GArray *buckets = g_array_new(FALSE, FALSE, sizeof(Bucket));
    g_autoptr(Query) row =
        sql_query(store,
                  "SELECT position, from_s, to_s, name, samples, mean, lowest, highest"
                  " FROM tune_timeline WHERE experiment = ? ORDER BY position",
                  "i", id);
    for (gint64 position = 0; sql_next(store, row);) {
        Bucket next = {.from = sql_real(row, 1), .to = sql_real(row, 2)};
        if (!isfinite(next.to - next.from))
            continue;
        if (buckets->len == 0 || sqlite3_column_int64(row, 0) != position)
            g_array_append_val(buckets, next);
        position = sqlite3_column_int64(row, 0);
        read_channel(row, &g_array_index(buckets, Bucket, buckets->len - 1));
    }
    timeline->count = timeline->room = buckets->len;
    timeline->buckets = (Bucket *)g_array_free(buckets, FALSE);
}

void store_free_tune(TuneRecord *tune)
{
    g_free((TuneLimit *)tune->limits);
    downsample_clear(&tune->timeline);
    g_free(tune);
}
