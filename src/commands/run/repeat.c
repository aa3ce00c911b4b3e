#include "commands/run/repeat.h"

#include "experiment/experiment_writer.h"

static bool snap_all(const Experiment *experiment, Settings *settings, GError **error)
{
    for (Knob knob = 0; knob < KNOB_COUNT; knob++) {
        double wanted = settings->value[knob];
        if (!experiment_snap(experiment, knob, &settings->value[knob], error))
            return false;
        if (known(wanted) && wanted != settings->value[knob])
            experiment->notify("the nearest %s to %g that the GPU can take is %g %s",
                               KNOBS[knob].title, wanted, settings->value[knob], KNOBS[knob].unit);
    }
    return true;
}

/* False when the repeats are over. */
static bool run_once(Experiment *experiment, Series *series, const RunSpec *spec,
                     Settings *settings, int block, bool is_last, GError **error)
{
    Place place = {block < 0 ? settings_as_found() : *settings, NULL, "measure", MAX(block, 0)};
    Run *run = experiment_measure(experiment, spec, &place.settings, &series->usage, error);
    if (!run)
        return false;
    bool sound = series_add(series, run, block < 0, is_last);
    if (sound && block == -1 && experiment->session &&
        !session_adopt(experiment->session, &series->usage, true, error))
        return false;
    if (!snap_all(experiment, settings, error))
        return false;
    place.settings = *settings;
    return (block < 0 || experiment_add_run(experiment, &place, run, &series->usage, error)) &&
           sound;
}

Series *repeat_run(Experiment *experiment, const RunSpec *spec, Settings *settings,
                   unsigned warmups, unsigned repeats, GError **error)
{
    if (experiment->session && warmups == 0 && repeats > 1 &&
        !session_is_ready(experiment->session)) {
        experiment->notify(
            "an untouched warm-up comes first, to show the job's GPUs and their clocks");
        warmups = 1;
    }
    g_autofree char *held = settings_text(settings),
                    *plan = g_strdup_printf("%u runs, %s", repeats, held);
    Intent intent = {.kind = "run",
                     .command = spec->job.argv,
                     .plan = plan,
                     .planned_runs = repeats,
                     .outlasts_store = true};
    if (!experiment_begin(experiment, &intent, NULL, error))
        return NULL;

    g_autoptr(Series) series = series_new(experiment->sensors);
    g_autoptr(GError) failure = NULL;
    int block = -(int)warmups;
    while (block < (int)repeats &&
           run_once(experiment, series, spec, settings, block, block + 1 == (int)repeats, &failure))
        block++;
    if (!failure && experiment_restore(experiment, &failure) && block == (int)repeats)
        experiment_finish_held(experiment, settings, &failure);
    if (failure && series->runs->len == 0) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return NULL;
    }
    /* What has been measured is still worth showing. */
    if (failure) {
        experiment->notify("%s", failure->message);
        series->status = error_exit_status(failure);
    }
    if (experiment->has_lost_store)
        series->status = series->status ?: ERROR_FAILED;
    return g_steal_pointer(&series);
}
