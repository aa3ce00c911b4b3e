#include "commands/study/verdict.h"

#include "optimize/pareto.h"

static const double SECONDS_PER_YEAR = 365 * SECONDS_PER_DAY;
static const double USUAL_LIMITS_PCT[] = {5, 10, INFINITY}, HEADLINE_LIMIT_PCT = 10;

static void choose(Study *study, StudyScope scope, const Cost *costs, double limit_pct)
{
    gssize best = pareto_best(costs, study->rows->len, 1 / study->reference->work_per_s, limit_pct);
    const StudyRow *row = &g_array_index(study->rows, StudyRow, best);
    double year_kwh = study->reference->cost[scope].power_w * SECONDS_PER_YEAR / JOULES_PER_KWH;
    double saved_kwh = year_kwh * row->cost[scope].saved_pct / 100;
    StudyChoice choice = {scope, limit_pct, row, saved_kwh,
                          saved_kwh * study->request->price_per_kwh};
    g_array_append_val(study->choices, choice);
}

static void compare_in_scope(Study *study, StudyScope scope)
{
    StudyRow *rows = (StudyRow *)study->rows->data;
    guint count = study->rows->len;
    double reference_j = study->reference->cost[scope].power_w / study->reference->work_per_s;
    g_autofree Cost *costs = g_new(Cost, count);
    g_autofree bool *on_front = g_new(bool, count);
    for (guint i = 0; i < count; i++)
        costs[i] = (Cost){1 / rows[i].work_per_s, rows[i].cost[scope].power_w / rows[i].work_per_s};
    pareto_find(costs, count, on_front);
    for (guint i = 0; i < count; i++) {
        rows[i].slowdown_pct = 100 * (study->reference->work_per_s / rows[i].work_per_s - 1);
        rows[i].cost[scope] = (StudyCost){rows[i].cost[scope].power_w, costs[i].energy_j,
                                          100 * (1 - costs[i].energy_j / reference_j), on_front[i]};
    }

    double extra_pct = study->request->max_slowdown_pct, last_pct = -1;
    for (size_t i = 0; count > 1 && i < G_N_ELEMENTS(USUAL_LIMITS_PCT); i++) {
        if (extra_pct > last_pct && extra_pct < USUAL_LIMITS_PCT[i])
            choose(study, scope, costs, extra_pct);
        choose(study, scope, costs, last_pct = USUAL_LIMITS_PCT[i]);
    }
}

void compare_limits(Study *study)
{
    if (study->rows->len == 0)
        return;
    study->reference = &g_array_index(study->rows, StudyRow, study->rows->len - 1);
    for (StudyScope scope = 0; scope < STUDY_SCOPE_COUNT; scope++)
        compare_in_scope(study, scope);
}

double usual_gpu_count(const StudyRow *rows, size_t count)
{
    double usual = 0;
    for (size_t i = 0, most = 0; i < count; i++) {
        size_t alike = 0;
        for (size_t j = 0; j < count; j++)
            alike += rows[j].gpus == rows[i].gpus;
        if (alike > most || (alike == most && rows[i].gpus > usual)) {
            most = alike;
            usual = rows[i].gpus;
        }
    }
    return usual;
}

const StudyChoice *study_headline(const Study *study, StudyScope scope)
{
    double asked_pct = study->request->max_slowdown_pct;
    double limit_pct = known(asked_pct) ? asked_pct : HEADLINE_LIMIT_PCT;
    for (guint i = 0; i < study->choices->len; i++) {
        const StudyChoice *choice = &g_array_index(study->choices, StudyChoice, i);
        if (choice->scope == scope && choice->max_slowdown_pct == limit_pct)
            return choice;
    }
    return NULL;
}

char *study_conclusion(const Study *study)
{
    const StudyChoice *choice = study_headline(study, STUDY_RACKS);
    if (!choice)
        return NULL;
    if (choice->row == study->reference)
        return g_strdup_printf("Within %g%% slowdown, no limit takes less rack energy for the same "
                               "work than %.0f MHz.",
                               choice->max_slowdown_pct, study->reference->clock_mhz);
    return g_strdup_printf("Within %g%% slowdown, %.0f MHz is best: the same work takes %.1f%% "
                           "less rack energy than at %.0f MHz, and %.1f%% %s time.",
                           choice->max_slowdown_pct, choice->row->clock_mhz,
                           choice->row->cost[STUDY_RACKS].saved_pct, study->reference->clock_mhz,
                           fabs(choice->row->slowdown_pct),
                           choice->row->slowdown_pct < 0 ? "less" : "more");
}

char *study_left_out(const Study *study)
{
    GString *text = g_string_new(NULL);
    for (guint i = 0; i < study->failures->len; i++)
        g_string_append_printf(text, "%s%.0f MHz", i ? ", " : "Left out for an error: ",
                               g_array_index(study->failures, StudyFailure, i).clock_mhz);
    return g_string_free(text, text->len == 0);
}
