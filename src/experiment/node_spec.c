#include "experiment/node_spec.h"

#include "guardian/journal.h"
#include "slurm/allocation.h"

char *node_spec_write(const ExperimentSpec *spec)
{
    const SessionSpec *session = &spec->session;
    json_t *put_back = json_object();
    for (Knob knob = 0; knob < KNOB_COUNT; knob++)
        if (session->terms.stated & KNOB_BIT(knob))
            json_object_set_new(put_back, KNOBS[knob].key,
                                journal_pack_value(&session->terms.put_back[knob]));
    g_autoptr(json_t) object =
        json_pack("{so so si sb sb sb sb so so}", "gpus", json_text(spec->gpus), "control",
                  json_text(spec->control), "knobs", session->knobs, "tunes", session->tunes,
                  "either", session->either, "allow_shared", session->terms.allow_shared,
                  "whole_nodes", session->knobs && allocation_gpus() == 0, "fixed",
                  settings_to_json(&session->fixed), "put_back", put_back);
    return json_dumps(object, JSON_COMPACT);
}

bool node_spec_read(const char *text, ExperimentSpec *spec, GError **error)
{
    g_autoptr(json_t) object = json_loads(text, 0, NULL);
    if (!json_is_object(object))
        return error_usage(error, "--spec is not understood; gpugauge starts its agents itself");
    SessionSpec *session = &spec->session;
    session->is_part = true;
    session->fixed = settings_from_json(json_object_get(object, "fixed"));
    /* Where Slurm hands out no GPUs, a job has those of its nodes. */
    spec->has_no_gpus =
        !g_getenv("SLURM_STEP_GPUS") && !json_is_true(json_object_get(object, "whole_nodes"));
    if (spec->has_no_gpus)
        return true;
    spec->gpus = json_interned(object, "gpus");
    session->named = spec->gpus != NULL;
    session->knobs = (KnobSet)json_integer_value(json_object_get(object, "knobs"));
    session->tunes = json_is_true(json_object_get(object, "tunes"));
    session->either = json_is_true(json_object_get(object, "either"));
    session->terms.allow_shared = json_is_true(json_object_get(object, "allow_shared"));
    for (Knob knob = 0; knob < KNOB_COUNT; knob++) {
        json_t *value = json_object_get(json_object_get(object, "put_back"), KNOBS[knob].key);
        if (value && journal_unpack_value(value, &session->terms.put_back[knob]))
            session->terms.stated |= KNOB_BIT(knob);
    }
    return experiment_choose_control(spec, json_interned(object, "control"), error);
}
