#include "commands/tune/tune_steps.h"

/* Between the values of a knob that takes any. */
static const double CAP_STEP_W = 5, CLOCK_STEP_MHZ = 15;

bool tune_can_use(const Lab *lab, Knob knob)
{
    g_autoptr(GPtrArray) grips = hold_grips(lab->hold);
    for (guint i = 0; i < grips->len; i++)
        if (!grip_can_restore(grips->pdata[i], knob))
            return false;
    return true;
}

static bool suits_all(const GPtrArray *grips, Knob knob, double value)
{
    for (guint i = 0; i < grips->len; i++) {
        const KnobState *state = &((const Grip *)grips->pdata[i])->found[knob];
        if (!known(knob_snap(state, value)) || (knob == KNOB_POWER_CAP && value > state->now.high))
            return false;
    }
    return true;
}

static GArray *list_settings(const GPtrArray *grips, Knob knob)
{
    const KnobState *state = &((const Grip *)grips->pdata[0])->found[knob];
    double step = knob == KNOB_POWER_CAP ? CAP_STEP_W : CLOCK_STEP_MHZ;
    unsigned count = state->count ?: (unsigned)(state->most / step) + 1;
    GArray *settings = g_array_new(FALSE, FALSE, sizeof(double));
    for (unsigned i = 0; i < count; i++) {
        double value = state->count ? state->steps[i] : i * step;
        if (suits_all(grips, knob, value))
            g_array_append_val(settings, value);
    }
    return settings;
}

static bool choose_knob(Tune *tune, const Lab *lab, GError **error)
{
    Grip *first = hold_first(lab->hold);
    bool may_clock = tune->knobs & KNOB_BIT(KNOB_CLOCK),
         has_clock = first->usable & KNOB_BIT(KNOB_CLOCK);
    if (may_clock && tune_can_use(lab, KNOB_CLOCK)) {
        tune->knob = KNOB_CLOCK;
    } else if (tune->knobs & KNOB_BIT(KNOB_POWER_CAP) && tune_can_use(lab, KNOB_POWER_CAP)) {
        tune->knob = KNOB_POWER_CAP;
        if (may_clock)
            lab->notify(
                "tuning the power cap, since the clock %s",
                has_clock
                    ? "may be under an administrator's lock; --restore-clock says what to put back"
                    : "cannot be set");
    } else if (may_clock && has_clock && !grip_can_restore(first, KNOB_CLOCK)) {
        if (!grip_demand_statement(first, KNOB_CLOCK, !tune->progress, error))
            return false;
        return choose_knob(tune, lab, error);
    } else {
        return error_fail(
            error, "the job's GPUs have no setting in common that can be changed and put back");
    }
    return true;
}

GArray *tune_choose(Tune *tune, const Lab *lab, double load_mhz, SearchGoal *goal, GError **error)
{
    if (!choose_knob(tune, lab, error))
        return NULL;
    g_autoptr(GPtrArray) grips = hold_grips(lab->hold);
    g_ptr_array_set_size(tune->gpus, 0);
    for (guint i = 0; i < grips->len; i++)
        g_ptr_array_add(tune->gpus, (void *)((const Grip *)grips->pdata[i])->gpu);
    GArray *settings = list_settings(grips, tune->knob);
    bool by_clock = tune->knob == KNOB_CLOCK;
    *goal = (SearchGoal){
        .knob = by_clock ? SEARCH_CLOCK : SEARCH_POWER_CAP,
        .settings = (const double *)settings->data,
        .count = settings->len,
        .as_found = by_clock ? load_mhz : hold_first(lab->hold)->found[KNOB_POWER_CAP].now.high,
        .max_slowdown_pct = tune->max_slowdown_pct,
        .objective = tune->objective,
    };
    return settings;
}

bool tune_drop_clock(Tune *tune, const Lab *lab, const char *why)
{
    if (tune->knob != KNOB_CLOCK || !(tune->knobs & KNOB_BIT(KNOB_POWER_CAP)) ||
        !tune_can_use(lab, KNOB_POWER_CAP))
        return false;
    lab->notify("%s; tuning the power cap instead", why);
    tune->knobs = KNOB_BIT(KNOB_POWER_CAP);
    return true;
}

Settings tune_settings(const Tune *tune, double setting)
{
    Settings settings = settings_as_found();
    if (setting != SEARCH_BASELINE)
        settings.value[tune->knob] = setting;
    return settings;
}
