#include "commands/run/repeat.h"

#include "experiment/experiment_writer.h"

static bool snap_all(const Lab *lab, Settings *settings, GError **error)
{
    for (Knob knob = 0; knob < KNOB_COUNT; knob++) {
        double wanted = settings->value[knob];
        if (!lab_snap(lab, knob, &settings->value[knob], error))
            return false;
        if (known(wanted) && wanted != settings->value[knob])
            lab->notify("the nearest %s to %g that the GPU can take is %g %s", KNOBS[knob].title,
                        wanted, settings->value[knob], KNOBS[knob].unit);
    }
    return true;
}

/* False when the repeats are over. */
static bool run_once(Lab *lab, Series *series, const JobSpec *job, Settings *settings, int block,
                     bool is_last, GError **error)
{
    Place place = {block < 0 ? settings_as_found() : *settings, NULL, "measure", MAX(block, 0)};
    Run *run = lab_measure(lab, &(RunSpec){.job = *job}, &place.settings, &series->usage, error);
    if (!run)
        return false;
    bool sound = series_add(series, run, block < 0, is_last);
    if (sound && block == -1 && lab->hold && !hold_adopt(lab->hold, &series->usage, true, error))
        return false;
    if (!snap_all(lab, settings, error))
        return false;
    place.settings = *settings;
    return (block < 0 || keeper_add(lab, &place, run, &series->usage, error)) && sound;
}

Series *repeat_run(Lab *lab, const JobSpec *job, Settings *settings, unsigned warmups,
                   unsigned repeats, GError **error)
{
    if (lab->hold && warmups == 0 && repeats > 1 && !hold_is_ready(lab->hold)) {
        lab->notify("an untouched warm-up comes first, to show the job's GPUs and their clocks");
        warmups = 1;
    }
    g_autofree char *held = settings_text(settings),
                    *plan = g_strdup_printf("%u runs, %s", repeats, held);
    Intent intent = {.kind = "run",
                     .command = job->argv,
                     .plan = plan,
                     .planned_runs = repeats,
                     .outlasts_store = true};
    if (!keeper_begin(lab, &intent, NULL, error))
        return NULL;

    g_autoptr(Series) series = series_new(lab->rig);
    g_autoptr(GError) failure = NULL;
    int block = -(int)warmups;
    while (block < (int)repeats &&
           run_once(lab, series, job, settings, block, block + 1 == (int)repeats, &failure))
        block++;
    if (!failure && lab_restore(lab, &failure) && block == (int)repeats)
        keeper_finish_held(lab, settings, &failure);
    if (failure && series->runs->len == 0) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return NULL;
    }
    /* What has been measured is still worth showing. */
    if (failure) {
        lab->notify("%s", failure->message);
        series->status = error_exit_status(failure);
    }
    if (lab->has_lost_store)
        series->status = series->status ?: ERROR_FAILED;
    return g_steal_pointer(&series);
}
