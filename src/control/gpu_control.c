#include "control/gpu_control.h"

#include "base/clock.h"
#include "base/io.h"
#include "device/throttle.h"
#include "job/accumulator.h"

#include <unistd.h>

/* Samples this soon after a change may be from before it. */
static const double TAKES_EFFECT_S = 0.015;

/* A clock that is held may show this share, or a step or so, from the request. */
static const double CLOCK_SLACK = 0.01, CLOCK_SLACK_MHZ = 8;

/* A locked clock may sag by a few steps as the chip warms, but not go astray by the larger share.
 */
static const double SAG = 0.04, ASTRAY = 0.1;
enum { SAMPLES_TO_BE_SURE = 5 };

void grip_init(Grip *grip, const Gpu *gpu, const Terms *terms)
{
    *grip = (Grip){.gpu = gpu,
                   .terms = *terms,
                   .applied = settings_as_found(),
                   .highest_mhz = NAN,
                   .first_busy_s = NAN};
}

bool grip_blame(const Grip *grip, GError **error)
{
    g_prefix_error(error, "GPU %d (%s): ", grip->gpu->index, gpu_name(grip->gpu));
    return false;
}

bool grip_inspect(Grip *grip, const char *sysroot, KnobSet knobs, bool any, GError **error)
{
    if (grip->gpu->reading.state == GPU_LOST)
        return error_fail(error, "%s", grip->gpu->reading.problem) || grip_blame(grip, error);
    g_autoptr(GString) causes = g_string_new("");
    grip->usable = 0;
    for (Knob knob = 0; knob < KNOB_COUNT; knob++) {
        g_autoptr(GError) cause = NULL;
        if (knobs & KNOB_BIT(knob) &&
            actuator_inspect(grip->gpu, sysroot, knob, &grip->found[knob], &cause))
            grip->usable |= KNOB_BIT(knob);
        if (cause)
            g_string_append_printf(causes, "%sits %s cannot be set: %s",
                                   causes->len ? ". And " : "", KNOBS[knob].title, cause->message);
    }
    return grip->usable == knobs || (any && grip->usable) || error_fail(error, "%s", causes->str) ||
           grip_blame(grip, error);
}

bool grip_snap(const Grip *grip, Knob knob, double wanted, double *value, GError **error)
{
    const KnobState *state = &grip->found[knob];
    *value = knob_snap(state, wanted);
    /* The guardian would refuse it too, but only when its turn came. */
    if (knob == KNOB_POWER_CAP && grip->taken && *value > state->now.high && getuid() != 0)
        return error_fail(error, "only root may raise its power cap above %g W", state->now.high) ||
               grip_blame(grip, error);
    return known(*value) ||
           error_usage(error, "its %s goes from %g to %g %s, so %g is out of range",
                       KNOBS[knob].title, state->least, state->most, KNOBS[knob].unit, wanted) ||
           grip_blame(grip, error);
}

/* A clock that another gpugauge has set says nothing of the GPU as it was found. */
static bool is_under_another(const Grip *grip)
{
    g_autoptr(GPtrArray) keys = grip->taken ? NULL : guardian_journalled_gpus();
    return keys &&
           g_ptr_array_find_with_equal_func(keys, actuator_key(grip->gpu), g_str_equal, NULL);
}

void grip_observe(Grip *grip)
{
    const Reading *reading = &grip->gpu->reading;
    double mhz = reading->value[METRIC_CLOCK], reasons = reading->value[METRIC_THROTTLE];
    double locked_mhz = grip->applied.value[KNOB_CLOCK];
    if (!known(mhz) || reading->at_s < grip->applied_at_s + TAKES_EFFECT_S)
        return;
    if (!known(locked_mhz) && !(mhz <= grip->highest_mhz) && !is_under_another(grip))
        grip->highest_mhz = mhz;
    if (!watch_is_busy(reading))
        return;
    bool slowed = !known(reasons) || (unsigned)reasons & THROTTLE_SLOWING;
    grip->first_busy_s = fmin(grip->first_busy_s, reading->at_s);
    spread_add(&grip->clock_mhz, mhz);
    spread_add(&grip->mem_clock_mhz, reading->value[METRIC_MEM_CLOCK]);
    grip->slowed |= slowed;
    grip->on_target += fabs(mhz - locked_mhz) <= CLOCK_SLACK_MHZ;
    grip->astray = !slowed && fabs(mhz / locked_mhz - 1) > ASTRAY ? grip->astray + 1 : 0;
}

bool grip_is_overruled(const Grip *grip)
{
    return !grip->found[KNOB_CLOCK].readable && grip->on_target >= SAMPLES_TO_BE_SURE &&
           grip->astray >= SAMPLES_TO_BE_SURE;
}

bool grip_can_restore(Grip *grip, Knob knob)
{
    Terms *terms = &grip->terms;
    if (knob == KNOB_CLOCK && !(terms->stated & KNOB_BIT(knob)) &&
        grip->highest_mhz >= grip->found[knob].top) {
        terms->put_back[knob] = KNOB_UNLOCKED;
        terms->stated |= KNOB_BIT(knob);
    }
    return grip->usable & KNOB_BIT(knob) &&
           (grip->found[knob].readable || terms->stated & KNOB_BIT(knob));
}

bool grip_demand_statement(Grip *grip, Knob knob, bool may_ask, GError **error)
{
    g_autofree char *evidence =
        knob != KNOB_CLOCK
            ? g_strdup("")
            : g_strdup_printf(", and it reached only %s of its top %g MHz",
                              units_fixed(grip->highest_mhz, 0, "").text, grip->found[knob].top);
    char answer[64] = "";
    if (may_ask && isatty(STDIN_FILENO) && isatty(STDERR_FILENO)) {
        fprintf(stderr,
                "GPU %d: a lock on its %s cannot be read back%s, so an administrator may have set "
                "one.\n"
                "What is to be put back: none, or MIN[,MAX] in MHz? Enter alone stops: ",
                grip->gpu->index, KNOBS[knob].title, evidence);
        if (io_read_answer(answer, sizeof answer) && *g_strstrip(answer)) {
            grip->terms.stated |= KNOB_BIT(knob);
            return knob_parse_lock(knob, answer, &grip->terms.put_back[knob], error);
        }
    }
    error_set(error, (ErrorCode)GRIP_NEEDS_STATEMENT,
              "a lock on its %s cannot be read back%s, so an administrator's may be in place. "
              "Say what to put back with %s none|MIN[,MAX]",
              KNOBS[knob].title, evidence, KNOBS[knob].restore_option);
    return grip_blame(grip, error);
}

static bool apply_knob(Grip *grip, Guardian *guardian, Knob knob, double wanted, GError **error)
{
    double value = NAN, *applied = &grip->applied.value[knob];
    if (known(wanted) && !grip_snap(grip, knob, wanted, &value, error))
        return false;
    if (value == *applied || (!known(value) && !known(*applied)))
        return true;
    const KnobValue *put_back =
        grip->terms.stated & KNOB_BIT(knob) ? &grip->terms.put_back[knob] : NULL;
    *applied = value;
    if (!guardian || guardian_set(guardian, actuator_key(grip->gpu), knob, value, put_back, error))
        return true;
    *applied = INFINITY; /* so that whatever is asked for next is sent */
    if (known(value))
        g_prefix_error(error, "its %s was to be %s, but ", KNOBS[knob].title,
                       knob_label(knob, &(KnobValue){value, value, ""}).text);
    return grip_blame(grip, error);
}

bool grip_apply(Grip *grip, Guardian *guardian, const Settings *settings, GError **error)
{
    bool applied = true;
    for (Knob knob = 0; applied && knob < KNOB_COUNT; knob++)
        applied = apply_knob(grip, guardian, knob, settings->value[knob], error);
    grip->applied_at_s = clock_now_s();
    grip->clock_mhz = grip->mem_clock_mhz = (Spread){0};
    grip->on_target = grip->astray = 0;
    grip->slowed = false;
    return applied;
}

static char *check_clock(const Grip *grip, Knob knob, const Spread *seen, bool may_be_lower)
{
    double wanted = grip->applied.value[knob], measured = spread_mean(seen);
    if (measured > wanted + fmax(CLOCK_SLACK * wanted, CLOCK_SLACK_MHZ) ||
        (!may_be_lower && measured < wanted * (1 - SAG)))
        return g_strdup_printf("GPU %d ran at %.0f MHz under load, not at a %s of %g",
                               grip->gpu->index, measured, KNOBS[knob].title, wanted);
    return NULL;
}

/* A clock under the request is no fault where the request is a ceiling, or power or heat slowed it.
 */
char *grip_complaint(const Grip *grip)
{
    return check_clock(grip, KNOB_CLOCK, &grip->clock_mhz,
                       grip->slowed || grip->found[KNOB_CLOCK].ceiling_only)
               ?: check_clock(grip, KNOB_MEM_CLOCK, &grip->mem_clock_mhz, true);
}

char *grip_reread(const Grip *grip, const char *sysroot)
{
    for (Knob knob = 0; knob < KNOB_COUNT; knob++) {
        double expected = known(grip->applied.value[knob]) ? grip->applied.value[knob]
                                                           : grip->found[knob].now.high;
        KnobState state;
        if (grip->usable & KNOB_BIT(knob) && known(grip->found[knob].now.high) &&
            actuator_inspect(grip->gpu, sysroot, knob, &state, NULL) &&
            fabs(state.now.high - expected) > 1e-3)
            return g_strdup_printf("someone changed the %s of GPU %d to %s", KNOBS[knob].title,
                                   grip->gpu->index, knob_label(knob, &state.now).text);
    }
    return NULL;
}
