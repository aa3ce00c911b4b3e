#include "base/replace.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static void assert_holds(const char *path, const char *expected)
{
    g_autofree char *text = NULL;
    g_assert_true(g_file_get_contents(path, &text, NULL, NULL));
    g_assert_cmpstr(text, ==, expected);
}

static void test_keeps_owner_mode_and_link(void)
{
    g_assert_cmpint(symlink("target", "link"), ==, 0);
    g_assert_true(replace_is_same("link", "./target") && !replace_is_same("link", "other"));
    g_assert_true(replace_file("link", "old", 3, NULL));
    uid_t owner = geteuid() ?: 1234;
    g_assert_true(chown("target", owner, -1) == 0 && chmod("target", 0604) == 0);
    g_assert_true(replace_file("link", "new", 3, NULL));
    assert_holds("target", "new");
    struct stat now;
    g_assert_true(stat("target", &now) == 0 && now.st_uid == owner);
    g_assert_cmpuint(now.st_mode & ALLPERMS, ==, 0604);
    g_assert_true(g_file_test("link", G_FILE_TEST_IS_SYMLINK));
    g_assert_true(unlink("link") == 0 && unlink("target") == 0);
}

static void test_failed_write_changes_nothing(void)
{
    g_assert_true(replace_file("file", "old", 3, NULL));
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, before.rlim_max});
    bool done = replace_file("file", "too long", 8, NULL);
    setrlimit(RLIMIT_FSIZE, &before);
    g_assert_false(done);
    g_assert_true(replace_check("file", NULL));
    assert_holds("file", "old");
    g_assert_cmpint(unlink("file"), ==, 0);
}

static void test_check(void)
{
    g_assert_true(replace_check("new", NULL) && !g_file_test("new", G_FILE_TEST_EXISTS));
    g_assert_true(symlink("loop", "loop") == 0 && mkfifo("pipe", 0600) == 0);
    const char *const refused[] = {"", ".", "absent/file", "absent/", "loop", "pipe"};
    for (size_t i = 0; i < G_N_ELEMENTS(refused); i++)
        g_assert_false(replace_check(refused[i], NULL));
    g_assert_true(unlink("loop") == 0 && unlink("pipe") == 0);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_autofree char *folder = g_dir_make_tmp(NULL, NULL);
    g_assert_cmpint(chdir(folder), ==, 0);
    g_test_add_func("/replace/keeps", test_keeps_owner_mode_and_link);
    g_test_add_func("/replace/failure", test_failed_write_changes_nothing);
    g_test_add_func("/replace/check", test_check);
    int status = g_test_run();
    /* This fails if a temporary file was left. */
    g_assert_cmpint(rmdir(folder), ==, 0);
    return status;
}
