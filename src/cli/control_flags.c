#include "cli/control_flags.h"

#include "render/style.h"

SettingFlags setting_flags;
char **metric_flags;

bool control_flags_hold_any(void)
{
    for (Knob knob = 0; knob < KNOB_COUNT; knob++)
        if (setting_flags.value[knob])
            return true;
    return false;
}

Lab *control_flags_open_lab(const Invocation *call, KnobSet knobs, const Settings *fixed,
                            const Terms *terms, const char *store_path, GError **error)
{
    LabSpec spec = {
        .gpus = call->gpus,
        .meters = call->meters,
        .guardian = call->guardian,
        .figure_specs = metric_flags,
        .hold = {call->sysroot, call->gpus != NULL, knobs, *fixed, *terms, style_message},
        .store_path = store_path,
    };
    return lab_open(&spec, error);
}
