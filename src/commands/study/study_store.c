#include "commands/study/study_store.h"

#include "commands/study/verdict.h"

static RunRecord blank_run(double clock_mhz)
{
    return (RunRecord){.point = {clock_mhz, NAN, NAN, NULL},
                       .role = "measure",
                       .started_unix_s = NAN,
                       .span_s = NAN,
                       .executions = 1,
                       .time_s = NAN,
                       .gpu_energy_j = NAN,
                       .host_energy_j = NAN,
                       .total_energy_j = NAN,
                       .energy_error_j = NAN,
                       .measured_clock_mhz = NAN};
}

static bool add_row(const Study *study, const StudyRow *row, Store *store, gint64 id,
                    GError **error)
{
    const StudyRow *reference = study->reference;
    double work = reference->work_per_s * (reference->window.to_s - reference->window.from_s);
    /* report divides a metric by the power of all nodes, so it must be that of all nodes too. */
    MetricRecord metrics[STUDY_METRIC_LIMIT];
    for (size_t m = 0; m < study->request->metric_count; m++)
        metrics[m] = (MetricRecord){
            study->request->metric_names[m],
            m == study->request->work_metric ? row->work_per_s : row->metrics[m].mean * row->nodes};
    RunRecord run = blank_run(row->clock_mhz);
    run.started_unix_s = row->window.from_s;
    run.span_s = row->window.to_s - row->window.from_s;
    run.time_s = work / row->work_per_s;
    run.gpu_energy_j = work * row->cost[STUDY_GPUS].energy_per_work_j;
    run.total_energy_j = work * row->cost[STUDY_RACKS].energy_per_work_j;
    run.energy_covers = "the racks";
    run.metrics = metrics;
    run.metric_count = study->request->metric_count;
    return store_add_run(store, id, &run, error);
}

bool study_store(const Study *study, const char *path, gint64 *id, GError **error)
{
    g_autofree char *folder = g_get_current_dir(), *sentence = study_conclusion(study);
    ExperimentRecord experiment = {.kind = "study",
                                   .command = study->request->args,
                                   .folder = folder,
                                   .host = g_get_host_name(),
                                   .version = GPUGAUGE_VERSION,
                                   .planned_runs = study->rows->len + study->failures->len};
    g_autoptr(Store) store = store_open(path, true, error);
    if (!store || !store_begin_experiment(store, &experiment, id, error))
        return false;
    for (guint i = 0; i < study->rows->len; i++)
        if (!add_row(study, &g_array_index(study->rows, StudyRow, i), store, *id, error))
            return false;
    for (guint i = 0; i < study->failures->len; i++) {
        const StudyFailure *failure = &g_array_index(study->failures, StudyFailure, i);
        RunRecord run = blank_run(failure->clock_mhz);
        run.outcome = OUTCOME_FAILED;
        run.exit_status = ERROR_FAILED;
        run.message = failure->message;
        if (!store_add_run(store, *id, &run, error))
            return false;
    }
    return store_finish_experiment(store, *id, sentence, NULL, error);
}
