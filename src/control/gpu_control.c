#include "control/gpu_control.h"

#include "base/clock.h"
#include "base/io.h"
#include "device/throttle.h"

#include <unistd.h>

/* Samples this soon after a change may be from before it. */
static const double TAKES_EFFECT_S = 0.015;

/* A clock that is held may show this share, or a step or so, from the request. */
static const double CLOCK_SLACK = 0.01, CLOCK_SLACK_MHZ = 8;

/* A locked clock may sag by a few steps as the chip warms, but not go astray by the larger share.
 */
static const double SAG = 0.04, ASTRAY = 0.1;
enum { SAMPLES_TO_BE_SURE = 5 };

void gpu_control_init(GpuControl *control, const Gpu *gpu, const Terms *terms)
{
    *control = (GpuControl){.gpu = gpu,
                            .terms = *terms,
                            .applied = settings_baseline(),
                            .highest_mhz = NAN,
                            .first_busy_s = NAN};
}

bool gpu_control_blame(const GpuControl *control, GError **error)
{
    g_prefix_error(error, "GPU %d (%s): ", control->gpu->index, gpu_name(control->gpu));
    return false;
}

bool gpu_control_fail(const GpuControl *control, GError **error, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_propagate_error(error, g_error_new_valist(GPUGAUGE_ERROR, ERROR_FAILED, format, args));
    va_end(args);
    return gpu_control_blame(control, error);
}

bool gpu_control_inspect(GpuControl *control, const char *sysroot, KnobSet knobs, bool any,
                         GError **error)
{
    if (control->gpu->reading.state == GPU_LOST)
        return gpu_control_fail(control, error, "%s", control->gpu->reading.problem);
    g_autoptr(GString) causes = g_string_new("");
    control->usable = 0;
    for (Knob knob = 0; knob < KNOB_COUNT; knob++) {
        g_autoptr(GError) cause = NULL;
        if (knobs & KNOB_BIT(knob) &&
            actuator_inspect(control->gpu, sysroot, knob, &control->found[knob], &cause))
            control->usable |= KNOB_BIT(knob);
        if (cause)
            g_string_append_printf(causes, "%sits %s cannot be set: %s",
                                   causes->len ? ". And " : "", KNOBS[knob].title, cause->message);
    }
    if (control->usable == knobs || (any && control->usable))
        return true;
    return gpu_control_fail(control, error, "%s", causes->str);
}

bool gpu_control_snap(const GpuControl *control, Knob knob, double wanted, double *value,
                      GError **error)
{
    const KnobState *state = &control->found[knob];
    *value = knob_snap(state, wanted);
    /* The guardian would refuse it too, but only when its turn came. */
    if (knob == KNOB_POWER_CAP && control->taken && *value > state->now.high && getuid() != 0)
        return gpu_control_fail(control, error, "only root may raise its power cap above %g W",
                                state->now.high);
    if (known(*value))
        return true;
    error_set(error, ERROR_USAGE, "its %s goes from %g to %g %s, so %g is out of range",
              KNOBS[knob].title, state->least, state->most, KNOBS[knob].unit, wanted);
    return gpu_control_blame(control, error);
}

/* A clock that another gpugauge has set says nothing of the baseline. */
static bool is_under_another(const GpuControl *control)
{
    g_autoptr(GPtrArray) keys = control->taken ? NULL : guardian_journalled_gpus();
    return keys &&
           g_ptr_array_find_with_equal_func(keys, actuator_key(control->gpu), g_str_equal, NULL);
}

void gpu_control_observe(GpuControl *control)
{
    const Reading *reading = &control->gpu->reading;
    double mhz = reading->value[METRIC_CLOCK], reasons = reading->value[METRIC_THROTTLE];
    double locked_mhz = control->applied.value[KNOB_CLOCK];
    if (!known(mhz) || reading->at_s < control->applied_at_s + TAKES_EFFECT_S)
        return;
    bool is_highest = !known(control->highest_mhz) || mhz > control->highest_mhz;
    if (!known(locked_mhz) && is_highest && !is_under_another(control))
        control->highest_mhz = mhz;
    if (!reading_is_busy(reading))
        return;
    bool slowed = !known(reasons) || (unsigned)reasons & THROTTLE_SLOWING;
    control->first_busy_s = min_known(control->first_busy_s, reading->at_s);
    spread_add(&control->clock_mhz, mhz);
    spread_add(&control->mem_clock_mhz, reading->value[METRIC_MEM_CLOCK]);
    control->slowed |= slowed;
    control->on_target += fabs(mhz - locked_mhz) <= CLOCK_SLACK_MHZ;
    control->astray = !slowed && fabs(mhz / locked_mhz - 1) > ASTRAY ? control->astray + 1 : 0;
}

bool gpu_control_is_overruled(const GpuControl *control)
{
    return !control->found[KNOB_CLOCK].readable && control->on_target >= SAMPLES_TO_BE_SURE &&
           control->astray >= SAMPLES_TO_BE_SURE;
}

bool gpu_control_can_restore(GpuControl *control, Knob knob)
{
    Terms *terms = &control->terms;
    if (knob == KNOB_CLOCK && !(terms->stated & KNOB_BIT(knob)) &&
        control->highest_mhz >= control->found[knob].top) {
        terms->put_back[knob] = KNOB_UNLOCKED;
        terms->stated |= KNOB_BIT(knob);
    }
    return control->usable & KNOB_BIT(knob) &&
           (control->found[knob].readable || terms->stated & KNOB_BIT(knob));
}

bool gpu_control_demand_statement(GpuControl *control, Knob knob, bool may_ask, GError **error)
{
    g_autofree char *evidence = knob != KNOB_CLOCK
                                    ? g_strdup("")
                                    : g_strdup_printf(", and it reached only %s of its top %g MHz",
                                                      units_fixed(control->highest_mhz, 0, "").text,
                                                      control->found[knob].top);
    char answer[64] = "";
    if (may_ask && isatty(STDIN_FILENO) && isatty(STDERR_FILENO)) {
        fprintf(stderr,
                "GPU %d: a lock on its %s cannot be read back%s, so an administrator may have set "
                "one.\n"
                "What is to be put back: none, or MIN[,MAX] in MHz? Enter alone stops: ",
                control->gpu->index, KNOBS[knob].title, evidence);
        if (io_read_answer(answer, sizeof answer) && *g_strstrip(answer)) {
            control->terms.stated |= KNOB_BIT(knob);
            return knob_parse_lock(knob, answer, &control->terms.put_back[knob], error);
        }
    }
    error_set(error, (ErrorCode)GPU_CONTROL_NEEDS_STATEMENT,
              "a lock on its %s cannot be read back%s, so an administrator's may be in place. "
              "Say what to put back with %s none|MIN[,MAX]",
              KNOBS[knob].title, evidence, KNOBS[knob].restore_option);
    return gpu_control_blame(control, error);
}

static bool apply_knob(GpuControl *control, Guardian *guardian, Knob knob, double wanted,
                       GError **error)
{
    double value = NAN, *applied = &control->applied.value[knob];
    if (known(wanted) && !gpu_control_snap(control, knob, wanted, &value, error))
        return false;
    if (value == *applied || (!known(value) && !known(*applied)))
        return true;
    const KnobValue *put_back =
        control->terms.stated & KNOB_BIT(knob) ? &control->terms.put_back[knob] : NULL;
    *applied = value;
    if (!guardian ||
        guardian_set(guardian, actuator_key(control->gpu), knob, value, put_back, error))
        return true;
    *applied = INFINITY; /* so that whatever is asked for next is sent */
    if (known(value))
        g_prefix_error(error, "its %s was to be %s, but ", KNOBS[knob].title,
                       knob_label(knob, &(KnobValue){value, value, ""}).text);
    return gpu_control_blame(control, error);
}

bool gpu_control_apply(GpuControl *control, Guardian *guardian, const Settings *settings,
                       GError **error)
{
    bool applied = true;
    for (Knob knob = 0; applied && knob < KNOB_COUNT; knob++)
        applied = apply_knob(control, guardian, knob, settings->value[knob], error);
    control->applied_at_s = clock_now_s();
    control->clock_mhz = control->mem_clock_mhz = (Spread){0};
    control->on_target = control->astray = 0;
    control->slowed = false;
    return applied;
}

static char *check_clock(const GpuControl *control, Knob knob, const Spread *seen,
                         bool may_be_lower)
{
    double wanted = control->applied.value[knob], measured = spread_mean(seen);
    if (measured > wanted + fmax(CLOCK_SLACK * wanted, CLOCK_SLACK_MHZ) ||
        (!may_be_lower && measured < wanted * (1 - SAG)))
        return g_strdup_printf("GPU %d ran at %.0f MHz under load, not at a %s of %g",
                               control->gpu->index, measured, KNOBS[knob].title, wanted);
    return NULL;
}

/* A clock under the request is no fault where the request is a ceiling, or power or heat slowed it.
 */
char *gpu_control_complaint(const GpuControl *control)
{
    return check_clock(control, KNOB_CLOCK, &control->clock_mhz,
                       control->slowed || control->found[KNOB_CLOCK].ceiling_only)
               ?: check_clock(control, KNOB_MEM_CLOCK, &control->mem_clock_mhz, true);
}

char *gpu_control_reread(const GpuControl *control, const char *sysroot)
{
    for (Knob knob = 0; knob < KNOB_COUNT; knob++) {
        double expected = known(control->applied.value[knob]) ? control->applied.value[knob]
                                                              : control->found[knob].now.high;
        KnobState state;
        if (control->usable & KNOB_BIT(knob) && known(control->found[knob].now.high) &&
            actuator_inspect(control->gpu, sysroot, knob, &state, NULL) &&
            fabs(state.now.high - expected) > 1e-3)
            return g_strdup_printf("someone changed the %s of GPU %d to %s", KNOBS[knob].title,
                                   control->gpu->index, knob_label(knob, &state.now).text);
    }
    return NULL;
}
