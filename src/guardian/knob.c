#include "guardian/knob.h"

#include "device/metric.h"

const struct KnobInfo KNOBS[KNOB_COUNT] = {
    [KNOB_PERSISTENCE] = {"persistence_mode", "persistence mode", "", NULL},
    [KNOB_COMPUTE_MODE] = {"compute_mode", "compute mode", "", NULL},
    [KNOB_POWER_CAP] = {"power_cap_w", "power cap", "W", NULL},
    [KNOB_MEM_CLOCK] = {"mem_clock_mhz", "memory clock", "MHz", "--restore-mem-clock"},
    [KNOB_CLOCK] = {"clock_mhz", "clock", "MHz", "--restore-clock"},
};

double knob_snap(const KnobState *state, double wanted)
{
    if (!(wanted >= state->least && wanted <= state->most))
        return NAN;
    if (state->count == 0)
        return CLAMP(round(wanted), state->least, state->most);
    double nearest = state->steps[0];
    for (unsigned i = 1; i < state->count; i++)
        if (fabs(state->steps[i] - wanted) < fabs(nearest - wanted))
            nearest = state->steps[i];
    return nearest;
}

KnobValue knob_aim(const KnobState *state, const KnobValue *found, double number)
{
    KnobValue value = {number, number, ""};
    if (*state->now.mode)
        g_strlcpy(value.mode, "manual", sizeof value.mode);
    /* Some AMD chips insist that the floor is under the ceiling; `least` leaves room for that. */
    double floor = *state->now.mode ? state->least - 1 : state->least;
    if (state->ceiling_only)
        value.low = found->low < number ? found->low : floor;
    return value;
}

bool knob_is_among(const KnobValue *now, const KnobValue *values, size_t count)
{
    bool low = !known(now->low), high = !known(now->high), mode = false;
    for (size_t i = 0; i < count; i++) {
        low |= fabs(now->low - values[i].low) < 1e-4;
        high |= fabs(now->high - values[i].high) < 1e-4;
        mode |= !*values[i].mode || g_str_equal(now->mode, values[i].mode);
    }
    return low && high && mode;
}

Label knob_label(Knob knob, const KnobValue *value)
{
    if (!known(value->high))
        return units_label("%s", *value->mode ? value->mode : "no lock");
    if (knob == KNOB_PERSISTENCE)
        return units_label("%s", value->high > 0 ? "on" : "off");
    if (knob == KNOB_COMPUTE_MODE)
        return units_label("%s", metric_compute_mode_name((ComputeMode)value->high));
    if (value->low != value->high)
        return units_label("%g-%g %s", value->low, value->high, KNOBS[knob].unit);
    return units_label("%g %s", value->high, KNOBS[knob].unit);
}

bool knob_parse_lock(Knob knob, const char *text, KnobValue *value, GError **error)
{
    *value = KNOB_UNLOCKED;
    if (!g_ascii_strcasecmp(text, "none"))
        return true;
    g_auto(GStrv) ends = g_strsplit(text, ",", 2);
    if (ends[0]) {
        value->low = units_parse_number(ends[0]);
        value->high = units_parse_number(ends[1] ?: ends[0]);
    }
    if (!(value->low >= 0 && value->high >= value->low && value->high > 0))
        return error_usage(error, "%s: '%s' is not none, MHZ or MIN,MAX",
                           KNOBS[knob].restore_option, text);
    return true;
}

Knob knob_named(const char *key)
{
    Knob knob = 0;
    while (knob < KNOB_COUNT && g_strcmp0(key, KNOBS[knob].key) != 0)
        knob++;
    return knob;
}
