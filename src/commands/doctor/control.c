#include "commands/doctor/control.h"

#include "control/statement.h"
#include "device/domain.h"
#include "results/checklist.h"

#include <unistd.h>

static void examine_put_back(GPtrArray *findings, const char *subject, const GpuControl *control)
{
    const Statement *statement = &control->statements[KNOB_CLOCK];
    Doubt doubt = gpu_control_put_back(control, KNOB_CLOCK).doubt;
    if (statement->source != SOURCE_NONE && doubt == DOUBT_NONE) {
        checklist_add(findings, subject, VERDICT_OK, NULL,
                      "its clock is put back to %s, as %s says",
                      knob_label(KNOB_CLOCK, &statement->lock).text,
                      conf_file_path(control->conf, statement->source));
        return;
    }
    g_autofree char *reason = statement_reason(control, KNOB_CLOCK);
    g_autofree char *advice = statement_advice(control, KNOB_CLOCK);
    if (statement_is_foreseen(control, KNOB_CLOCK))
        checklist_add(findings, subject, VERDICT_LIMITED, advice,
                      "its clock is not set until you say what to put back: %s", reason);
    else if (doubt == DOUBT_UNSEEN_FLOOR)
        checklist_add(findings, subject, VERDICT_OK, advice, "its clock can be set, but %s",
                      reason);
    else
        checklist_add(findings, subject, VERDICT_OK, doubt == DOUBT_NONE ? NULL : advice,
                      "you need not say what clock lock to put back%s",
                      doubt == DOUBT_NONE ? ""
                                          : ", unless a job never reaches the top clock, as under "
                                            "its power cap");
}

void examine_knobs(GPtrArray *findings, const char *subject, const Gpu *gpu, const char *sysroot)
{
    static const Knob TUNABLE[] = {KNOB_CLOCK, KNOB_POWER_CAP};
    g_autoptr(ConfFile) conf = conf_file_load(sysroot, NULL);
    GpuControl control;
    gpu_control_init(&control, gpu, &(Terms){0}, conf);
    gpu_control_observe(&control);
    for (size_t i = 0; i < G_N_ELEMENTS(TUNABLE); i++) {
        const struct KnobInfo *knob = &KNOBS[TUNABLE[i]];
        KnobState *state = &control.found[TUNABLE[i]];
        g_autoptr(GError) error = NULL;
        const Gpu *setter = TUNABLE[i] == KNOB_POWER_CAP ? domain_sensor_gpu(gpu) : gpu;
        if (!actuator_inspect(setter, sysroot, TUNABLE[i], state, &error)) {
            checklist_add(findings, subject, VERDICT_LIMITED, NULL, "its %s cannot be set: %s",
                          knob->title, error->message);
            continue;
        }
        control.usable |= KNOB_BIT(TUNABLE[i]);
        checklist_add(findings, subject, VERDICT_OK, NULL, "its %s ranges from %g to %g %s",
                      knob->title, state->least, state->most, knob->unit);
        if (!state->readable && conf)
            examine_put_back(findings, subject, &control);
    }
}

void examine_control(GPtrArray *findings, const char *sysroot)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(ConfFile) conf = conf_file_load(sysroot, &error);
    if (!conf)
        checklist_add(findings, "Control", VERDICT_BROKEN, NULL, "%s", error->message);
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
