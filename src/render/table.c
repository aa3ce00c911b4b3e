#include "render/table.h"

#include "base/text.h"

#include <libsmartcols.h>
#include <string.h>

typedef struct {
    char *text;
    Style style;
} Cell;

struct Table {
    const Column *columns;
    size_t width;
    GArray *cells;
};

static void cell_clear(void *cell)
{
    g_free(((Cell *)cell)->text);
}

Table *table_new(const Column *columns, size_t count)
{
    Table *table = g_new(Table, 1);
    *table = (Table){columns, count, g_array_new(FALSE, FALSE, sizeof(Cell))};
    g_array_set_clear_func(table->cells, cell_clear);
    return table;
}

void table_free(Table *table)
{
    g_array_unref(table->cells);
    g_free(table);
}

void table_add(Table *table, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    Cell cell = {text_printable(text, NULL), STYLE_PLAIN};
    g_array_append_val(table->cells, cell);
}

void table_add_label(Table *table, Label label)
{
    table_add(table, "%s", label.text);
}

void table_style(Table *table, Style style)
{
    g_array_index(table->cells, Cell, table->cells->len - 1).style = style;
}

static bool is_shown(const Table *table, size_t column)
{
    if (!(table->columns[column].flags & COLUMN_OPTIONAL))
        return true;
    for (size_t i = column; i < table->cells->len; i += table->width) {
        const char *text = g_array_index(table->cells, Cell, i).text;
        if (*text && strcmp(text, "-") != 0)
            return true;
    }
    return false;
}

static void add_column(const Table *table, size_t column, struct libscols_table *layout)
{
    const Column *spec = &table->columns[column];
    struct libscols_column *target = scols_table_new_column(
        layout, spec->title ?: "", 0, spec->flags & COLUMN_RIGHT ? SCOLS_FL_RIGHT : 0);
    scols_cell_set_color(scols_column_get_header(target), style_sequence(STYLE_BOLD));
}

static void fill_cell(struct libscols_cell *target, const Cell *cell)
{
    scols_cell_set_data(target, cell->text);
    if (cell->style != STYLE_PLAIN)
        scols_cell_set_color(target, style_sequence(cell->style));
}

void table_print(const Table *table, FILE *out)
{
    if (table->cells->len == 0)
        return;
    struct libscols_table *layout = scols_new_table();
    scols_table_enable_colors(layout, style_enabled(out));
    scols_table_enable_noheadings(layout, table->columns[0].title == NULL);
    scols_table_enable_noencoding(layout, TRUE);
    scols_table_set_column_separator(layout, "  ");
    /* A figure that is cut to fit the window would be a wrong figure. */
    scols_table_set_termforce(layout, SCOLS_TERMFORCE_NEVER);

    g_autofree bool *shown = g_new(bool, table->width);
    for (size_t column = 0; column < table->width; column++) {
        shown[column] = is_shown(table, column);
        if (shown[column])
            add_column(table, column, layout);
    }
    for (size_t row = 0; row + table->width <= table->cells->len; row += table->width) {
        struct libscols_line *line = scols_table_new_line(layout, NULL);
        for (size_t column = 0, place = 0; column < table->width; column++)
            if (shown[column])
                fill_cell(scols_line_get_cell(line, place++),
                          &g_array_index(table->cells, Cell, row + column));
    }

    g_autofree char *text = NULL;
    scols_print_table_to_string(layout, &text);
    scols_unref_table(layout);
    g_auto(GStrv) lines = g_strsplit(text ?: "", "\n", -1);
    for (char **line = lines; *line; line++)
        if (**line)
            fprintf(out, "%s\n", g_strchomp(*line));
}
