/* An entry of the journal, which root reads and acts on. */
#include "fuzz.h"
#include "guardian/journal.h"

void fuzz_one(Slice input)
{
    g_autofree char *text = fuzz_text(&input);
    GError *error = NULL;
    Entry entry, again;
    if (!fuzz_outcome(journal_parse(text, "GPU-1", &entry, &error), &error))
        return;
    g_assert_cmpstr(entry.gpu, ==, "GPU-1");
    for (Knob knob = 0; knob < KNOB_COUNT; knob++) {
        const KnobValue *found = &entry.values[knob][CHANGE_FOUND];
        g_assert_true(known(found->low) == known(found->high));
        g_assert_false(found->low < 0 || found->low > found->high);
        g_assert_cmpstr(knob_label(knob, found).text, !=, "");
    }
    /* Nothing is cut off, or wrapped around, on the way in. */
    g_autoptr(json_t) json = json_loads(text, 0, NULL);
    const json_t *controller = json_object_get(json, "controller");
    g_assert_cmpstr(json_string_value(json_object_get(json, "boot")), ==, entry.boot);
    g_assert_cmpint(json_integer_value(json_object_get(controller, "pid")), ==,
                    entry.controller.pid);
    g_assert_cmpint(json_integer_value(json_object_get(controller, "uid")), ==,
                    entry.controller.uid);

    g_autofree char *written = journal_format(&entry);
    g_assert_true(written && journal_parse(written, "GPU-1", &again, NULL));
    g_assert_cmpuint(again.changed, ==, entry.changed);
    g_autofree char *rewritten = journal_format(&again);
    g_assert_cmpstr(written, ==, rewritten);
}
