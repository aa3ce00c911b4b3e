#include "commands/govern/peaks.h"

enum { GENERATION_TASKS = 20, MOST_KEPT = 512, MOST_NAME_BYTES = 256 };

static const double UNKNOWN_FACTOR = 1.25;
static const double GUESS_FACTOR = 1.1;
/* Published figures for one delta frequency differ by about this much. */
static const double TABLE_FACTOR = 2;
static const double SCATTER = 0.05; /* allowed for above the first task's peak */
static const double LEAST_HEADROOM = 0.01;
static const double LENGTH_WEIGHT = 0.25;

struct Peaks {
    GHashTable *set;
    GPtrArray *all;
    guint64 uses;
};

static guint hash_peak(gconstpointer key)
{
    return g_str_hash(((const Peak *)key)->class_name);
}

static gboolean same_peak(gconstpointer one, gconstpointer other)
{
    const Peak *a = one, *b = other;
    return g_str_equal(a->class_name, b->class_name) && g_str_equal(a->model, b->model) &&
           g_str_equal(a->app, b->app);
}

static void free_peak(gpointer data)
{
    Peak *peak = data;
    g_free(peak->model);
    g_free(peak->app);
    g_free(peak->class_name);
    g_free(peak);
}

Peak *peaks_get(Peaks *peaks, const char *model, const char *app, const char *class_name)
{
    Peak key;
    key.model = (char *)model;
    key.app = (char *)app;
    key.class_name = (char *)class_name;
    Peak *peak = g_hash_table_lookup(peaks->set, &key);
    if (!peak) {
        peak = g_new(Peak, 1);
        *peak = (Peak){.model = g_strdup(model),
                       .app = g_strdup(app),
                       .class_name = g_strdup(class_name),
                       .guess_mib = NAN};
        g_hash_table_add(peaks->set, peak);
        g_ptr_array_add(peaks->all, peak);
    }
    peak->used_at = ++peaks->uses;
    return peak;
}

const GPtrArray *peaks_all(const Peaks *peaks)
{
    return peaks->all;
}

double peak_seen_mib(const Peak *peak)
{
    return MAX(peak->live_mib, MAX(peak->newer_mib, peak->older_mib));
}

void peak_add(Peak *peak, double mib, unsigned shared_by, bool ran_to_end)
{
    if (!is_above(mib, 0))
        return;
    if (ran_to_end && shared_by > peak->shared_by) {
        if (peak->shared_by > 0)
            peak->newer_mib = peak->older_mib = 0;
        peak->shared_by = shared_by;
    }
    if (ran_to_end && ++peak->ended % GENERATION_TASKS == 0) {
        peak->older_mib = peak->newer_mib;
        peak->newer_mib = 0;
    }
    peak->newer_mib = MAX(peak->newer_mib, mib);
}

void peak_add_length(Peak *peak, double length_s, double x)
{
    double weight = peak->length_s > 0 ? LENGTH_WEIGHT : 1;
    peak->length_s += weight * (length_s - peak->length_s);
    peak->length_x += weight * (x - peak->length_x);
}

double peak_length_s(const Peak *peak, double x)
{
    return peak->length_s > 0 ? peak->length_s * MAX(1, x / peak->length_x) : NAN;
}

/* Estimates the peak of a class that has not ended yet. The first choice is the same class on
 * another card. The second is the table's figure, scaled by the most that the table has fallen
 * short for this app. Other classes say nothing of its size. */
static Reserve infer(const Peaks *peaks, const Peak *peak)
{
    double elsewhere_mib = 0, shortfall = 1;
    for (size_t i = 0; i < peaks->all->len; i++) {
        const Peak *other = peaks->all->pdata[i];
        double mib = peak_seen_mib(other);
        if (other == peak || mib == 0 || !g_str_equal(other->app, peak->app))
            continue;
        if (other->ended > 0 && g_str_equal(other->class_name, peak->class_name))
            elsewhere_mib = MAX(elsewhere_mib, mib);
        if (other->guess_mib > 0)
            shortfall = MAX(shortfall, mib / other->guess_mib);
    }
    if (elsewhere_mib > 0)
        return (Reserve){elsewhere_mib * GUESS_FACTOR, elsewhere_mib * UNKNOWN_FACTOR,
                         elsewhere_mib, BASIS_OTHER_CARD};
    double mib = peak->guess_mib * shortfall;
    if (!is_above(mib, 0))
        return (Reserve){INFINITY, INFINITY, NAN, BASIS_NONE};
    double likely_mib = MAX(peak->guess_mib * TABLE_FACTOR, mib * UNKNOWN_FACTOR);
    return (Reserve){likely_mib, likely_mib * GUESS_FACTOR, mib, BASIS_TABLE};
}

Reserve peaks_reserve(const Peaks *peaks, const Peak *peak)
{
    double mib = peak_seen_mib(peak);
    if (peak->ended > 0)
        return (Reserve){mib, mib * (1 + LEAST_HEADROOM + SCATTER / peak->ended), mib,
                         BASIS_MEASURED};
    Reserve reserve = infer(peaks, peak);
    reserve.cautious_mib = MAX(mib * UNKNOWN_FACTOR, reserve.cautious_mib);
    if (peak->was_adopted)
        return (Reserve){mib, reserve.cautious_mib, mib, BASIS_RUNNING};
    reserve.likely_mib = MAX(mib, reserve.likely_mib);
    if (is_above(mib, reserve.expected_mib))
        reserve.expected_mib = mib;
    return reserve;
}

static double amount(const json_t *row, const char *key)
{
    return MAX(0, json_number_value(json_object_get(row, key)));
}

static void read_peak(Peaks *peaks, const json_t *row)
{
    const char *model = json_string_value(json_object_get(row, "model"));
    const char *app = json_string_value(json_object_get(row, "app"));
    const char *class_name = json_string_value(json_object_get(row, "class"));
    if (!model || !app || !class_name || amount(row, "peak_mib") == 0)
        return;
    Peak *peak = peaks_get(peaks, model, app, class_name);
    peak->older_mib = amount(row, "peak_mib");
    peak->newer_mib = MIN(peak->older_mib, amount(row, "recent_peak_mib"));
    peak->ended = MIN(amount(row, "tasks"), G_MAXINT);
    peak->shared_by = MIN(amount(row, "shared_by"), PEAK_EXACT);
    peak->guess_mib = amount(row, "guess_mib") > 0 ? amount(row, "guess_mib") : NAN;
    if (amount(row, "length_x") >= 1) {
        peak->length_s = amount(row, "length_s");
        peak->length_x = amount(row, "length_x");
    }
}

Peaks *peaks_new(const json_t *learnt)
{
    Peaks *peaks = g_new0(Peaks, 1);
    peaks->set = g_hash_table_new(hash_peak, same_peak);
    peaks->all = g_ptr_array_new_with_free_func(free_peak);
    for (size_t i = 0; i < json_array_size(learnt); i++)
        read_peak(peaks, json_array_get(learnt, i));
    return peaks;
}

void peaks_free(Peaks *peaks)
{
    g_hash_table_unref(peaks->set);
    g_ptr_array_unref(peaks->all);
    g_free(peaks);
}

static json_t *write_peak(const Peak *peak)
{
    json_t *row = json_pack("{s:o, s:o, s:o}", "model", json_text(peak->model), "app",
                            json_text(peak->app), "class", json_text(peak->class_name));
    json_put(row, "peak_mib", ceil(peak_seen_mib(peak)));
    json_put(row, "recent_peak_mib", ceil(MAX(peak->newer_mib, peak->live_mib)));
    json_put(row, "tasks", peak->ended);
    json_put(row, "shared_by", peak->shared_by);
    json_put(row, "guess_mib", peak->guess_mib);
    json_put(row, "length_s", peak->length_s);
    json_put(row, "length_x", peak->length_x);
    return row;
}

static int by_use(gconstpointer one, gconstpointer other)
{
    const Peak *a = *(const Peak *const *)one, *b = *(const Peak *const *)other;
    return (a->used_at > b->used_at) - (a->used_at < b->used_at);
}

json_t *peaks_learnt(const Peaks *peaks)
{
    g_autoptr(GPtrArray) kept = g_ptr_array_new();
    for (size_t i = 0; i < peaks->all->len; i++) {
        Peak *peak = peaks->all->pdata[i];
        if (peak_seen_mib(peak) > 0 && strlen(peak->class_name) <= MOST_NAME_BYTES)
            g_ptr_array_add(kept, peak);
    }
    g_ptr_array_sort(kept, by_use);
    json_t *rows = json_array();
    for (size_t i = kept->len - MIN(kept->len, MOST_KEPT); i < kept->len; i++)
        json_array_append_new(rows, write_peak(kept->pdata[i]));
    return rows;
}
