#include "logs/smi_table.h"

/* A line is three boxes between four bars. */
enum { LINE_CELLS = 5, LEFT = 1, MIDDLE = 2, RIGHT = 3 };

bool smi_table_is_banner(Slice line)
{
    return slice_starts_with(slice_trimmed(line.at, slice_end(line)), "| NVIDIA-SMI ");
}

static Slice cut_first_word(Slice *text)
{
    const char *end = slice_end(*text), *stop = memchr(text->at, ' ', text->length) ?: end;
    Slice word = {text->at, (size_t)(stop - text->at)};
    *text = slice_trimmed(stop, end);
    return word;
}

static Slice cut_last_word(Slice *text)
{
    const char *end = slice_end(*text), *start = memrchr(text->at, ' ', text->length) ?: text->at;
    *text = slice_trimmed(text->at, start);
    return slice_trimmed(start, end);
}

/* Where it has no figure, nvidia-smi writes "N/A", "ERR!", "Not Supported" and more. */
static Slice figure(Slice word)
{
    return word.length > 0 && g_ascii_isdigit(*word.at) ? word : SLICE_EMPTY;
}

/* The last word before " / ", as the 200W of "0% 55C P0 200W / 300W". */
static Slice used_part(Slice box)
{
    const char *slash = memmem(box.at, box.length, " /", 2);
    Slice before = slice_trimmed(box.at, slash ?: box.at);
    return figure(cut_last_word(&before));
}

static Slice kept(SmiTable *table, const CsvLine *line, Slice part)
{
    return (Slice){table->first_line + (part.at - line->text.at), part.length};
}

static bool take_first_line(SmiTable *table, const CsvLine *line, CsvRow *cells)
{
    Slice name = cells->cell[LEFT], index = cut_first_word(&name);
    Slice address = cut_first_word(&cells->cell[MIDDLE]);
    if (figure(index).length == 0 || !memchr(address.at, ':', address.length) ||
        line->text.length > sizeof table->first_line)
        return false;
    cut_last_word(&name); /* the persistence mode, or the driver model on Windows */
    memcpy(table->first_line, line->text.at, line->text.length);
    table->index = kept(table, line, index);
    table->name = kept(table, line, name);
    table->address = kept(table, line, address);
    return true;
}

bool smi_table_take(SmiTable *table, const CsvLine *line, CsvRow *cells)
{
    /* A job's own output may come between the lines. */
    if (!slice_starts_with(slice_trimmed(line->text.at, slice_end(line->text)), "|"))
        return false;
    bool is_awaited = table->awaits_readings;
    csv_split(line, '|', cells);
    bool has_boxes = cells->count == LINE_CELLS;
    Slice left = cells->cell[LEFT], middle = cells->cell[MIDDLE], right = cells->cell[RIGHT];
    table->awaits_readings = has_boxes && take_first_line(table, line, cells);
    if (!is_awaited || !has_boxes || left.length == 0 || table->awaits_readings) {
        cells->count = 1;
        return is_awaited;
    }
    Slice power = used_part(left);
    cut_first_word(&left); /* the fan */
    const Slice row[] = {table->index,
                         table->name,
                         table->address,
                         figure(cut_first_word(&left)),
                         power,
                         used_part(middle),
                         figure(cut_first_word(&right))};
    memcpy(cells->cell, row, sizeof row);
    cells->count = G_N_ELEMENTS(row);
    return true;
}
