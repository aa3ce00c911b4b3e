#include "results/tune_result.h"

#include "results/stats_view.h"

Label tune_setting_label(Knob knob, double value)
{
    if (!known(value) || knob == KNOB_COUNT)
        return units_label("baseline");
    return units_label("%g %s", value, KNOBS[knob].unit);
}

Label tune_percent_label(Estimate pct)
{
    return units_label("%.1f%% (%.1f to %.1f)", pct.mean, pct.low, pct.high);
}

static void append_figures(GString *text, const TunerResult *result, const char *saves)
{
    g_string_append_printf(text, " %s %s of the energy and takes %s more time", saves,
                           tune_percent_label(result->energy_saved_pct).text,
                           tune_percent_label(result->slowdown_pct).text);
}

char *tune_result_sentence(const TuneRecord *tune)
{
    const TunerResult *result = &tune->result;
    const char *knob = tune->knob < KNOB_COUNT ? KNOBS[tune->knob].title : "setting";
    const char *objective = tune->objective == SEARCH_EDP ? "energy-delay product" : "energy";
    Label candidate = tune_setting_label(tune->knob, result->candidate);
    Label limit = known(tune->max_slowdown_pct)
                      ? units_label(" within a slowdown of %g%%", tune->max_slowdown_pct)
                      : units_label("%s", "");
    GString *text = g_string_new("");
    switch (result->reason) {
    case TUNER_CONFIRMED:
        g_string_printf(text, "A %s of %s", knob, candidate.text);
        append_figures(text, result, "saves");
        if (result->slowdown_pct.mean > tune->max_slowdown_pct)
            g_string_append_printf(text, ", which cannot be told from the limit of %g%%",
                                   tune->max_slowdown_pct);
        break;
    case TUNER_NOTHING_PROMISING:
        g_string_printf(text, "No difference: no %s lowers the %s%s, so leave the GPU as it is",
                        knob, objective, limit.text);
        break;
    case TUNER_NOT_SIGNIFICANT:
        g_string_printf(text, "No difference: the best %s, %s, does not clearly lower the %s; it",
                        knob, candidate.text, objective);
        append_figures(text, result, "saved");
        break;
    case TUNER_OVER_LIMIT:
        g_string_printf(text, "No difference%s: the best %s, %s, proved too slow; it", limit.text,
                        knob, candidate.text);
        append_figures(text, result, "saves");
        break;
    default:
        g_string_printf(text, "No result: %s",
                        tune->problem ?: "the job ended before a setting could be confirmed");
    }
    return g_string_free(g_string_append_c(text, '.'), FALSE);
}

json_t *tune_setting_json(Knob knob, double value)
{
    if (!known(value) || knob == KNOB_COUNT)
        return json_null();
    return json_pack("{so}", KNOBS[knob].key, json_quantity(value));
}

static json_t *limits_json(const TuneRecord *tune)
{
    json_t *limits = json_array();
    for (const TuneLimit *limit = tune->limits; limit < tune->limits + tune->limit_count; limit++)
        json_array_append_new(limits, json_pack("{so so so so}", "name", json_text(limit->name),
                                                "max", json_quantity(limit->max), "baseline",
                                                stats_view_estimate(limit->baseline), "candidate",
                                                stats_view_estimate(limit->candidate)));
    return limits;
}

static void put_cost(json_t *object, const TuneRecord *tune)
{
    const TuneCost *cost = &tune->cost;
    json_put(object, "price_per_kwh", cost->price_per_kwh);
    json_put(object, "price_per_gpu_hour", cost->price_per_gpu_hour);
    json_put(object, "rented_gpus", cost->rented_gpus);
    json_put(object, "electricity_pct", cost->electricity_pct);
    json_object_set_new(object, "cost_saved_pct", stats_view_estimate(tune->result.cost_saved_pct));
    json_object_set_new(object, "cost_saved", stats_view_estimate(cost->saved));
    json_object_set_new(object, "job_cost_saved", stats_view_estimate(cost->job_saved));
}

json_t *tune_result_json(const TuneRecord *tune)
{
    const TunerResult *result = &tune->result;
    g_autofree char *sentence = tune_result_sentence(tune);
    json_t *object = json_object();
    json_put_text(object, "verdict", tuner_verdict_name(result->verdict));
    json_object_set_new(object, "setting", tune_setting_json(tune->knob, result->setting));
    json_object_set_new(object, "energy_saved_pct", stats_view_estimate(result->energy_saved_pct));
    json_object_set_new(object, "slowdown_pct", stats_view_estimate(result->slowdown_pct));
    json_object_set_new(object, "edp_saved_pct", stats_view_estimate(result->edp_saved_pct));
    json_put_text(object, "reason", tuner_reason_name(result->reason));
    json_object_set_new(object, "candidate", tune_setting_json(tune->knob, result->candidate));
    /* A result that was migrated from store 1 has estimates, but no count of their pairs. */
    bool is_uncounted = result->pairs == 0 && known(result->energy_saved_pct.mean);
    json_put(object, "pairs", is_uncounted ? NAN : (double)result->pairs);
    json_put_text(object, "conclusion", sentence);
    json_put_text(object, "problem", tune->problem);
    json_put_text(object, "objective", tune_objective_name(tune));
    json_put_text(object, "energy_covers", tune->energy_covers);
    json_put(object, "base_power_w", tune->base_power_w);
    json_put(object, "break_even_host_power_w", result->break_even_w);
    json_put(object, "max_slowdown_pct", tune->max_slowdown_pct);
    json_object_set_new(object, "job_saved_j", stats_view_estimate(tune->job_saved_j));
    json_object_set_new(object, "job_saved_pct", stats_view_estimate(tune->job_saved_pct));
    json_object_set_new(object, "job_slowdown_pct", stats_view_estimate(tune->job_slowdown_pct));
    json_object_set_new(object, "job_busy_pct", stats_view_estimate(tune->job_busy_pct));
    json_object_set_new(object, "limits_busy_time", json_boolean(tune->limits_busy_time));
    json_object_set_new(object, "limits", limits_json(tune));
    put_cost(object, tune);
    return object;
}
