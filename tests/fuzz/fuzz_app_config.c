/* An app_config.xml to edit, and the file as someone else has changed it since. */
#include "commands/govern/boinc/app_config.h"
#include "fuzz.h"

#define APP "wave"

static GArray *versions_new(void)
{
    const BoincVersion all[] = {{g_strdup("cuda"), 1, BOINC_NVIDIA, false, 1, 0.9},
                                {g_strdup("opencl"), 2, BOINC_AMD, false, 0.5, 0.2},
                                {g_strdup(""), 3, 0, false, NAN, 1}};
    return g_array_append_vals(boinc_versions_new(), all, G_N_ELEMENTS(all));
}

/* All but the app's own blocks and the white space around them. */
static GString *the_rest(Slice text)
{
    Element root, block;
    g_assert_true(app_config_root(text, &root, NULL));
    GString *rest = g_string_new(NULL);
    for (Slice left = root.inner;;) {
        const char *from = left.at;
        bool found = app_config_next_block(&left, APP, &block);
        Slice kept =
            markup_trim((Slice){from, (found ? block.whole.at : slice_end(root.inner)) - from});
        g_string_append_len(rest, kept.at, kept.length);
        if (!found)
            break;
    }
    text = app_config_unmarked(text);
    g_string_prepend_len(rest, text.at, root.whole.at - text.at);
    return g_string_append_len(rest, slice_end(root.whole),
                               slice_end(text) - slice_end(root.whole));
}

static double share_in(Slice text)
{
    Element root, block, shares;
    double share = NAN;
    g_assert_true(app_config_root(text, &root, NULL));
    while (app_config_next_block(&root.inner, APP, &block))
        if (markup_is(&block, "app") && app_config_last(block.inner, "gpu_versions", &shares))
            share = app_config_number(shares.inner, "gpu_usage");
    return share;
}

void fuzz_one(Slice input)
{
    Slice original = fuzz_part(&input);
    const char *element;
    g_assert_cmpfloat(app_config_limit(original, APP, &element), >=, 1);
    g_free(app_config_rpc_loss(original));

    GError *error = NULL;
    Element root;
    g_autoptr(GArray) versions = versions_new();
    g_autoptr(GString) edited = app_config_set_share(original, APP, versions, 0.25, &error);
    if (!fuzz_outcome(edited, &error))
        return;
    Slice text = slice_of_string(edited);
    g_assert_cmpfloat(share_in(text), ==, 0.25);
    if (app_config_root(original, &root, NULL)) {
        g_autoptr(GString) before = the_rest(original);
        g_autoptr(GString) after = the_rest(text);
        g_assert_true(g_string_equal(before, after));
    }
    g_autoptr(GString) twice = app_config_set_share(text, APP, versions, 0.25, NULL);
    g_assert_true(twice && g_string_equal(twice, edited));
    g_autoptr(GString) undone = app_config_undo(text, original, APP, versions, NULL);
    g_assert_true(undone && slice_equal(slice_of_string(undone), original));

    g_autoptr(GString) merged = app_config_undo(input, original, APP, versions, &error);
    if (fuzz_outcome(merged, &error) && merged->len > 0 &&
        !slice_equal(slice_of_string(merged), original))
        g_assert_true(app_config_root(slice_of_string(merged), &root, NULL));
}
