#include "commands/collect/profiler.h"
#include "profiled.h"

/* An apostrophe stands for a double quote. */
#define DETAILS \
    "'ID','Process ID','Kernel Name','Metric Name','Metric Unit','Metric Value','Rule'\n"
#define RAW "'ID','Process ID','Kernel Name','gpc__cycles_elapsed.max','gpu__time_duration.sum'\n"
#define DURATION(unit, value) DETAILS "'0','5','k','Duration','" unit "','" value "',\n"

static Scratch *with_log(const char *log)
{
    Scratch *folder = scratch_new("ncu");
    g_autofree char *text = g_strdelimit(g_strdup(log), "'", '"');
    scratch_write(folder, "ncu.csv", text);
    return folder;
}

static void test_layouts(void)
{
    static const char *const CASES[][2] = {
        {"'quoted' output, of the program\n==PROF== Connected to process 5\n" DETAILS
         "'0','5','f(int, int)','Elapsed Cycles','cycle','30',\n"
         "'0','5','f(int, int)','SM Active Cycles','cycle','21.52',\n"
         "'0','5','f(int, int)','Duration','nsecond','20',\n"
         "'0','5','f(int, int)','gpu__time_duration.sum','nsecond','20',\n"
         "'0','5','f(int, int)','','','','Duration, ''quoted'''\n"
         "'0','6','g','gpu__time_duration.sum','usecond','1.50',\n"
         "'0','6','g','gpc__cycles_elapsed.max','cycle','2,000',\n"
         "==WARNING== Something\n"
         "'1','6','f(int, int)','Duration','ns','5',\n"
         "'1','6','f(int, int)','Elapsed Cycles','cycle','7',\n",
         "3 1525 2037, g 1 1500, f(int, int) 2 25"},
        {RAW "'','','','cycle','us'\r\n'0','5','k','9','1.25'\r\n'1','5','k','1','2.00'\r\n" RAW
             "'','','','Kcycle','ns'\n'1','5','k','1.50','4'",
         "3 3254 1510, k 3 3254"},
        {RAW "'','','','cycle','ns'\n'0','5','k','n/a','4'\n'1','5','k','9','4'\n",
         "2 8 nan, k 2 8"},
        {DURATION("ns", "123,456"), "1 123456 nan, k 1 123456"},
        {DURATION("ns", "123.456"), "1 123456 nan, k 1 123456"},
        {DURATION("ns", "1.234.567"), "1 1234567 nan, k 1 1234567"},
        {DURATION("ns", "123\xe2\x80\xaf"
                        "456"),
         "1 123456 nan, k 1 123456"},
        {DURATION("us", "123,45"), "1 123450 nan, k 1 123450"},
        {DURATION("msecond", "1,001.10"), "1 1001100000 nan, k 1 1001100000"},
        {DURATION("second", "2.01"), "1 2010000000 nan, k 1 2010000000"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        g_autoptr(Scratch) folder = with_log(CASES[i][0]);
        g_autoptr(GError) error = NULL;
        KernelTimes *times = NCU_PROFILER.read(folder, &error);
        g_assert_no_error(error);
        assert_times(times, CASES[i][1]);
    }
}

static void test_bad_logs(void)
{
    static const char *const CASES[][2] = {
        {"", "profiled no kernel"},
        {"==WARNING== No kernels were profiled.\n", "profiled no kernel"},
        {DETAILS, "profiled no kernel"},
        {"'ID','Process ID','Kernel Name'\n", "ncu.csv:1: the header has no column"},
        {DURATION("ns", "n/a"), "no time for a launch of 'k'"},
        {DURATION("ns", "4") "'1','5','g','Elapsed Cycles','cycle','7'\n", "launch of 'g'"},
        {DURATION("ns", "-4"), "cannot read the number '-4'"},
        {DURATION("ns", "4x"), "cannot read the number"},
        {DURATION("us", "1.234"), "cannot read the number"},
        {DURATION("Ms", "4"), "ncu.csv:2: unknown unit 'Ms'"},
        {DURATION("ns", "4") "'1','5','k','Duration','ns','12", "ncu.csv:3: the row is cut short"},
        {DURATION("ns", "4") "'1','5','k'", "cut short"},
        {RAW "'0','5','k','9','4'\n", "units is missing"},
        {"==ERROR== LaunchFailed\x1b\n" DURATION("ns", "4"), "LaunchFailed\\x1b"},
        {"==ERROR== ERR_NVGPUCTRPERM - No.\n", "NVreg_RestrictProfilingToAdminUsers=0"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        g_autoptr(Scratch) folder = with_log(CASES[i][0]);
        assert_unreadable(&NCU_PROFILER, folder, CASES[i][1]);
    }
}

static void test_too_many_kernels(void)
{
    g_autoptr(GString) log = g_string_new(DETAILS);
    for (int i = 0; i <= 100000; i++)
        g_string_append_printf(log, "'%d','5','k%d','Duration','ns','4',\n", i, i);
    g_autoptr(Scratch) folder = with_log(log->str);
    assert_unreadable(&NCU_PROFILER, folder, "more kernel names than the limit of 100000");
}

static void test_run(void)
{
    g_autoptr(Scratch) folder = scratch_new("a %p%%b");
    char *command[] = {"sh", "-c", "echo kernel $LC_ALL 123456; echo ==ERROR== of its own", NULL};
    g_auto(GStrv) line = NCU_PROFILER.command_line(folder, command);
    g_autofree char *words = g_strjoinv(" ", line);
    assert_holds(words, "--clock-control none --target-processes all");
    g_assert_cmpint(run_profiled(&NCU_PROFILER, folder, command), ==, 0);
    assert_times(NCU_PROFILER.read(folder, NULL), "1 123456 185184, C 1 123456");
}

static void test_failures(void)
{
    g_autoptr(Scratch) folder = scratch_new("ncu");
    char *failing[] = {"sh", "-c", "exit 7", NULL};
    g_assert_cmpint(run_profiled(&NCU_PROFILER, folder, failing), ==, 7);
    g_assert_null(NCU_PROFILER.explain(folder));
    g_assert_cmpint(run_profiled(&NCU_PROFILER, folder, (char *[]){"-missing", NULL}), ==, 1);
    g_autofree char *absent = NCU_PROFILER.explain(folder);
    assert_holds(absent, "'./-missing' does not exist");

    g_setenv("STANDIN_NCU_REFUSED", "1", TRUE);
    g_assert_cmpint(run_profiled(&NCU_PROFILER, folder, (char *[]){"true", NULL}), ==, 1);
    g_unsetenv("STANDIN_NCU_REFUSED");
    g_autofree char *refusal = NCU_PROFILER.explain(folder);
    assert_holds(refusal, "'sudo gpugauge' runs jobs as the caller");

    scratch_write(folder, "ncu.csv", "==ERROR== The application returned an error code (1).\n");
    scratch_write(folder, "output.log", "==ERROR== Failed to connect to the CUDA driver.\n\n");
    g_autofree char *no_driver = NCU_PROFILER.explain(folder);
    g_assert_cmpstr(no_driver, ==, "ncu reports: Failed to connect to the CUDA driver.");
}

static void test_examine(void)
{
    g_autoptr(Scratch) sysroot = scratch_new("ncu");
    assert_examined(&NCU_PROFILER, sysroot, true, true, "Nsight Compute 2026.1.0.0 at /");
    scratch_write(sysroot, "proc/driver/nvidia/params", "A: 1\nRmProfilingAdminOnly: 0\nB: 1\n");
    assert_examined(&NCU_PROFILER, sysroot, true, true, "ok");
    scratch_write(sysroot, "proc/driver/nvidia/params", "A: 0\nRmProfilingAdminOnly: 1\nB: 0\n");
    /* Root in a container. */
    scratch_write(sysroot, "proc/self/status", "Uid:\t0\nCapEff:\t00000000a80425fb\n");
    assert_examined(&NCU_PROFILER, sysroot, true, false, "NVreg_RestrictProfilingToAdminUsers");
    assert_examined(&NCU_PROFILER, sysroot, false, true, "limited");
    scratch_write(sysroot, "proc/self/status", "Uid:\t0\nCapEff:\t000001ffffffffff\n");
    assert_examined(&NCU_PROFILER, sysroot, true, true, "ok");
}

static void test_corpus(void)
{
    static const struct {
        const char *name;
        double nano_sec, cycles;
    } FILES[] = {
        {"gaussian-2020-stdout.log", 3520, 3224},
        {"scan-2023-details-scaled-C.csv", 336700, 505649},
        {"scan-2026-details-scaled-C.csv", 336700, 505649},
        {"scan-2026-details-base-C.csv", 336704, 505649},
        {"scan-2026-details-base-de_DE.csv", 336704, 505649},
        {"scan-2026-details-base-en_US.csv", 336704, 505649},
        {"scan-2026-raw-base-C.csv", 336704, 505649},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(FILES); i++) {
        g_autofree char *path = corpus_path("ncu", FILES[i].name);
        if (!path)
            return;
        g_autoptr(GError) error = NULL;
        g_autoptr(KernelTimes) times = ncu_csv_read(path, &error);
        g_assert_no_error(error);
        g_assert_cmpfloat(times->launches, ==, 1);
        g_assert_cmpfloat(times->nano_sec, ==, FILES[i].nano_sec);
        g_assert_cmpfloat(times->cycles, ==, FILES[i].cycles);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    use_standins();
    g_test_add_func("/ncu/layouts", test_layouts);
    g_test_add_func("/ncu/bad-logs", test_bad_logs);
    g_test_add_func("/ncu/too-many-kernels", test_too_many_kernels);
    g_test_add_func("/ncu/run", test_run);
    g_test_add_func("/ncu/failures", test_failures);
    g_test_add_func("/ncu/examine", test_examine);
    g_test_add_func("/ncu/corpus", test_corpus);
    return g_test_run();
}
