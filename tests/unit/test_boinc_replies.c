#include "commands/govern/boinc/client.h"
#include "commands/govern/boinc/host.h"
#include "commands/govern/boinc/markup.h"
#include "commands/govern/boinc/rpc.h"

#define URL "http://127.0.0.1:1/"
#define COPROC(type, count) "<coproc><type>" type "</type><count>" count "</count></coproc>"
#define NAMES(plan) "<app_name>a</app_name><plan_class>" plan "</plan_class>"
#define VERSION(plan, coproc) "<app_version>" NAMES(plan) coproc "</app_version>"
#define BACKOFF(name) "<rsc_backoff_time><name>" name "</name></rsc_backoff_time>"
#define ACTIVE(state)                                                           \
    "<active_task><active_task_state>" state "</active_task_state><pid>7</pid>" \
    "<elapsed_time>100</elapsed_time><current_cpu_time>10</current_cpu_time>"   \
    "<checkpoint_cpu_time>5</checkpoint_cpu_time></active_task>"

static char *state_with(const char *workunits)
{
    return g_strconcat("<client_state><project><master_url>" URL "</master_url>",
                       "<project_name>R&D &amp; &#195;&#169; < 3</project_name>",
                       BACKOFF("CPU") BACKOFF("ATI"), "</project><app><name>a</name></app>",
                       VERSION("GW", COPROC("ATI", "0.5")), VERSION("", ""),
                       VERSION("gone", COPROC("NVIDIA", "0.1")), workunits,
                       "<core_client_major_version>8</core_client_major_version>",
                       "<core_client_release>4</core_client_release></client_state>", NULL);
}

static Catalog *small_catalog(void)
{
    g_autofree char *state = state_with("<workunit><name>w</name><app_name>a</app_name>"
                                        "<command_line>a <b & c</command_line></workunit>");
    for (size_t length = 0; length < strlen(state); length++)
        g_assert_null(catalog_parse((Slice){state, length}, NULL));
    return catalog_parse(slice_of(state), NULL);
}

static char *results_with(const char *inside)
{
    return g_strconcat("<results><result><name>t</name><wu_name>w</wu_name><project_url>" URL
                       "</project_url>",
                       inside, "</result></results>", NULL);
}

static void test_catalog(void)
{
    g_autoptr(Catalog) catalog = small_catalog();
    const BoincApp *app = catalog_workunit(catalog, URL, "w")->app;
    g_assert_cmpuint(catalog->version, ==, 80004);
    g_assert_cmpstr(app->project_name, ==, "R&D & \xc3\xa9");
    g_assert_cmpint(app->vendors, ==, BOINC_AMD);
    g_assert_cmpfloat(app->gpu_usage, ==, 0.5);
}

static void test_states(void)
{
    static const struct {
        const char *inside;
        BoincTaskState state;
        pid_t pid;
    } CASES[] = {
        {"<state>1</state>", BOINC_DOWNLOADING, 0},
        {"<state>2</state>", BOINC_READY, 0},
        {"<state>2</state>" ACTIVE("1"), BOINC_RUNNING, 7},
        {"<state>2</state>" ACTIVE("8"), BOINC_RUNNING, 7},
        {"<state>2</state>" ACTIVE("0"), BOINC_WAITING, 0},
        {"<state>2</state>" ACTIVE("9"), BOINC_WAITING, 0},
        {"<state>2</state><plan_class>GW</plan_class>" ACTIVE("9"), BOINC_RUNNING, 7},
        {"<state>5</state><exit_status>0</exit_status>", BOINC_DONE, 0},
        {"<state>5</state><exit_status>1</exit_status>", BOINC_FAILED, 0},
        {"<state>3</state>", BOINC_FAILED, 0},
    };
    g_autoptr(Catalog) catalog = small_catalog();
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        g_autofree char *reply = results_with(CASES[i].inside);
        unsigned unknown_tasks;
        g_autoptr(GPtrArray) tasks =
            boinc_tasks_parse(slice_of(reply), catalog, &unknown_tasks, NULL);
        const BoincTask *task = tasks->pdata[0];
        g_assert_cmpint(task->state, ==, CASES[i].state);
        g_assert_cmpint(task->pid, ==, CASES[i].pid);
        g_assert_true(!task->pid || task->since_checkpoint_s == 50);
    }
}

static void test_broken_results(void)
{
    static const char *const CASES[] = {"", "<state>x</state>", "<state>2</state><result>",
                                        "<state>2</state><active_task>", "<state>2</state><!--"};
    g_autoptr(Catalog) catalog = small_catalog();
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        g_autofree char *reply = results_with(CASES[i]);
        g_assert_null(boinc_tasks_parse(slice_of(reply), catalog, &(unsigned){0}, NULL));
    }
}

static void check_capture(const char *corpus, const char *version, unsigned count, unsigned running)
{
    g_autofree char *path = g_strdup_printf("%s/boinc/rpc-get_results-%s.txt", corpus, version);
    g_autofree char *reply = NULL;
    size_t length;
    Slice body;
    g_assert_true(g_file_get_contents(path, &reply, &length, NULL));
    g_assert_true(rpc_unwrap((Slice){reply, length - 1}, &body));
    g_autoptr(GString) workunits = g_string_new(NULL);
    Element all, result;
    for (markup_find(body, "results", &all); markup_next(&all.inner, &result);) {
        g_autofree char *name = markup_child_text(result.inner, "wu_name");
        g_string_append_printf(workunits,
                               "<workunit><name>%s</name><app_name>a</app_name></workunit>", name);
    }
    g_autofree char *state = state_with(workunits->str);
    g_autoptr(Catalog) catalog = catalog_parse(slice_of(state), NULL);
    g_autoptr(GPtrArray) tasks = boinc_tasks_parse(body, catalog, &(unsigned){0}, NULL);
    g_assert_cmpuint(tasks->len, ==, count);
    for (unsigned i = 0; i < tasks->len; i++) {
        const BoincTask *task = tasks->pdata[i];
        g_assert_true(g_str_has_prefix(task->name, "h1_") && task->vendor == BOINC_AMD);
        g_assert_true((task->state == BOINC_RUNNING) == (task->pid > 0));
        running -= task->state == BOINC_RUNNING;
    }
    g_assert_cmpuint(running, ==, 0);
}

static void test_corpus(void)
{
    const char *corpus = g_getenv("GPUGAUGE_CORPUS");
    if (!corpus) {
        g_test_skip("GPUGAUGE_CORPUS is not set");
        return;
    }
    check_capture(corpus, "7.20.5", 3, 3);
    check_capture(corpus, "8.2.15", 14, 4);
}

static void test_project_folders(void)
{
    static const char *const CASES[][2] = {
        {"https://einstein.phys.uwm.edu/", "einstein.phys.uwm.edu"},
        {"http://a.org/b/", "a.org_b"},
        {"http://../../etc/", ".._.._etc"},
        {"http://../", "_"},
        {"", "_"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        g_autofree char *name = data_folder_project(CASES[i][0]);
        g_assert_cmpstr(name, ==, CASES[i][1]);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/boinc/catalog", test_catalog);
    g_test_add_func("/boinc/states", test_states);
    g_test_add_func("/boinc/broken-results", test_broken_results);
    g_test_add_func("/boinc/corpus", test_corpus);
    g_test_add_func("/boinc/project-folders", test_project_folders);
    return g_test_run();
}
