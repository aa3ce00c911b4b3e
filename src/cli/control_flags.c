#include "cli/control_flags.h"

#include "base/text.h"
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

Lab *control_flags_open_lab(const Invocation *call, KnobSet knobs, bool either,
                            const Settings *fixed, const Terms *terms, const char *store_path,
                            GError **error)
{
    LabSpec spec = {
        .gpus = call->gpus,
        .meters = call->meters,
        .guardian = call->guardian,
        .figure_specs = metric_flags,
        .hold = {call->sysroot, call->gpus != NULL, knobs, either, *fixed, *terms, style_message},
        .store_path = store_path,
    };
    return lab_open(&spec, error);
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
