#include "commands/doctor/control.h"

#include "control/client.h"
#include "results/checklist.h"

#include <unistd.h>

void examine_knobs(GPtrArray *findings, const char *subject, const Gpu *gpu, const char *sysroot)
{
    static const Knob TUNABLE[] = {KNOB_CLOCK, KNOB_POWER_CAP};
    for (size_t i = 0; i < G_N_ELEMENTS(TUNABLE); i++) {
        const struct KnobInfo *knob = &KNOBS[TUNABLE[i]];
        KnobState state;
        g_autoptr(GError) error = NULL;
        if (actuator_inspect(gpu, sysroot, TUNABLE[i], &state, &error))
            checklist_add(findings, subject, VERDICT_OK, NULL, "its %s ranges from %g to %g %s",
                          knob->title, state.least, state.most, knob->unit);
        else
            checklist_add(findings, subject, VERDICT_LIMITED, NULL, "its %s cannot be set: %s",
                          knob->title, error->message);
    }
}

void examine_control(GPtrArray *findings)
{
    g_autofree char *path = guardian_path();
    g_autofree char *line = guardian_sudoers_line();
    g_autofree char *fix =
        g_strdup_printf("If sudo refuses, this sudoers line allows just that: %s", line);
    if (!path)
        checklist_add(findings, "Control", VERDICT_LIMITED, "Install it with 'cmake --install'.",
                      "gpugauge-guardian is missing, so no setting can be changed");
    else if (geteuid() != 0)
        checklist_add(findings, "Control", VERDICT_OK, fix,
                      "settings are changed by a guardian that sudo starts");
    g_autoptr(GPtrArray) left = guardian_abandoned_gpus();
    for (guint i = 0; i < left->len; i++)
        checklist_add(findings, "Control", VERDICT_BROKEN, "Run 'gpugauge restore'.",
                      "a run that has ended left %s changed", (char *)left->pdata[i]);
}
