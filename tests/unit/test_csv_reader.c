#include "tabular/csv_reader.h"

#include <glib/gstdio.h>
#include <unistd.h>

static CsvReader *open_text(const char *text, size_t length, GError **error)
{
    g_autofree char *path = NULL;
    int fd = g_file_open_tmp(NULL, &path, NULL);
    g_assert_cmpint(write(fd, text, length), ==, (gssize)length);
    close(fd);
    CsvReader *reader = csv_reader_open(path, error);
    g_unlink(path);
    return reader;
}

/* The cells with a newline after each, and a last "!" if a quote is left open. */
static char *split(const CsvLine *line, char separator)
{
    static CsvRow row, portable;
    csv_split(line, separator, &row);
    csv_split_portable(line, separator, &portable);
    g_assert_cmpint(row.fault, ==, portable.fault);
    g_assert_cmpmem(row.cell, row.count * sizeof(Slice), portable.cell,
                    portable.count * sizeof(Slice));
    GString *out = g_string_new("");
    for (size_t i = 0; i < row.count; i++)
        g_string_append_printf(out, "%.*s\n", (int)row.cell[i].length, row.cell[i].at);
    g_string_append(out, row.fault == CSV_OPEN_QUOTE ? "!" : "");
    return g_string_free(out, FALSE);
}

static const char *skip_blanks(const char *at, char separator)
{
    while (*at != separator && slice_is_blank(*at))
        at++;
    return at;
}

/* The same, one character at a time. */
static char *split_naively(const char *at, char separator)
{
    GString *out = g_string_new("");
    bool open;
    do {
        g_autoptr(GString) cell = g_string_new("");
        at = skip_blanks(at, separator);
        open = *at == '"';
        for (at += open; *at && (open || *at != separator); at++) {
            const char *after = skip_blanks(at + 1, separator);
            if (open && at[0] == '"' && at[1] == '"') {
                g_string_append_c(cell, *at++);
            } else if (open && *at == '"' && (!*after || *after == separator)) {
                open = false;
                at = after;
                break;
            }
            g_string_append_c(cell, *at);
        }
        g_string_append_printf(out, "%s\n", g_strstrip(cell->str));
    } while (*at++);
    g_string_append(out, open ? "!" : "");
    return g_string_free(out, FALSE);
}

static char *random_line(GRand *random)
{
    static const char *const ALPHABETS[] = {"ab1,,;\t \"", "0123456789,;\t",
                                            "abcdefghijklmn,; \t\xc3"};
    const char *alphabet = ALPHABETS[g_rand_int_range(random, 0, G_N_ELEMENTS(ALPHABETS))];
    int length = g_rand_int_range(random, 1, 200);
    char *line = g_malloc0(length + 1);
    for (int i = 0; i < length; i++)
        line[i] = alphabet[g_rand_int_range(random, 0, (int)strlen(alphabet))];
    return line;
}

/* Each text is several buffers long, and its lines put every byte at every place in a block. */
static void test_agrees_with_naive_splitter(void)
{
    static const char *const ENDS[] = {"\n", "\r\n", "\r"};
    for (int round = 0; round < 3; round++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(round);
        g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func(g_free);
        g_autoptr(GString) text = g_string_new("");
        while (text->len < 7 * CSV_LINE_LIMIT) {
            char *line = random_line(random);
            g_ptr_array_add(lines, line);
            g_string_append_printf(text, "%s%s", line,
                                   ENDS[g_rand_int_range(random, 0, round + 1)]);
        }
        g_autoptr(CsvReader) reader = open_text(text->str, text->len, NULL);
        CsvLine line;
        for (guint i = 0; i < lines->len; i++) {
            g_assert_true(csv_reader_next(reader, &line, NULL));
            g_assert_cmpuint(line.number, ==, i + 1);
            g_autofree char *got = split(&line, ",;\t"[i % 3]);
            g_autofree char *wanted = split_naively(lines->pdata[i], ",;\t"[i % 3]);
            g_assert_cmpstr(got, ==, wanted);
        }
        g_assert_false(csv_reader_next(reader, &line, NULL));
    }
}

static void assert_next(CsvReader *reader, char separator, const char *wanted)
{
    CsvLine line;
    g_assert_true(csv_reader_next(reader, &line, NULL));
    g_autofree char *got = split(&line, separator);
    g_assert_cmpstr(got, ==, wanted);
}

static void test_examples(void)
{
    const char *text = "\xef\xbb\xbf"
                       "a, \"b,c\" ,\n1,\"torn\n  7   8\t9 \nlast";
    g_autoptr(CsvReader) reader = open_text(text, strlen(text), NULL);
    assert_next(reader, ',', "a\nb,c\n\n");
    assert_next(reader, ',', "1\ntorn\n!");
    g_autoptr(CsvReader) ahead = csv_reader_look_ahead(reader);
    assert_next(ahead, ',', "1\ntorn\n!");
    assert_next(ahead, ' ', "7\n8\n9\n");
    assert_next(reader, ' ', "7\n8\n9\n");
    assert_next(reader, ',', "last\n");
    g_autofree char *plain = csv_text(slice_of("say \"\"hi\"\""));
    g_assert_cmpstr(plain, ==, "say \"hi\"");
}

static void test_line_end_split_between_reads(void)
{
    g_autofree char *filler = g_strnfill(CSV_LINE_LIMIT - 1, 'x');
    g_autofree char *text = g_strconcat(filler, "\n", filler, "\r\nnext\n", NULL);
    g_autoptr(CsvReader) reader = open_text(text, strlen(text), NULL);
    CsvLine line;
    g_assert_true(csv_reader_next(reader, &line, NULL));
    g_assert_true(csv_reader_next(reader, &line, NULL));
    assert_next(reader, ',', "next\n");
}

static void assert_numbered(CsvReader *reader, int from, int to)
{
    for (int number = from; number < to; number++) {
        CsvLine line;
        g_assert_true(csv_reader_next(reader, &line, NULL));
        g_assert_cmpint(g_ascii_strtoll(line.text.at, NULL, 10), ==, number);
        g_assert_cmpuint(line.text.length, ==, number % 50 ? 5000 : CSV_LINE_LIMIT);
    }
}

/* Long lines straddle the pieces that are read ahead, and a second reader starts in each piece. */
static void test_look_ahead_in_a_long_file(void)
{
    enum { LINES = 600, STRIDE = 60 };
    g_autoptr(GString) text = g_string_new("");
    for (int number = 0; number < LINES; number++)
        g_string_append_printf(text, "%0*d%s", number % 50 ? 5000 : CSV_LINE_LIMIT, number,
                               number < LINES / 2 ? "\n" : "\r\n");
    g_autoptr(CsvReader) reader = open_text(text->str, text->len, NULL);
    for (int next = STRIDE; next <= LINES; next += STRIDE) {
        assert_numbered(reader, next - STRIDE, next);
        g_autoptr(CsvReader) ahead = csv_reader_look_ahead(reader);
        assert_numbered(ahead, next - 1, LINES);
        g_assert_false(csv_reader_next(ahead, &(CsvLine){0}, NULL));
    }
    g_assert_false(csv_reader_next(reader, &(CsvLine){0}, NULL));
}

static void test_cell_limit(void)
{
    static CsvRow row;
    for (size_t cells = CSV_CELL_LIMIT - 1; cells < CSV_CELL_LIMIT + 200; cells++) {
        g_autofree char *text = g_strnfill(cells - 1, ',');
        g_autoptr(CsvReader) reader = open_text(text, strlen(text), NULL);
        CsvLine line;
        g_assert_true(csv_reader_next(reader, &line, NULL));
        csv_split(&line, ',', &row);
        g_assert_cmpuint(row.count, ==, MIN(cells, CSV_CELL_LIMIT));
        g_assert_cmpint(row.fault, ==, cells > CSV_CELL_LIMIT ? CSV_TOO_WIDE : CSV_WHOLE);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/csv_reader/agrees-with-naive-splitter", test_agrees_with_naive_splitter);
    g_test_add_func("/csv_reader/examples", test_examples);
    g_test_add_func("/csv_reader/line-end-split-between-reads", test_line_end_split_between_reads);
    g_test_add_func("/csv_reader/look-ahead-in-a-long-file", test_look_ahead_in_a_long_file);
    g_test_add_func("/csv_reader/cell-limit", test_cell_limit);
    return g_test_run();
}
