#include "commands/govern/boinc/app_config.h"
#include "commands/govern/boinc/share.h"

#define ROOT(inside) "<app_config>" inside "</app_config>"
#define APP(name, inside) "<app><name>" name "</name>" inside "</app>"
#define SHARES(gpu, cpu) \
    "<gpu_versions><gpu_usage>" gpu "</gpu_usage><cpu_usage>" cpu "</cpu_usage></gpu_versions>"
#define NAMES(plan) "<app_name>a</app_name><plan_class>" plan "</plan_class>"
#define VERSION(plan, inside) "<app_version>" NAMES(plan) inside "</app_version>"

static void add_version(GArray *versions, const char *plan_class, double gpu, double cpu)
{
    BoincVersion version = {g_strdup(plan_class), 100, known(gpu) ? BOINC_AMD : 0, false, gpu, cpu};
    g_array_append_val(versions, version);
}

static GArray *usual_versions(void)
{
    GArray *versions = boinc_versions_new();
    add_version(versions, "mt", NAN, 4);
    add_version(versions, "gpu", 1, 0.9);
    return versions;
}

/* Gives the text for X = 4, having checked that it is stable and can be taken back. */
static GString *edit_and_undo(Slice text, const char *app, const GArray *versions)
{
    GString *four = app_config_set_share(text, app, versions, 0.25, NULL);
    if (!four)
        return NULL;
    g_autoptr(GString) two = app_config_set_share(slice_of_string(four), app, versions, 0.5, NULL);
    g_assert_nonnull(two);
    g_autoptr(GString) again =
        app_config_set_share(slice_of_string(two), app, versions, 0.25, NULL);
    g_autoptr(GString) direct =
        app_config_set_share(slice_of_string(again), app, versions, 0.25, NULL);
    g_assert_true(g_string_equal(again, direct));
    g_autoptr(GString) back = app_config_undo(slice_of_string(two), text, app, versions, NULL);
    g_assert_true(slice_equal(slice_of_string(back), text));
    return four;
}

static const char *const EDITS[][2] = {
    {"", "<app_config>\n    <app>\n        <name>a</name>\n        <gpu_versions>\n"
         "            <gpu_usage>0.25</gpu_usage>\n            <cpu_usage>0.9</cpu_usage>\n"
         "        </gpu_versions>\n    </app>\n</app_config>\n"},
    {"<app_config>\r\n\t<app>\r\n\t\t<name>a</name>\r\n\t</app>\r\n</app_config>",
     "<app_config>\r\n\t<app>\r\n\t\t<name>a</name>\r\n\t\t<gpu_versions>\r\n"
     "\t\t\t<gpu_usage>0.25</gpu_usage>\r\n\t\t\t<cpu_usage>0.9</cpu_usage>\r\n"
     "\t\t</gpu_versions>\r\n\t</app>\r\n</app_config>"},
    {ROOT(APP("a", SHARES(" 1 <!-- R&D \xe9 -->", "2"))),
     ROOT(APP("a", SHARES(" 0.25 <!-- R&D \xe9 -->", "2")))},
    {ROOT(APP("a", SHARES(".250", "2"))), ROOT(APP("a", SHARES(".250", "2")))},
    {ROOT(APP("a", SHARES("0,5", "0,5"))), ROOT(APP("a", SHARES("0.25", "0.9")))},
    {ROOT(APP("a", SHARES("", "0"))), ROOT(APP("a", SHARES("0.25", "0.9")))},
    {APP_CONFIG_MARK ROOT(APP("a", SHARES("1", "1"))), ROOT(APP("a", SHARES("0.25", "1")))},
    {"<?xml version=\"1.0\"?>" ROOT("<!--" APP("a", SHARES("1", "1")) "-->" APP("ab", "")),
     "<?xml version=\"1.0\"?>" ROOT("<!--" APP("a", SHARES("1", "1")) "-->" APP("ab", "")
                                        APP("a", SHARES("0.25", "0.9")))},
    {ROOT(APP("a", SHARES("1", "1")) APP("a", SHARES("1", "2"))),
     ROOT(APP("a", SHARES("1", "1")) APP("a", SHARES("0.25", "2")))},
    {ROOT(VERSION("gpu", "<ngpus>1</ngpus>") VERSION("mt", "<ngpus>1</ngpus>")),
     ROOT(VERSION("gpu", "<ngpus>0.25</ngpus>") VERSION("mt", "<ngpus>1</ngpus>")
              APP("a", SHARES("0.25", "0.9")))},
    {ROOT(VERSION("gpu", "<ngpus>0</ngpus>")),
     ROOT(VERSION("gpu", "<ngpus>0</ngpus>") APP("a", SHARES("0.25", "0.9")))},
};

static void test_edits(void)
{
    g_autoptr(GArray) versions = usual_versions();
    for (size_t i = 0; i < G_N_ELEMENTS(EDITS); i++) {
        g_autoptr(GString) text = edit_and_undo(slice_of(EDITS[i][0]), "a", versions);
        g_assert_nonnull(text);
        g_assert_cmpstr(text->str, ==, EDITS[i][1]);
    }
}

static void test_unlike_versions(void)
{
    g_autoptr(GArray) versions = usual_versions();
    add_version(versions, "new", 0.5, 0.2);
    g_autoptr(GString) set = edit_and_undo(slice_of(ROOT("")), "a", versions);
    g_assert_cmpstr(
        set->str, ==,
        ROOT(APP("a", SHARES("0.25", "0.9")) VERSION("new", "<avg_ncpus>0.2</avg_ncpus>")));
    g_autoptr(GString) pinned = app_config_pin_shares(slice_of_string(set), "a", versions, NULL);
    g_assert_cmpstr(pinned->str, ==,
                    ROOT(APP("a", SHARES("1", "0.9"))
                             VERSION("new", "<avg_ncpus>0.2</avg_ncpus><ngpus>0.5</ngpus>")));
}

static void test_undo_keeps_what_others_wrote(void)
{
    static const char *const CASES[][3] = {
        {ROOT(APP("a", SHARES("1.0", "1"))), ROOT(APP("b", "") APP("a", SHARES("0.25", "1"))),
         ROOT(APP("b", "") APP("a", SHARES("1.0", "1")))},
        {ROOT(""), ROOT(APP("a", SHARES("0.25", "0.9")) APP("b", "")), ROOT(APP("b", ""))},
        {ROOT(""), ROOT(APP("a", "<x/>" SHARES("0.25", "0.9"))),
         ROOT(APP("a", "<x/>" SHARES("1", "0.9")))},
    };
    g_autoptr(GArray) versions = usual_versions();
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        g_autoptr(GString) text =
            app_config_undo(slice_of(CASES[i][1]), slice_of(CASES[i][0]), "a", versions, NULL);
        g_assert_cmpstr(text->str, ==, CASES[i][2]);
    }
}

static void test_broken_files(void)
{
    static const char *const CASES[] = {
        ROOT("<app>"),
        ROOT("</app>"),
        ROOT("loose"),
        "loose" ROOT(""),
        ROOT("<!--"),
        "<cc_config/>",
        ROOT(APP("a", "<gpu_versions><gpu_usage>1</gpu_versions>"))};
    g_autoptr(GArray) versions = usual_versions();
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        g_autoptr(GError) error = NULL;
        g_assert_null(app_config_set_share(slice_of(CASES[i]), "a", versions, 0.5, &error));
        g_assert_true(g_str_has_prefix(error->message, "line 1: "));
    }
    for (size_t length = 1; length < strlen(EDITS[1][1]); length++)
        g_assert_null(app_config_set_share((Slice){EDITS[1][1], length}, "a", versions, 0.5, NULL));
}

static void test_mangled_files(void)
{
    g_autoptr(GArray) versions = usual_versions();
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 20000; round++) {
        const char *seed = EDITS[round % G_N_ELEMENTS(EDITS)][1];
        int length = (int)strlen(seed), from = g_rand_int_range(random, 0, length);
        g_autoptr(GString) text = g_string_new(seed);
        int count = g_rand_int_range(random, 0, MIN(length - from, 30));
        if (g_rand_boolean(random))
            g_string_erase(text, from, count);
        else
            g_string_insert_len(text, g_rand_int_range(random, 0, length), seed + from, count);
        g_autoptr(GString) edited = edit_and_undo(slice_of_string(text), "a", versions);
        g_free(app_config_rpc_loss(slice_of_string(text)));
    }
}

static void test_rpc_loss(void)
{
    static const char *const CASES[][2] = {
        {ROOT(APP("a", "<fraction_done_exact/>" SHARES("0.166666", ".5"))), NULL},
        {ROOT(APP("a", SHARES("0.1666666", "1"))), "the exact value of a <gpu_usage>"},
        {"<!-- -->" ROOT(""), "its comments"},
        {ROOT(APP("a", "<new>1</new>")), "its element <new>"},
        {ROOT(VERSION("", "<cmdline>&lt; in</cmdline>")), "the exact value of a <cmdline>"},
        {ROOT(VERSION("", "<cmdline>-t 3</cmdline>")), NULL},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        g_autofree char *loss = app_config_rpc_loss(slice_of(CASES[i][0]));
        g_assert_cmpstr(loss, ==, CASES[i][1]);
    }
}

static void test_shares(void)
{
    static const double TRAPS[][2] = {{0.34, 2},    {0.166667, 5}, {0.143, 6},     {0.091, 10},
                                      {1.0 / 9, 8}, {2, 1},        {1.0 / 11, 10}, {NAN, 1}};
    for (size_t i = 0; i < G_N_ELEMENTS(TRAPS); i++)
        g_assert_cmpuint(share_x(TRAPS[i][0]), ==, TRAPS[i][1]);
    for (unsigned x = 1; x <= 100; x++)
        g_assert_cmpuint(share_x(share_usage(x)), ==, x);
    g_assert_cmpfloat(share_usage(6), ==, 0.166666);
    g_assert_cmpint(share_effect(&(BoincHost){.version = 80202}), ==, SHARE_AFTER_RESTART);
    g_assert_cmpint(share_effect(&(BoincHost){.version = 80208}), ==, SHARE_AT_ONCE);
    g_assert_cmpint(share_effect(&(BoincHost){.version = 80209}), ==, SHARE_NEW_TASKS);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/boinc/edits", test_edits);
    g_test_add_func("/boinc/unlike-versions", test_unlike_versions);
    g_test_add_func("/boinc/undo", test_undo_keeps_what_others_wrote);
    g_test_add_func("/boinc/broken-files", test_broken_files);
    g_test_add_func("/boinc/mangled-files", test_mangled_files);
    g_test_add_func("/boinc/rpc-loss", test_rpc_loss);
    g_test_add_func("/boinc/shares", test_shares);
    return g_test_run();
}
