#include "commands/study/study_view.h"

#include "commands/study/study.h"
#include "render/style.h"
#include "results/stats_view.h"

static const char *const SCOPE_KEYS[STUDY_SCOPE_COUNT] = {"racks", "gpus"};

static void print_columns(const Study *study, FILE *out)
{
    const StudyRequest *request = study->request;
    fputs("# Columns\n# -------\n# 1 clock limit (MHz)\n# 2 job duration (s)\n"
          "# 3 rack energy (kWh)\n# 4 rack median power (kW)\n# 5 GPU energy (kWh)\n"
          "# 6 GPU average power (kW)\n",
          out);
    for (size_t m = 0; m < request->metric_count; m++) {
        bool has_unit = study_request_is_grid(request) || m == request->work_metric;
        style_line(out, STYLE_PLAIN, "# %zu %s average performance (%s/s/node)", 7 + m,
                   request->metric_names[m], has_unit ? request->work_unit : "unit");
    }
    for (guint i = 0; i < study->rows->len; i++) {
        const StudyRow *row = &g_array_index(study->rows, StudyRow, i);
        fprintf(out, "%5.0f %5.0f %10.4f %10.4f %10.4f %10.4f", row->clock_mhz,
                row->window.to_s - row->window.from_s, row->rack_energy_j / JOULES_PER_KWH,
                row->rack_median_w / 1e3, row->gpu_energy_j / JOULES_PER_KWH,
                row->gpu_mean_w / 1e3);
        for (size_t m = 0; m < request->metric_count; m++)
            fprintf(out, " %10.4f", row->metrics[m].mean);
        fputc('\n', out);
    }
}

static void print_costs(const Study *study, FILE *out)
{
    const StudyRequest *request = study->request;
    fputs("#\n", out);
    style_line(out, STYLE_PLAIN, "# Energy per %s of %s, against %.0f MHz", request->work_unit,
               request->metric_names[request->work_metric], study->reference->clock_mhz);
    fprintf(out, "# %9s %9s %10s %7s %10s %7s\n", "CLOCK", "SLOWDOWN", "RACKS (J)", "SAVED",
            "GPUS (J)", "SAVED");
    for (guint i = 0; i < study->rows->len; i++) {
        const StudyRow *row = &g_array_index(study->rows, StudyRow, i);
        fprintf(out, "# %5.0f MHz %8.1f%%", row->clock_mhz, row->slowdown_pct);
        for (StudyScope scope = 0; scope < STUDY_SCOPE_COUNT; scope++)
            fprintf(out, " %10s %6.1f%%",
                    units_significant(row->cost[scope].energy_per_work_j).text,
                    row->cost[scope].saved_pct);
        fputc('\n', out);
    }
}

static void print_choices(const Study *study, FILE *out)
{
    bool has_price = known(study->request->price_per_kwh);
    fprintf(out,
            "#\n# Best clock limit, and what it saves on a year of the work done at %.0f MHz\n",
            study->reference->clock_mhz);
    fprintf(out, "# %-5s %6s %9s %9s %7s %11s%s\n", "FOR", "WITHIN", "BEST", "SLOWDOWN", "SAVED",
            "KWH A YEAR", has_price ? "  COST A YEAR" : "");
    for (guint i = 0; i < study->choices->len; i++) {
        const StudyChoice *choice = &g_array_index(study->choices, StudyChoice, i);
        Label limit = isinf(choice->max_slowdown_pct)
                          ? units_label("any")
                          : units_label("%g%%", choice->max_slowdown_pct);
        fprintf(out, "# %-5s %6s %5.0f MHz %8.1f%% %6.1f%% %11.0f",
                choice->scope == STUDY_RACKS ? "racks" : "GPUs", limit.text, choice->row->clock_mhz,
                choice->row->slowdown_pct, choice->row->cost[choice->scope].saved_pct,
                choice->saved_kwh_per_year);
        if (has_price)
            fprintf(out, " %12.2f", choice->saved_cost_per_year);
        fputc('\n', out);
    }
    g_autofree char *sentence = study_conclusion(study);
    fprintf(out, "#\n# %s\n", sentence);
}

void study_view_print(const Study *study, FILE *out)
{
    print_columns(study, out);
    g_autofree char *left_out = study_left_out(study);
    if (left_out)
        fprintf(out, "#\n# %s\n", left_out);
    if (!study->reference)
        return;
    print_costs(study, out);
    if (study->choices->len > 0)
        print_choices(study, out);
}

void study_view_explain(const Study *study)
{
    for (guint i = 0; i < study->notes->len; i++) {
        g_autofree char *note = study_notes_text(study->notes, i);
        style_message("%s", note);
    }
    for (guint i = 0; i < study->failures->len; i++) {
        const StudyFailure *failure = &g_array_index(study->failures, StudyFailure, i);
        style_message("clock limit %.0f MHz: %s", failure->clock_mhz, failure->message);
    }
}

static json_t *row_json(const StudyRequest *request, const StudyRow *row)
{
    json_t *object = json_object(), *metrics = json_object();
    json_put(object, "clock_mhz", row->clock_mhz);
    json_put(object, "started_unix_s", row->window.from_s);
    json_put(object, "duration_s", row->window.to_s - row->window.from_s);
    json_put(object, "job_count", row->jobs);
    json_put(object, "node_count", row->nodes);
    json_put(object, "gpu_count", row->gpus);
    json_put(object, "rack_energy_j", row->rack_energy_j);
    json_put(object, "rack_median_power_w", row->rack_median_w);
    json_put(object, "gpu_energy_j", row->gpu_energy_j);
    json_put(object, "gpu_mean_power_w", row->gpu_mean_w);
    for (size_t m = 0; m < request->metric_count; m++)
        json_object_set_new(metrics, request->metric_names[m],
                            stats_view_estimate(row->metrics[m]));
    json_object_set_new(object, "metrics", metrics);
    json_put(object, "work_per_s", row->work_per_s);
    json_put(object, "slowdown_pct", row->slowdown_pct);
    for (StudyScope scope = 0; scope < STUDY_SCOPE_COUNT; scope++) {
        json_t *cost = json_pack("{sb}", "on_front", row->cost[scope].on_front);
        json_put(cost, "power_w", row->cost[scope].power_w);
        json_put(cost, "energy_per_work_j", row->cost[scope].energy_per_work_j);
        json_put(cost, "energy_saved_pct", row->cost[scope].saved_pct);
        json_object_set_new(object, SCOPE_KEYS[scope], cost);
    }
    return object;
}

static json_t *choice_json(const StudyChoice *choice)
{
    json_t *object = json_pack("{ss}", "scope", SCOPE_KEYS[choice->scope]);
    json_put(object, "max_slowdown_pct", choice->max_slowdown_pct);
    json_put(object, "clock_mhz", choice->row->clock_mhz);
    json_put(object, "slowdown_pct", choice->row->slowdown_pct);
    json_put(object, "energy_saved_pct", choice->row->cost[choice->scope].saved_pct);
    json_put(object, "saved_kwh_per_year", choice->saved_kwh_per_year);
    json_put(object, "saved_cost_per_year", choice->saved_cost_per_year);
    return object;
}

json_t *study_view_json(const Study *study)
{
    const StudyRequest *request = study->request;
    json_t *rows = json_array(), *best = json_array(), *failures = json_array();
    json_t *notes = json_array();
    for (guint i = 0; i < study->rows->len; i++)
        json_array_append_new(rows, row_json(request, &g_array_index(study->rows, StudyRow, i)));
    for (guint i = 0; i < study->choices->len; i++)
        json_array_append_new(best, choice_json(&g_array_index(study->choices, StudyChoice, i)));
    for (guint i = 0; i < study->failures->len; i++) {
        const StudyFailure *failure = &g_array_index(study->failures, StudyFailure, i);
        json_array_append_new(failures,
                              json_pack("{so so}", "clock_mhz", json_quantity(failure->clock_mhz),
                                        "message", json_text(failure->message)));
    }
    for (guint i = 0; i < study->notes->len; i++) {
        g_autofree char *note = study_notes_text(study->notes, i);
        json_array_append_new(notes, json_text(note));
    }
    g_autofree char *sentence = study_conclusion(study);
    return json_pack("{so so so so so so so so so}", "conclusion", json_text(sentence),
                     "work_metric", json_text(request->metric_names[request->work_metric]),
                     "work_unit", json_text(request->work_unit), "price_per_kwh",
                     json_quantity(request->price_per_kwh), "reference_clock_mhz",
                     json_quantity(study->reference ? study->reference->clock_mhz : NAN), "limits",
                     rows, "best", best, "failures", failures, "notes", notes);
}
