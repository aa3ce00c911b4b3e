#include "commands/govern/boinc/app_config.h"

#include "base/units.h"

enum { LONGEST_CLIENT_TEXT = 255 };

Slice app_config_unmarked(Slice text)
{
    const size_t mark = strlen(APP_CONFIG_MARK);
    while (slice_starts_with(text, APP_CONFIG_MARK))
        text = (Slice){text.at + mark, text.length - mark};
    return text;
}

static bool fail_at(Slice text, const char *at, const char *why, GError **error)
{
    unsigned line = 1;
    for (const char *p = text.at; p < at; p++)
        line += *p == '\n';
    return error_fail(error, "line %u: %s", line, why);
}

/* The client passes over loose text in some elements, and gives up at it in others. */
static bool check_children(Slice text, Slice rest, bool strict, GError **error)
{
    while ((rest = markup_skip_filler(rest)).length > 0) {
        const char *at = rest.at;
        Element child;
        bool found = markup_next(&rest, &child);
        if (!found && rest.length > 0)
            return fail_at(text, rest.at, "a tag or comment has no partner or no end", error);
        if (strict && (!found || child.whole.at != at))
            return fail_at(text, at, "there is text outside any setting", error);
    }
    return true;
}

static bool check_block(Slice text, Element block, GError **error)
{
    bool version = markup_is(&block, "app_version");
    if (!version && !markup_is(&block, "app"))
        return true;
    if (!check_children(text, block.inner, version, error))
        return false;
    for (Element child; markup_next(&block.inner, &child);)
        if (markup_is(&child, "gpu_versions") && !check_children(text, child.inner, false, error))
            return false;
    return true;
}

bool app_config_root(Slice text, Element *root, GError **error)
{
    Slice rest = markup_skip_filler(app_config_unmarked(text));
    const char *at = rest.at;
    if (!markup_next(&rest, root) || root->whole.at != at || !markup_is(root, "app_config"))
        return fail_at(text, at, "no whole <app_config> starts here, as if it were cut short",
                       error);
    if (!check_children(text, root->inner, true, error))
        return false;
    rest = root->inner;
    for (Element block; markup_next(&rest, &block);)
        if (!check_block(text, block, error))
            return false;
    return true;
}

bool app_config_last(Slice parent, const char *name, Element *found)
{
    bool any = false;
    for (Element child; markup_next(&parent, &child);) {
        if (!child.bare && markup_is(&child, name)) {
            *found = child;
            any = true;
        }
    }
    return any;
}

double app_config_number(Slice parent, const char *name)
{
    Element child;
    return app_config_last(parent, name, &child) ? markup_number(child.inner) : NAN;
}

bool app_config_next_block(Slice *rest, const char *app, Element *block)
{
    while (markup_next(rest, block)) {
        bool version = markup_is(block, "app_version");
        Element name;
        if ((!version && !markup_is(block, "app")) ||
            !app_config_last(block->inner, version ? "app_name" : "name", &name))
            continue;
        g_autofree char *text = markup_text(name.inner);
        if (g_str_equal(text, app))
            return true;
    }
    return false;
}

double app_config_limit(Slice text, const char *app, const char **element)
{
    Element root, block;
    if (!app_config_root(text, &root, NULL))
        return INFINITY;
    double own = NAN, shared = app_config_number(root.inner, "project_max_concurrent");
    while (app_config_next_block(&root.inner, app, &block))
        if (markup_is(&block, "app"))
            own = app_config_number(block.inner, "max_concurrent");
    own = own >= 1 ? own : INFINITY;
    shared = shared >= 1 ? shared : INFINITY;
    *element = own <= shared ? "max_concurrent" : "project_max_concurrent";
    return fmin(own, shared);
}

typedef enum { KIND_PARENT, KIND_TEXT, KIND_NUMBER, KIND_FLAG } Kind;

/* All that the client writes back. */
static const struct {
    const char *parent, *name;
    Kind kind;
} KEPT[] = {
    {"app_config", "app", KIND_PARENT},
    {"app_config", "app_version", KIND_PARENT},
    {"app_config", "project_max_concurrent", KIND_NUMBER},
    {"app_config", "report_results_immediately", KIND_FLAG},
    {"app", "name", KIND_TEXT},
    {"app", "max_concurrent", KIND_NUMBER},
    {"app", "gpu_versions", KIND_PARENT},
    {"app", "fraction_done_exact", KIND_FLAG},
    {"app", "report_results_immediately", KIND_FLAG},
    {"gpu_versions", "gpu_usage", KIND_NUMBER},
    {"gpu_versions", "cpu_usage", KIND_NUMBER},
    {"app_version", "app_name", KIND_TEXT},
    {"app_version", "plan_class", KIND_TEXT},
    {"app_version", "cmdline", KIND_TEXT},
    {"app_version", "avg_ncpus", KIND_NUMBER},
    {"app_version", "ngpus", KIND_NUMBER},
};

static bool survives(const Element *element, Kind kind)
{
    if (kind == KIND_TEXT)
        return element->inner.length <= LONGEST_CLIENT_TEXT && !markup_holds(element->inner, "&") &&
               !markup_holds(element->inner, "<");
    double millionths = markup_number(element->inner) * 1e6;
    return element->bare || (millionths >= 0 && fabs(millionths - round(millionths)) < 1e-6);
}

/* KEPT bounds the depth. */
static char *loss_in(const Element *parent)
{
    Slice rest = parent->inner;
    while ((rest = markup_skip_filler(rest)).length > 0) {
        const char *at = rest.at;
        Element child;
        if (!markup_next(&rest, &child) || child.whole.at != at)
            return g_strdup("its loose text");
        size_t i = 0;
        while (i < G_N_ELEMENTS(KEPT) &&
               !(markup_is(parent, KEPT[i].parent) && markup_is(&child, KEPT[i].name)))
            i++;
        int length = (int)MIN(child.name.length, LONGEST_CLIENT_TEXT);
        if (i == G_N_ELEMENTS(KEPT))
            return g_strdup_printf("its element <%.*s>", length, child.name.at);
        if (KEPT[i].kind != KIND_PARENT && !survives(&child, KEPT[i].kind))
            return g_strdup_printf("the exact value of a <%.*s>", length, child.name.at);
        char *loss = KEPT[i].kind == KIND_PARENT ? loss_in(&child) : NULL;
        if (loss)
            return loss;
    }
    return NULL;
}

char *app_config_rpc_loss(Slice text)
{
    Element root;
    if (markup_holds(text, "<!--"))
        return g_strdup("its comments");
    if (!app_config_root(text, &root, NULL) || memchr(text.at, '\0', text.length) ||
        markup_holds(text, "\003"))
        return g_strdup("what it cannot parse");
    if (slice_end(markup_trim(text)) != slice_end(root.whole))
        return g_strdup("the text after </app_config>");
    return loss_in(&root);
}
