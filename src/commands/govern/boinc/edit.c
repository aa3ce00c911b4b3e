#include "commands/govern/boinc/edit.h"

#include "commands/govern/boinc/app_config.h"
#include "commands/govern/boinc/draft.h"

#define NOWHERE G_MAXSIZE
#define LEAST_USAGE 1e-6      /* the client ignores a gpu_usage whose cpu_usage is 0 */
#define REPLY_ROUNDING 5.1e-7 /* it reports six decimals */

typedef struct {
    Draft draft;
    size_t root;
    const char *app;
    const GArray *versions;
    double gpu_usage; /* NAN for each version's own */
    double tolerance;
} Edit;

static const BoincVersion *version_at(const Edit *edit, unsigned i)
{
    return &g_array_index(edit->versions, BoincVersion, i);
}

static Label usage_text(double usage)
{
    Label label;
    g_ascii_formatd(label.text, sizeof label.text, "%.6f", fmin(fmax(usage, LEAST_USAGE), 1e6));
    char *end = label.text + strlen(label.text);
    while (end[-1] == '0')
        end--;
    end[end[-1] == '.' ? -1 : 0] = '\0';
    return label;
}

static Slice inside(const Edit *edit, size_t place)
{
    return draft_element(&edit->draft, place).inner;
}

static void set_number(Edit *edit, size_t parent, const char *name, double value)
{
    Label text = usage_text(value);
    Element old;
    if (!app_config_last(inside(edit, parent), name, &old))
        draft_add(&edit->draft, parent, name, text.text);
    else if (!(fabs(markup_number(old.inner) - units_parse_number(text.text)) <= edit->tolerance))
        draft_replace(edit->draft.text, markup_value(old.inner), slice_of(text.text));
}

static void add_text(Edit *edit, size_t parent, const char *name, const char *value)
{
    g_autofree char *escaped = g_markup_escape_text(value, -1);
    draft_add(&edit->draft, parent, name, escaped);
}

/* Of several blocks for one app, the last wins. */
static size_t gpu_versions_place(Edit *edit)
{
    size_t place = NOWHERE;
    Element found;
    for (Slice rest = inside(edit, edit->root); app_config_next_block(&rest, edit->app, &found);)
        if (markup_is(&found, "app"))
            place = draft_place(&edit->draft, &found);
    if (place == NOWHERE) {
        place = draft_add(&edit->draft, edit->root, "app", NULL);
        add_text(edit, place, "name", edit->app);
    }
    return app_config_last(inside(edit, place), "gpu_versions", &found)
               ? draft_place(&edit->draft, &found)
               : draft_add(&edit->draft, place, "gpu_versions", NULL);
}

/* The last <app_version> for the plan class in which `setting` is there and not 0; with NULL, the
 * last of any. */
static size_t override_place(const Edit *edit, const char *plan_class, const char *setting)
{
    size_t place = NOWHERE;
    Element block, child;
    for (Slice rest = inside(edit, edit->root); app_config_next_block(&rest, edit->app, &block);) {
        g_autofree char *its = markup_child_text(block.inner, "plan_class");
        if (markup_is(&block, "app_version") && g_str_equal(its, plan_class) &&
            (!setting ||
             (app_config_last(block.inner, setting, &child) && markup_number(child.inner) != 0)))
            place = draft_place(&edit->draft, &block);
    }
    return place;
}

static bool has_cpu_version(const Edit *edit, const char *plan_class)
{
    for (unsigned i = 0; i < edit->versions->len; i++)
        if (!version_at(edit, i)->vendor &&
            g_str_equal(version_at(edit, i)->plan_class, plan_class))
            return true;
    return false;
}

/* An <app_version> beats the <app>, which gives `inherited`. It also reaches a CPU version of the
 * same plan class, so there it is given nothing new. */
static void set_override(Edit *edit, const char *plan_class, const char *setting, double wanted,
                         double inherited)
{
    size_t place = override_place(edit, plan_class, setting);
    if (place == NOWHERE) {
        if (!(fabs(wanted - inherited) > REPLY_ROUNDING) || has_cpu_version(edit, plan_class))
            return;
        place = override_place(edit, plan_class, NULL);
    }
    if (place == NOWHERE) {
        place = draft_add(&edit->draft, edit->root, "app_version", NULL);
        add_text(edit, place, "app_name", edit->app);
        if (*plan_class)
            add_text(edit, place, "plan_class", plan_class);
    }
    set_number(edit, place, setting, wanted);
}

static double wanted_usage(const Edit *edit, const BoincVersion *version)
{
    return known(edit->gpu_usage) ? edit->gpu_usage : version->gpu_usage;
}

static void set_shares(Edit *edit, const BoincVersion *first)
{
    bool pinning = !known(edit->gpu_usage);
    size_t place = gpu_versions_place(edit);
    set_number(edit, place, "gpu_usage", wanted_usage(edit, first));
    double cpu_usage = app_config_number(inside(edit, place), "cpu_usage");
    bool cpu_is_ours = !(cpu_usage > 0);
    if (cpu_is_ours) {
        cpu_usage = first->cpu_usage;
        set_number(edit, place, "cpu_usage", cpu_usage);
    }
    for (unsigned i = 0; i < edit->versions->len; i++) {
        const BoincVersion *version = version_at(edit, i);
        const char *plan_class = version->plan_class;
        if (!boinc_version_has_gpu(version))
            continue;
        set_override(edit, plan_class, "ngpus", wanted_usage(edit, version),
                     wanted_usage(edit, first));
        if (pinning || (cpu_is_ours && override_place(edit, plan_class, "avg_ncpus") == NOWHERE))
            set_override(edit, plan_class, "avg_ncpus", version->cpu_usage, cpu_usage);
    }
}

/* The text without a byte-order mark, and with a root that can take children. */
static GString *prepare(Slice text, size_t *root_place, GError **error)
{
    text = app_config_unmarked(text);
    g_autoptr(GString) out = g_string_new_len(text.at, text.length);
    if (markup_skip_filler(text).length == 0)
        g_string_append(out, APP_CONFIG_EMPTY);
    Element root;
    if (!app_config_root(slice_of_string(out), &root, error))
        return NULL;
    *root_place = (size_t)(root.whole.at - out->str);
    if (root.bare)
        draft_replace(out, root.whole, markup_trim(slice_of(APP_CONFIG_EMPTY)));
    return g_steal_pointer(&out);
}

GString *edit_set_share(Slice text, const char *app, const GArray *versions, double gpu_usage,
                        GError **error)
{
    Edit edit = {.app = app,
                 .versions = versions,
                 .gpu_usage = gpu_usage,
                 .tolerance = known(gpu_usage) ? 0 : REPLY_ROUNDING};
    GString *out = prepare(text, &edit.root, error);
    if (!out)
        return NULL;
    edit.draft = draft_of(out, edit.root);
    for (unsigned i = 0; i < versions->len; i++) {
        if (boinc_version_has_gpu(version_at(&edit, i))) {
            set_shares(&edit, version_at(&edit, i));
            break;
        }
    }
    return out;
}

GString *edit_pin_shares(Slice text, const char *app, const GArray *versions, GError **error)
{
    return edit_set_share(text, app, versions, NAN, error);
}

/* Of Slice. */
static GArray *blocks_of(Slice text, const char *app)
{
    GArray *blocks = g_array_new(FALSE, FALSE, sizeof(Slice));
    Element root, block;
    if (app_config_root(text, &root, NULL))
        while (app_config_next_block(&root.inner, app, &block))
            g_array_append_val(blocks, block.whole);
    return blocks;
}

/* A block is as we left it if one and the same edit makes it, and the original, alike. Blocks that
 * we added come last. Gives whether all were. */
static bool revert_blocks(GString *text, Slice original, const GString *ours, const GString *theirs,
                          const char *app)
{
    g_autoptr(GArray) old = blocks_of(original, app);
    g_autoptr(GArray) now = blocks_of(slice_of_string(text), app);
    g_autoptr(GArray) expected = blocks_of(slice_of_string(ours), app);
    g_autoptr(GArray) found = blocks_of(slice_of_string(theirs), app);
    if (found->len != expected->len || now->len != found->len)
        return false;
    for (unsigned i = 0; i < found->len; i++)
        if (!slice_equal(g_array_index(found, Slice, i), g_array_index(expected, Slice, i)))
            return false;
    g_autoptr(GString) out = g_string_new_len(text->str, text->len);
    for (unsigned i = now->len; i-- > 0;) {
        Slice block = g_array_index(now, Slice, i);
        block.at = out->str + (block.at - text->str);
        if (i < old->len)
            draft_replace(out, block, g_array_index(old, Slice, i));
        else
            draft_remove(out, block);
    }
    g_string_append_len(g_string_truncate(text, 0), out->str, out->len);
    return true;
}

GString *edit_undo(Slice text, Slice original, const char *app, const GArray *versions,
                   GError **error)
{
    /* A file that is gone, or back as it was, is left so. */
    if (text.length == 0 || slice_equal(text, original))
        return g_string_new_len(text.at, text.length);
    const double unlikely = 0.987654;
    size_t root;
    g_autoptr(GString) theirs = edit_set_share(text, app, versions, unlikely, error);
    g_autoptr(GString) ours = edit_set_share(original, app, versions, unlikely, NULL);
    if (!theirs)
        return NULL;
    if (ours && g_string_equal(ours, theirs))
        return g_string_new_len(original.at, original.length);
    g_autoptr(GString) out = prepare(text, &root, NULL);
    if (ours && revert_blocks(out, original, ours, theirs, app))
        return g_steal_pointer(&out);
    return edit_pin_shares(text, app, versions, error);
}
