#include "commands/collect/results.h"

#include "commands/collect/row.h"
#include "results/stats_view.h"

/* A shared profile whose clock is below this share of the GPU's top was probably read at idle. */
static const double IDLE_SHARE = 0.3;

static const char *const NAMES[] = {
    [TABLE_PROFILES] = "profiles", [TABLE_TRACES] = "traces", [TABLE_SIMULATIONS] = "simulations"};

json_t *results_read(Store *store, GError **error)
{
    g_autoptr(json_t) results = json_object();
    for (CampaignTable table = 0; table < G_N_ELEMENTS(NAMES); table++)
        if (json_object_set_new(results, NAMES[table],
                                campaign_store_find(store, table, json_object(), error)) != 0)
            return NULL;
    return g_steal_pointer(&results);
}

static void add_spread(json_t *profile)
{
    const json_t *list = json_object_get(profile, "nano_secs");
    size_t count = json_array_size(list);
    g_autofree double *values = g_new(double, count);
    double squares = 0;
    for (size_t i = 0; i < count; i++) {
        values[i] = json_number_value(json_array_get(list, i));
        squares += pow(values[i] - row_number(profile, "avg_nano_sec"), 2);
    }
    json_object_set_new(profile, "kernel_time_ns",
                        stats_view_estimate(stats_estimate(values, count)));
    json_put(profile, "stdev_ns", count > 1 ? sqrt(squares / (double)(count - 1)) : NAN);
}

static bool is_on_its_machine(const json_t *profile, const json_t *simulation)
{
    return !g_strcmp0(row_text(profile, "machine"), row_text(simulation, "machine"));
}

/* nsys comes first, since ncu flushes caches and runs kernels one at a time. Slurm may have given
 * the profile to one node and the trace to another like it. */
static const json_t *choose_profile(const json_t *profiles, const json_t *simulation)
{
    const json_t *chosen = NULL;
    int best = 0;
    for (size_t i = 0; i < json_array_size(profiles); i++) {
        const json_t *profile = json_array_get(profiles, i);
        int rank = 2 * is_on_its_machine(profile, simulation) +
                   !g_strcmp0(row_text(profile, "profiler"), "nsys");
        if (known(row_number(profile, "cycles")) && rank >= best) {
            chosen = profile;
            best = rank;
        }
    }
    return chosen;
}

static bool add_measured(json_t *simulation, Store *store, GError **error)
{
    json_t *filter = row_pick(simulation, ROW_CASE_KEYS);
    json_object_del(filter, "machine");
    g_autoptr(json_t) profiles = campaign_store_find(store, TABLE_PROFILES, filter, error);
    const json_t *shared = json_object_get(simulation, "shared_profile");
    double mhz = row_number(shared, "frequency");
    double cycles = mhz > IDLE_SHARE * fmax(row_number(shared, "max_frequency"), 0)
                        ? row_number(shared, "avg_nano_sec") * mhz / 1000
                        : NAN;
    const char *by = cycles > 0 ? "shared" : mhz > 0 ? "idle clock" : NULL;
    const json_t *chosen = choose_profile(profiles, simulation);
    g_autofree char *elsewhere = NULL;
    if (chosen && (is_on_its_machine(chosen, simulation) || !(cycles > 0))) {
        cycles = row_number(chosen, "cycles");
        by = row_text(chosen, "profiler");
        if (!is_on_its_machine(chosen, simulation))
            by = elsewhere = g_strdup_printf("%s on %s", by, row_text(chosen, "machine"));
    }
    cycles = cycles > 0 ? cycles : NAN;
    json_put(simulation, "measured_cycles", cycles);
    row_set_text(simulation, "measured_by", by);
    json_put(simulation, "error_pct", 100 * (row_number(simulation, "predict_cycle") / cycles - 1));
    json_object_del(simulation, "shared_profile");
    return profiles != NULL;
}

static bool complete(json_t *row, CampaignTable table, Store *store, GError **error)
{
    /* It may have been uploaded since it was listed. */
    g_autoptr(json_t) stored =
        campaign_store_find(store, table, row_pick(row, ROW_SEAL_KEYS), error);
    json_object_update(row, json_array_get(stored, 0));
    json_object_set_new(row, "awaits_upload", json_boolean(row_text(row, "owed_to")));
    json_object_del(row, "owed_to");
    json_object_del(row, "stamp");
    if (table == TABLE_PROFILES)
        add_spread(row);
    return stored && (table != TABLE_SIMULATIONS || add_measured(row, store, error));
}

bool results_complete(json_t *results, Store *store, GError **error)
{
    for (CampaignTable table = 0; table < G_N_ELEMENTS(NAMES); table++) {
        const json_t *rows = json_object_get(results, NAMES[table]);
        for (size_t i = 0; i < json_array_size(rows); i++)
            if (!complete(json_array_get(rows, i), table, store, error))
                return false;
    }
    return true;
}
