#include "logs/log_preview.h"

#include "logs/log_cells.h"
#include "tabular/number_text.h"
#include "tabular/table_rules.h"

enum { MOST_LINES = 4 * PREVIEW_ROW_LIMIT, MOST_BYTES = 2 * CSV_LINE_LIMIT, LONGEST_TIME = 48 };

bool log_line_is_time(Slice line)
{
    Slice text = slice_trimmed(line.at, slice_end(line));
    Moment moment;
    return text.length < LONGEST_TIME && memchr(text.at, ':', text.length) &&
           log_time_parse(text, DATE_ORDER_UNKNOWN, &moment);
}

static bool ends_in_seconds(Slice cell)
{
    const char *end = slice_end(cell);
    return cell.length >= 7 && end[-6] == ':' && end[-3] == ':' && g_ascii_isdigit(end[-1]);
}

static size_t count_without_spare(const CsvRow *cells, size_t width)
{
    size_t count = cells->count;
    while (count > width && cells->cell[count - 1].length == 0)
        count--;
    return count;
}

static bool has_point(const Slice *cells, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (memchr(cells[i].at, '.', cells[i].length))
            return true;
    return false;
}

bool log_cells_join_seconds(CsvRow *cells, size_t width, Label *joined)
{
    if (count_without_spare(cells, width) != width + 1)
        return false;
    for (size_t i = 0; i < width; i++) {
        Slice *time = &cells->cell[i], fraction = time[1];
        size_t digits = 0;
        while (digits < fraction.length && g_ascii_isdigit(fraction.at[digits]))
            digits++;
        if (!ends_in_seconds(*time) || digits == 0 || digits % 3 != 0)
            continue;
        *joined = units_label("%.*s.%.*s", (int)time->length, time->at, (int)fraction.length,
                              fraction.at);
        *time = slice_of(joined->text);
        memmove(time + 1, time + 2, (width - i - 1) * sizeof *time);
        cells->count = width;
        /* Else "08:00:00,150,25" may be a time and a number with a decimal comma. */
        return fraction.length > 3 || *fraction.at == '0' || has_point(time + 1, width - i - 1);
    }
    return false;
}

/* Whatever their letter case, spacing and punctuation. */
static bool have_same_words(Slice a, Slice b)
{
    for (size_t i = 0, j = 0;; i++, j++) {
        while (i < a.length && !g_ascii_isalnum(a.at[i]))
            i++;
        while (j < b.length && !g_ascii_isalnum(b.at[j]))
            j++;
        if (i == a.length || j == b.length)
            return i == a.length && j == b.length;
        if (g_ascii_tolower(a.at[i]) != g_ascii_tolower(b.at[j]))
            return false;
    }
}

static bool has_value(const CsvRow *cells)
{
    bool all_are_missing = true;
    for (size_t i = 0; i < cells->count; i++) {
        Number number;
        if (number_parse(cells->cell[i], '.', &number))
            return true;
        all_are_missing &= number_is_missing(cells->cell[i]);
    }
    return all_are_missing;
}

static Slice keep(LogPreview *preview, Slice text)
{
    return (Slice){g_string_chunk_insert_len(preview->text, text.at, (gssize)text.length),
                   text.length};
}

typedef struct {
    LogPreview *preview;
    char separator;
    bool has_times, joins_seconds;
    Slice header; /* empty until one is seen */
    bool at_block_start;
    size_t block_start;
    CsvRow cells;
} Reading;

static void take_row(Reading *reading)
{
    LogPreview *preview = reading->preview;
    for (size_t i = 0; i < preview->width; i++) {
        Slice cell = keep(preview, reading->cells.cell[i]);
        g_array_append_val(preview->cells, cell);
    }
    if (reading->at_block_start)
        reading->block_start = preview->rows;
    preview->begins_block[preview->rows++] = reading->at_block_start;
    reading->at_block_start = false;
}

static void take_titles(Reading *reading, Slice line)
{
    LogPreview *preview = reading->preview;
    preview->titles = preview->titles ?: g_new(Slice, preview->width);
    for (size_t i = 0; i < preview->width; i++)
        preview->titles[i] = keep(preview, reading->cells.cell[i]);
    if (reading->header.length == 0)
        reading->header = keep(preview, line);
}

/* False once the lines belong to another header. */
static bool take_line(Reading *reading, CsvLine line)
{
    LogPreview *preview = reading->preview;
    if (table_is_decoration(line.text))
        return true;
    bool is_time = !reading->has_times && log_line_is_time(line.text);
    if (is_time || have_same_words(line.text, reading->header)) {
        preview->has_time_lines |= is_time && preview->rows > 0;
        reading->at_block_start = true;
        /* After so many rows, a header begins another recording. */
        return is_time || preview->rows - reading->block_start <= PREVIEW_ROUND_LIMIT;
    }
    Slice whole = line.text;
    bool is_comment = *whole.at == '#';
    line.text = (Slice){whole.at + is_comment, whole.length - is_comment};
    csv_split(&line, reading->separator, &reading->cells);
    Label joined;
    if (reading->joins_seconds)
        preview->splits_seconds |= log_cells_join_seconds(&reading->cells, preview->width, &joined);
    if (reading->cells.fault != CSV_WHOLE ||
        count_without_spare(&reading->cells, preview->width) != preview->width)
        return true;
    if (has_value(&reading->cells)) {
        if (!is_comment && !table_has_total_label(whole))
            take_row(reading);
        return true;
    }
    if (preview->rows == 0)
        take_titles(reading, whole);
    return reading->at_block_start || is_comment || preview->width == 1;
}

static LogPreview *read_rows(CsvReader *reader, Reading *reading, size_t width,
                             bool is_under_header)
{
    LogPreview *preview = reading->preview = g_new0(LogPreview, 1);
    preview->width = width;
    preview->cells = g_array_new(FALSE, FALSE, sizeof(Slice));
    preview->text = g_string_chunk_new(4096);
    reading->at_block_start = true;
    reading->header = SLICE_EMPTY;
    reading->block_start = 0;

    g_autoptr(CsvReader) ahead = csv_reader_look_ahead(reader);
    CsvLine line;
    if (is_under_header && csv_reader_next(ahead, &line, NULL))
        reading->header = keep(preview, line.text);
    size_t lines = 0, bytes = 0;
    while (lines++ < MOST_LINES && bytes < MOST_BYTES && preview->rows < PREVIEW_ROW_LIMIT &&
           csv_reader_next(ahead, &line, NULL) && take_line(reading, line))
        bytes += line.text.length;
    return preview;
}

LogPreview *log_preview_read(CsvReader *reader, char separator, size_t width, bool is_under_header,
                             bool has_times)
{
    g_autofree Reading *reading = g_new0(Reading, 1);
    reading->separator = separator;
    reading->has_times = has_times;
    g_autoptr(LogPreview) plain = read_rows(reader, reading, width, is_under_header);
    if (plain->rows > 0 || separator == ' ' || !has_times)
        return g_steal_pointer(&plain);
    reading->joins_seconds = true;
    g_autoptr(LogPreview) joined = read_rows(reader, reading, width, is_under_header);
    return joined->splits_seconds ? g_steal_pointer(&joined) : g_steal_pointer(&plain);
}

void log_preview_free(LogPreview *preview)
{
    g_array_unref(preview->cells);
    g_string_chunk_free(preview->text);
    g_free(preview->titles);
    g_free(preview);
}

size_t log_preview_block_rows(const LogPreview *preview)
{
    size_t length = 1;
    while (length < preview->rows && !preview->begins_block[length])
        length++;
    for (size_t row = length; row < preview->rows; row++)
        if (preview->begins_block[row] != (row % length == 0))
            return 0;
    /* A short recording after a long one is no loop. */
    return preview->rows >= 2 * length ? length : 0;
}
