#include "cli/control_flags.h"

#include "base/text.h"
#include "render/style.h"
#include "slurm/allocation.h"

SettingFlags setting_flags;
char **metric_flags, *control_flag;
gboolean local_flag;

bool control_flags_hold_any(void)
{
    for (Knob knob = 0; knob < KNOB_COUNT; knob++)
        if (setting_flags.value[knob])
            return true;
    return false;
}

/* Under salloc the job runs elsewhere, so an idle GPU here would pass for the job's. */
static bool check_node(const Invocation *call, ExperimentNeeds needs, GError **error)
{
    bool on_login_node = allocation_spans_nodes() && !allocation_is_here();
    if (!on_login_node || call->gpus || local_flag || !(needs.is_experiment || needs.knobs))
        return true;
    return error_fail(error,
                      "this is not a node of Slurm job %s, so its GPUs are out of reach; run it on "
                      "the node with 'srun gpugauge ...', submit it with 'gpugauge sweep --slurm', "
                      "or name a GPU of this machine with --gpus",
                      allocation_job());
}

Experiment *control_flags_open_experiment(const Invocation *call, ExperimentNeeds needs,
                                          GError **error)
{
    ExperimentSpec spec = {
        .gpus = call->gpus,
        .environment = needs.environment,
        .meters = call->meters,
        .guardian = call->guardian,
        .metric_specs = metric_flags,
        .session = {.sysroot = call->sysroot,
                    .named = call->gpus != NULL,
                    .knobs = needs.knobs,
                    .tunes = needs.tunes,
                    .either = needs.either,
                    .fixed = *needs.fixed,
                    .terms = *needs.terms,
                    .notify = style_message},
        .store_path = needs.store_path,
        .all_nodes = !needs.is_experiment && !local_flag,
    };
    if (needs.is_experiment && !experiment_choose_control(&spec, control_flag, error))
        return NULL;
    if (!check_node(call, needs, error))
        return NULL;
    return experiment_open(&spec, error);
}

void control_flags_tell_saved(const Experiment *experiment, const char *store_path)
{
    if (experiment->store && experiment->id)
        style_message(SAVED_MESSAGE, experiment->id, store_path);
}

char *control_flags_as_typed(const Invocation *call)
{
    g_autofree char *gpus = text_shell_words((char *[]){"--gpus", (char *)call->gpus, NULL});
    g_autofree char *lock =
        text_shell_words((char *[]){"--restore-clock", setting_flags.put_back[KNOB_CLOCK], NULL});
    bool has_lock = setting_flags.put_back[KNOB_CLOCK];
    return g_strconcat(call->gpus ? " " : "", call->gpus ? gpus : "", has_lock ? " " : "",
                       has_lock ? lock : "", NULL);
}
