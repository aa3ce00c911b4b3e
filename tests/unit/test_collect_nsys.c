#include "commands/collect/profiler.h"
#include "profiled.h"

#include <sqlite3.h>

#define STRINGS "CREATE TABLE StringIds (id INTEGER PRIMARY KEY, value);"
#define TABLE "CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL "
#define ROWS ";INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES "

static Scratch *with_export(const char *sql)
{
    Scratch *folder = scratch_new("nsys");
    g_autofree char *path = g_build_filename(folder, "profile.sqlite", NULL);
    sqlite3 *db;
    sqlite3_open(path, &db);
    sqlite3_exec(db, "PRAGMA synchronous = OFF", NULL, NULL, NULL);
    g_assert_cmpint(sqlite3_exec(db, sql, NULL, NULL, NULL), ==, SQLITE_OK);
    sqlite3_close(db);
    return folder;
}

/* Columns in another order, overlapping launches, one name under two ids, an id without a name, a
 * name that is not UTF-8, and timestamps beyond a double's precision. */
static void test_sums(void)
{
    g_autoptr(Scratch) folder = with_export(
        STRINGS "INSERT INTO StringIds VALUES (1, 'a'), (2, 'b'), (3, 'a'), (4, x'63ff');" TABLE
                "(shortName, end, greenContextId, demangledName, start)" ROWS
                "(2, 110, 0, 1, 100), (2, 150, 0, 2, 100), (2, 5, 0, 3, -15), (2, 7, 0, 9, 0),"
                "(2, 1800000000000000003, 0, 4, 1800000000000000001)");
    assert_times(NSYS_PROFILER.read(folder, NULL),
                 "5 89 nan, b 1 50, a 2 30, (unnamed) 1 7, c\xef\xbf\xbd 1 2");
}

static void test_bad_exports(void)
{
    static const char *const CASES[][2] = {
        {STRINGS, "recorded no kernel"},
        {STRINGS TABLE "(start, end, demangledName)", "recorded no kernel"},
        {STRINGS TABLE "(start, stop, demangledName)" ROWS "(1, 2, 3)", "no such column: end"},
        {STRINGS TABLE "(start, end, demangledName)" ROWS "(1, 2, 3), (9, 0, 3)", "ends before"},
        {STRINGS TABLE "(start, end, demangledName)" ROWS "(1, NULL, 3)", "has no end"},
        {TABLE "(start, end, demangledName)" ROWS "(1, 2, 3)", "no such table: StringIds"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        g_autoptr(Scratch) folder = with_export(CASES[i][0]);
        assert_unreadable(&NSYS_PROFILER, folder, CASES[i][1]);
    }
    g_autoptr(Scratch) folder = scratch_new("nsys");
    assert_unreadable(&NSYS_PROFILER, folder, "left no report");
    scratch_write(folder, "output.log", "Failed to create 'x': Permission denied.\nGenerated:");
    assert_unreadable(&NSYS_PROFILER, folder, "Permission denied");
    scratch_write(folder, "profile.sqlite", "This is not what SQLite writes.");
    assert_unreadable(&NSYS_PROFILER, folder, "not a database");
}

static void test_run(const void *name)
{
    g_autoptr(Scratch) folder = scratch_new(name);
    char *command[] = {"printf", "kernel %s 40\nkernel b 7\nkernel b 8\n", "--f(int, int)", NULL};
    g_assert_cmpint(run_profiled(&NSYS_PROFILER, folder, command), ==, 0);
    assert_times(NSYS_PROFILER.read(folder, NULL), "3 55 nan, --f(int, int) 1 40, b 2 15");
}

static void test_failures(void)
{
    g_autoptr(Scratch) folder = scratch_new("nsys");
    char *failing[] = {"sh", "-c", "exit 7", NULL}, *missing[] = {"-missing", NULL};
    g_assert_cmpint(run_profiled(&NSYS_PROFILER, folder, failing), ==, 7);
    g_assert_null(NSYS_PROFILER.explain(folder));
    assert_unreadable(&NSYS_PROFILER, folder, "recorded no kernel");
    g_assert_cmpint(run_profiled(&NSYS_PROFILER, folder, missing), ==, 1);
    g_autofree char *absent = NSYS_PROFILER.explain(folder);
    assert_holds(absent, "did not find the program");
    scratch_write(folder, "output.log", "unrecognised option '--cuda-graph-trace=node'\n");
    g_autofree char *old = NSYS_PROFILER.explain(folder);
    assert_holds(old, "or later");
}

static void test_examine(void)
{
    assert_examined(&NSYS_PROFILER, "", true, true, "Nsight Systems 2026.1.0.0 at /");
    g_autofree char *path = g_strdup(g_getenv("PATH"));
    g_autoptr(Scratch) folder = scratch_new("nsys");
    g_setenv("PATH", folder, TRUE);
    assert_examined(&NSYS_PROFILER, "", false, true, "absent");
    assert_examined(&NSYS_PROFILER, "", true, false, "put nsys on PATH");
    scratch_write(folder, "profile.nsys-rep", "");
    assert_unreadable(&NSYS_PROFILER, folder, "nsys export failed");
    g_setenv("PATH", path, TRUE);
}

static void test_corpus(void)
{
    static const struct {
        const char *name;
        double launches, nano_sec;
    } FILES[] = {
        {"vecops-2026.1.sqlite", 4, 536542},
        {"julia-2023.1.sqlite", 1, 13935631},
        {"two-gpus-2026.2.sqlite", 3442, 44829522},
        {"no-kernel-2025.6.sqlite", 0, 0},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(FILES); i++) {
        g_autofree char *path = corpus_path("nsys", FILES[i].name);
        if (!path)
            return;
        g_autoptr(GError) error = NULL;
        g_autoptr(KernelTimes) times = nsys_export_read(path, &error);
        if (FILES[i].launches == 0) {
            g_assert_null(times);
            assert_holds(error->message, "recorded no kernel");
            continue;
        }
        g_assert_no_error(error);
        g_assert_cmpfloat(times->launches, ==, FILES[i].launches);
        g_assert_cmpfloat(times->nano_sec, ==, FILES[i].nano_sec);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    use_standins();
    g_test_add_func("/nsys/sums", test_sums);
    g_test_add_func("/nsys/bad-exports", test_bad_exports);
    g_test_add_data_func("/nsys/run/space", "a b", test_run);
    g_test_add_data_func("/nsys/run/percent", "a %p%%b", test_run);
    g_test_add_func("/nsys/failures", test_failures);
    g_test_add_func("/nsys/examine", test_examine);
    g_test_add_func("/nsys/corpus", test_corpus);
    return g_test_run();
}
