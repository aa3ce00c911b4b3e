#include "render/table.h"

#include <stdlib.h>

/* This program stays in the locale C, as gpugauge does on a machine that lacks C.UTF-8. */
static void test_without_a_utf8_locale(void)
{
    g_autoptr(Table) table = table_new(&(Column){"Name", COLUMN_LEFT}, 1);
    table_add(table, "caf\xc3\xa9");
    g_autofree char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    table_print(table, out);
    fclose(out);
    g_assert_cmpstr(text, ==, "Name\ncaf\\xc3\\xa9\n");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/table/without-a-utf8-locale", test_without_a_utf8_locale);
    return g_test_run();
}
