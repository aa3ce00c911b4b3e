#include "commands/tune/tune_steps.h"

/* Between the values of a knob that takes any. */
static const double CAP_STEP_W = 5, CLOCK_STEP_MHZ = 15;

bool tune_can_use(const Experiment *experiment, Knob knob)
{
    g_autoptr(GPtrArray) controls = session_controls(experiment->session);
    for (guint i = 0; i < controls->len; i++)
        if (!gpu_control_can_restore(controls->pdata[i], knob))
            return false;
    return true;
}

static bool suits_all(const GPtrArray *controls, Knob knob, double value)
{
    for (guint i = 0; i < controls->len; i++) {
        const KnobState *state = &((const GpuControl *)controls->pdata[i])->found[knob];
        if (!known(knob_snap(state, value)) || (knob == KNOB_POWER_CAP && value > state->now.high))
            return false;
    }
    return true;
}

static GArray *list_settings(const GPtrArray *controls, Knob knob)
{
    const KnobState *state = &((const GpuControl *)controls->pdata[0])->found[knob];
    double step = knob == KNOB_POWER_CAP ? CAP_STEP_W : CLOCK_STEP_MHZ;
    unsigned count = state->count ?: (unsigned)(state->most / step) + 1;
    GArray *settings = g_array_new(FALSE, FALSE, sizeof(double));
    for (unsigned i = 0; i < count; i++) {
        double value = state->count ? state->steps[i] : i * step;
        if (suits_all(controls, knob, value))
            g_array_append_val(settings, value);
    }
    return settings;
}

static bool choose_knob(Tune *tune, const Experiment *experiment, GError **error)
{
    GpuControl *first = session_first(experiment->session);
    bool may_clock = tune->knobs & KNOB_BIT(KNOB_CLOCK),
         has_clock = first->usable & KNOB_BIT(KNOB_CLOCK);
    if (may_clock && tune_can_use(experiment, KNOB_CLOCK)) {
        tune->knob = KNOB_CLOCK;
    } else if (tune->knobs & KNOB_BIT(KNOB_POWER_CAP) && tune_can_use(experiment, KNOB_POWER_CAP)) {
        tune->knob = KNOB_POWER_CAP;
        if (may_clock)
            experiment->notify(
                "tuning the power cap, since the clock %s",
                has_clock
                    ? "may be under an administrator's lock; --restore-clock says what to put back"
                    : "cannot be set");
    } else if (may_clock && has_clock && !gpu_control_can_restore(first, KNOB_CLOCK)) {
        if (!gpu_control_demand_statement(first, KNOB_CLOCK, !tune->progress, error))
            return false;
        return choose_knob(tune, experiment, error);
    } else {
        return error_fail(
            error, "the job's GPUs have no setting in common that can be changed and put back");
    }
    return true;
}

GArray *tune_choose(Tune *tune, const Experiment *experiment, double load_mhz, SearchGoal *goal,
                    GError **error)
{
    if (!choose_knob(tune, experiment, error))
        return NULL;
    g_autoptr(GPtrArray) controls = session_controls(experiment->session);
    g_ptr_array_set_size(tune->gpus, 0);
    for (guint i = 0; i < controls->len; i++)
        g_ptr_array_add(tune->gpus, (void *)((const GpuControl *)controls->pdata[i])->gpu);
    GArray *settings = list_settings(controls, tune->knob);
    bool by_clock = tune->knob == KNOB_CLOCK;
    *goal = (SearchGoal){
        .knob = by_clock ? SEARCH_CLOCK : SEARCH_POWER_CAP,
        .settings = (const double *)settings->data,
        .count = settings->len,
        .baseline = by_clock ? load_mhz
                             : session_first(experiment->session)->found[KNOB_POWER_CAP].now.high,
        .max_slowdown_pct = tune->max_slowdown_pct,
        .objective = tune->objective,
    };
    return settings;
}

bool tune_drop_clock(Tune *tune, const Experiment *experiment, const char *why)
{
    if (tune->knob != KNOB_CLOCK || !(tune->knobs & KNOB_BIT(KNOB_POWER_CAP)) ||
        !tune_can_use(experiment, KNOB_POWER_CAP))
        return false;
    experiment->notify("%s; tuning the power cap instead", why);
    tune->knobs = KNOB_BIT(KNOB_POWER_CAP);
    return true;
}

Settings tune_settings(const Tune *tune, double setting)
{
    Settings settings = settings_baseline();
    if (setting != SEARCH_BASELINE)
        settings.value[tune->knob] = setting;
    return settings;
}
