#include "tabular/byte_block.h"
#include "tabular/number_group.h"
#include "tabular/number_text.h"

#include <math.h>

static void test_spellings(void)
{
    static const struct {
        const char *text;
        double value;
        char proves, ambiguous;
        const char *unit;
    } CASES[] = {
        {"12", 12, 0, 0, ""},
        {"-0.5", -0.5, '.', 0, ""},
        {",5", 0.5, ',', 0, ""},
        {"91,35 W", 91.35, ',', 0, "W"},
        {"0.125", 0.125, '.', 0, ""},
        {"1234,567", 1234.567, ',', 0, ""},
        {"1,234", 1234, 0, ',', ""},
        {"1.234MiB", 1234, 0, '.', "MiB"},
        {"1,234.5", 1234.5, '.', 0, ""},
        {"1.234.567", 1234567, ',', 0, ""},
        {"1'234", 1234, 0, 0, ""},
        {"1\302\240234,5\302\240%", 1234.5, ',', 0, "%"},
        {"9.135E+01", 91.35, 0, 0, ""},
        {"5e-1", 0.5, 0, 0, ""},
        {"3 eggs", 3, 0, 0, "eggs"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        Number number;
        g_assert_true(number_parse(slice_of(CASES[i].text), 0, &number));
        g_assert_cmpfloat(number.value, ==, CASES[i].value);
        g_assert_cmpint(number.proves, ==, CASES[i].proves);
        g_assert_cmpint(number.ambiguous, ==, CASES[i].ambiguous);
        g_assert_true(slice_is(number.unit, CASES[i].unit));
    }
}

static void test_refusals(void)
{
    static const char *const TEXTS[] = {"", "-", "W", "inf", "1.2.3", "12,34,56", "1 2", "1e999"};
    Number number;
    for (size_t i = 0; i < G_N_ELEMENTS(TEXTS); i++)
        g_assert_false(number_parse(slice_of(TEXTS[i]), 0, &number));
}

static void test_known_mark_settles_doubt(void)
{
    Number number;
    g_assert_true(number_parse(slice_of("1,234"), ',', &number));
    g_assert_cmpfloat(number.value, ==, 1.234);
    double value;
    g_assert_false(number_parse_plain(slice_of("123.456"), &(char){0}, &value));
    g_assert_true(number_parse_plain(slice_of("123.456"), &(char){'.'}, &value));
    g_assert_cmpfloat(value, ==, 123.456);
}

static void test_plain_agrees_with_strtod(void)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int i = 0; i < 20000; i++) {
        g_autofree char *text = g_strdup_printf("%.*f", i % 6, g_rand_double_range(random, 0, 1e6));
        double value;
        g_assert_true(number_parse_plain(slice_of(text), &(char){'.'}, &value));
        g_assert_cmpfloat(value, ==, g_ascii_strtod(text, NULL));
    }
}

/* Text of every length, with any byte at any place. */
static void test_plain_takes_only_digits_and_a_point(void)
{
    for (size_t length = 1; length <= 16; length++) {
        for (size_t place = 0; place < length; place++) {
            for (int byte = 0; byte < 256; byte++) {
                g_autofree char *text = g_strndup("9081726354091827", length);
                text[place] = (char)byte;
                bool is_plain =
                    length < 16 && (g_ascii_isdigit(byte) || (byte == '.' && place + 1 < length));
                double value = 0;
                Slice cell = {text, length};
                g_assert_cmpint(number_parse_plain(cell, &(char){'.'}, &value), ==, is_plain);
                g_assert_true(!is_plain || value == g_ascii_strtod(text, NULL));
                text[0] = '.';
                g_assert_true(place == 0 || byte != '.' ||
                              !number_parse_plain(cell, &(char){'.'}, &value));
            }
        }
    }
}

static bool has_groups(void)
{
#ifdef __x86_64__
    return block_has_avx2();
#else
    return false;
#endif
}

static void test_group_agrees_with_plain(void)
{
    static const char ALPHABET[] = "01234567890123456789012345678901234567.....,-/: \xb0\x1e";
    static CsvRow row = {.is_padded = true};
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 20000; round++) {
        char text[NUMBER_GROUP_SIZE][12], mark = ".,"[round % 3];
        int places[NUMBER_GROUP_SIZE];
        for (int i = 0; i < NUMBER_GROUP_SIZE; i++) {
            for (size_t at = 0; at < sizeof text[i]; at++)
                text[i][at] = ALPHABET[g_rand_int_range(random, 0, sizeof ALPHABET)];
            row.cell[i] = (Slice){text[i], (size_t)g_rand_int_range(random, 0, sizeof text[i])};
            places[i] = g_rand_int_range(random, -1, NUMBER_GROUP_SIZE);
        }
        double values[NUMBER_GROUP_SIZE];
        unsigned done = number_group_parse(&row, places, mark, values);
        for (int i = 0; i < NUMBER_GROUP_SIZE; i++) {
            Slice cell = places[i] < 0 ? SLICE_EMPTY : row.cell[places[i]];
            double plain = NAN;
            bool is_plain = cell.length == 0 || number_parse_plain(cell, &(char){'.'}, &plain);
            bool is_due = has_groups() && is_plain && cell.length <= 8 &&
                          (mark == '.' || !memchr(cell.at, '.', cell.length));
            g_assert_cmpint(done >> i & 1, ==, is_due);
            g_assert_true(!is_due || (cell.length ? values[i] == plain : isnan(values[i])));
        }
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/number_text/spellings", test_spellings);
    g_test_add_func("/number_text/refusals", test_refusals);
    g_test_add_func("/number_text/known-mark-settles-doubt", test_known_mark_settles_doubt);
    g_test_add_func("/number_text/plain-agrees-with-strtod", test_plain_agrees_with_strtod);
    g_test_add_func("/number_text/plain-takes-only-digits-and-a-point",
                    test_plain_takes_only_digits_and_a_point);
    g_test_add_func("/number_text/group-agrees-with-plain", test_group_agrees_with_plain);
    return g_test_run();
}
