#include "commands/govern/restart.h"
#include "commands/govern/task_name.h"
#include "commands/govern/xdf.h"
#include "near.h"

#include <string.h>

static void test_names(void)
{
    const char *name = "h1_0999.95_O2C02Cl4In0__O2MDFS2_Spotlight_1000.60Hz_77_1";
    g_assert_cmpint(task_name_df(name, "h1_"), ==, 65);
    g_assert_cmpint(task_name_df(name, "l1_"), ==, TASK_NAME_NO_DF);
    g_assert_cmpstr(task_name_series(name).text, ==, "O2MDFS2");
    g_assert_cmpint(task_name_df("h1_1072.20_O2C02__O2MDFG2e_G3_107", "h1_"), ==, TASK_NAME_NO_DF);
    g_assert_cmpstr(task_name_df_label(5).text, ==, ".05");
    g_assert_cmpstr(task_name_df_label(100).text, ==, "1.00");
}

static void test_published_sizes(void)
{
    assert_near(task_name_guess_mib("O2MDFS2", 65, NAN), 2.4 * 1024, 0);
    assert_near(task_name_guess_mib("O3AS1a", 30, NAN), 1.1 * 1024, 0);
    assert_near(task_name_guess_mib("O3ASE1", 60, NAN), 2.2 * 1024, 0);
    g_assert_false(known(task_name_guess_mib("O3AS1", 105, NAN)));
    g_assert_false(known(task_name_guess_mib("O3ASHF1d", 40, NAN)));
    /* The shipped table says nothing of a later search, but the user's own figure does. */
    g_assert_false(known(task_name_guess_mib("O3ASHF1d", 40, 1.45 * 1024)));
    assert_near(task_name_guess_mib("O3ASHF1d", 40, 3500), 3500, 0);
    assert_near(task_name_guess_mib("O3AS1", 10, 0.45 * 1024), 1.1 * 1024, 0);
}

static void test_corpus_names(void)
{
    const char *corpus = g_getenv("GPUGAUGE_CORPUS");
    if (!corpus) {
        g_test_skip("GPUGAUGE_CORPUS is not set");
        return;
    }
    g_autofree char *path = g_build_filename(corpus, "boinc/task-names.tsv", NULL), *text = NULL;
    g_assert_true(g_file_get_contents(path, &text, NULL, NULL));
    g_auto(GStrv) lines = g_strsplit(g_strchomp(text), "\n", -1);
    for (char **line = lines + 1; *line; line++) {
        g_auto(GStrv) cells = g_strsplit(*line, "\t", -1);
        g_assert_cmpstr(task_name_df_label(task_name_df(cells[0], "h1_")).text, ==,
                        cells[1] + (*cells[1] == '0'));
    }
}

static bool parse(const char *text, Xdf *config, GError **error)
{
    return xdf_parse(text, strlen(text), "cfg", config, error);
}

static void test_config(void)
{
    Xdf config;
    g_assert_true(parse(
        "\ufeff# Mine\r\nX1=1\r\nexport x2 = 3 # three\r\n#X3=4\r\nX5=\r\n\r\ndf10=.45\rdf100=2,6\n"
        "Monitor_Only=\"YES\"\nlog_file='my log.txt'\nvpct_max=94%\ntimer_script=$(reboot)\n"
        "auto_abort=no\n",
        &config, NULL));
    g_assert_cmpuint(config.xs, ==, 1 << 1 | 1 << 3);
    assert_near(config.df_gib[10], 0.45, 1e-12);
    assert_near(config.df_gib[100], 2.6, 1e-12);
    assert_near(config.vpct_max, 94, 0);
    g_assert_true(config.monitor_only && config.auto_suspend && !known(config.ttime_max));
    g_assert_cmpstr(config.log_file, ==, "my log.txt");
}

static void test_colours(void)
{
    Xdf config;
    g_assert_true(parse("X1=2\nblue='\\033[1;34m'\norng='\\033[0;33m'\nbrn=\"\\e[33m\"\n"
                        "nc='\\033[0m' # it's plain again\nRed=$'\\x1B[31m'\nbold=$(tput bold)\n"
                        "blue=''\nlog_all=yes\n",
                        &config, NULL));
    g_assert_cmpuint(config.xs, ==, 1 << 2);
    g_assert_true(config.log_all);
    g_assert_false(parse("red=31\n", &config, NULL));
}

static void test_bad_config_changes_nothing(void)
{
    static const char *const BAD[][2] = {
        {"X1=2\r\nX2=two", "line 2: X2 must be a number"},
        {"X1=2.5", "whole"},
        {"X1=0", "from 1 to 16"},
        {"monitor_onyl=yes", "not a setting"},
        {"monitor_only=perhaps", "yes or no"},
        {"log_file=$(reboot)", "not expanded"},
        {"gravapp=a; reboot", "more than one value"},
        {"gravapp=\"a", "unclosed"},
        {"df10=1,100", "must be a number"},
        {"reboot", "NAME=VALUE"},
        {"# nothing\n", "no settings"},
    };
    Xdf config;
    xdf_init(&config);
    for (size_t i = 0; i < G_N_ELEMENTS(BAD); i++) {
        g_autoptr(GError) error = NULL;
        g_assert_false(parse(BAD[i][0], &config, &error));
        g_assert_nonnull(strstr(error->message, BAD[i][1]));
        g_assert_cmpuint(config.xs, ==, 0);
    }
}

static void test_overdue_is_told_once(void)
{
    Overdue *overdue = overdue_new();
    BoincTask slow = {.name = "slow"}, stalled = {.name = "stalled"};
    g_autoptr(GString) told = g_string_new("");
    for (int minute = 0; minute < 200; minute++) {
        slow.elapsed_s = stalled.elapsed_s = 60.0 * minute;
        slow.fraction_done = minute / 200.0;
        stalled.fraction_done = MIN(minute, 50) / 200.0;
        if (*overdue_check(overdue, &slow, 40 * 60).text)
            g_string_append_printf(told, "slow %d;", minute);
        if (*overdue_check(overdue, &stalled, NAN).text)
            g_string_append_printf(told, "stalled %d;", minute);
    }
    g_assert_cmpstr(told->str, ==, "slow 41;stalled 81;");
    overdue_free(overdue);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/govern/names", test_names);
    g_test_add_func("/govern/corpus-names", test_corpus_names);
    g_test_add_func("/govern/published-sizes", test_published_sizes);
    g_test_add_func("/govern/colours", test_colours);
    g_test_add_func("/govern/config", test_config);
    g_test_add_func("/govern/bad-config", test_bad_config_changes_nothing);
    g_test_add_func("/govern/overdue", test_overdue_is_told_once);
    return g_test_run();
}
