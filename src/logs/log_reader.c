#include "logs/log_reader.h"

#include "logs/log_cells.h"
#include "logs/log_evidence.h"
#include "tabular/number_text.h"

enum { MOST_LINES_ABOVE_HEADER = 1000 };

struct LogReader {
    CsvReader *csv;
    const char *name;
    LogReport report;
    LogOrigin origin;
    bool dates_matter, searched_for_order;
    bool has_layout, row_since_header;
    guint64 rows, lines_above_header; /* the second counts those above the header */
    size_t ending;                    /* of the last cell in every row so far; 0 if they differ */
    LogCells parser;
    CsvLine line;
    CsvRow cells;
};

LogReader *log_reader_open(const char *path, guint file, const LogHints *hints, GError **error)
{
    g_autoptr(LogReader) reader = g_new0(LogReader, 1);
    log_cells_init(&reader->parser, hints);
    reader->origin = (LogOrigin){.file = file, .stated_interval_s = NAN};
    reader->dates_matter = hints->dates_matter;
    reader->has_layout = hints->columns != NULL;
    if (hints->columns && !log_layout_from_names(hints->columns, &reader->parser.layout)) {
        error_set(error, ERROR_USAGE,
                  "--columns: '%s' names no reading, such as power.draw, utilization.gpu or "
                  "memory.used",
                  hints->columns);
        return NULL;
    }
    reader->csv = csv_reader_open(path, error);
    if (!reader->csv)
        return NULL;
    reader->name = csv_reader_name(path);
    return g_steal_pointer(&reader);
}

void log_reader_free(LogReader *reader)
{
    g_clear_pointer(&reader->csv, csv_reader_free);
    g_free(reader->report.first_bad_cause);
    g_free(reader);
}

const LogReport *log_reader_report(const LogReader *reader)
{
    return &reader->report;
}

static void count_bad(LogReader *reader, const char *cause)
{
    if (reader->report.bad_rows++ > 0)
        return;
    reader->report.first_bad_line = reader->line.number;
    reader->report.first_bad_cause = g_strdup(cause);
}

static bool has_any(Slice text, GAsciiType kind)
{
    for (size_t i = 0; i < text.length; i++)
        if (g_ascii_table[(guchar)text.at[i]] & kind)
            return true;
    return false;
}

/* "[2026-01-05 08:00:00] Monitoring interval: 10 seconds", from monitor_gpu.sh. */
static void take_script_message(LogReader *reader, Slice text)
{
    static const char INTERVAL[] = "Monitoring interval:";
    const char *bracket = memchr(text.at, ']', text.length);
    Slice message = bracket ? slice_trimmed(bracket + 1, slice_end(text)) : SLICE_EMPTY;
    Number number;
    if (slice_starts_with(message, "Starting")) {
        reader->origin.start++;
        reader->origin.stated_interval_s = NAN;
    } else if (slice_starts_with(message, INTERVAL) &&
               number_parse(slice_trimmed(message.at + strlen(INTERVAL), slice_end(message)), '.',
                            &number) &&
               number.value > 0) {
        reader->origin.stated_interval_s = number.value;
    }
}

/* The line from where its first cell with any text begins. */
static Slice from_first_text(Slice line)
{
    const char *at = line.at, *end = slice_end(line);
    while (at < end && *at && strchr(LOG_SEPARATORS "\"", *at))
        at++;
    return (Slice){at, (size_t)(end - at)};
}

static bool is_totals(Slice text)
{
    static const char *const LABELS[] = {"total",   "totals",  "subtotal", "grand",  "sum",
                                         "average", "avg",     "mean",     "median", "min",
                                         "max",     "minimum", "maximum",  NULL};
    Slice word = {text.at, 0};
    while (word.length < text.length && g_ascii_isalnum(text.at[word.length]))
        word.length++;
    return word.length < text.length && strchr(LOG_SEPARATORS "\":", *slice_end(word)) &&
           slice_is_any(word, LABELS);
}

/* Deals with the lines that cannot be rows or headers, whatever their cells. */
static bool skip_non_row(LogReader *reader)
{
    if (reader->line.text.length > 0 && g_ascii_isdigit(*reader->line.text.at))
        return false;
    Slice text = from_first_text(reader->line.text);
    if (text.length > 1 && *text.at == '[' && g_ascii_isdigit(text.at[1])) {
        take_script_message(reader, text);
        return true;
    }
    /* Where rows have times, totals show by lacking one, and a host may be called "max". */
    bool is_untimed = reader->has_layout && !log_layout_has_time(&reader->parser.layout);
    return !has_any(text, G_ASCII_ALNUM) || slice_starts_with(text, "```") ||
           (is_untimed && is_totals(text));
}

static bool take_header(LogReader *reader)
{
    /* Sparing the attempt keeps a log full of bad rows quick to read. */
    if (g_ascii_isdigit(*reader->line.text.at) ||
        !log_layout_from_header(&reader->line, &reader->cells, &reader->parser.layout))
        return false;
    /* dmon repeats its header all through one recording. */
    reader->origin.header += *reader->line.text.at != '#';
    reader->has_layout = true;
    reader->row_since_header = false;
    return true;
}

/* Splits the line at the separator that gives `width` cells, or else the most. */
static char guess_separator(LogReader *reader, size_t width)
{
    char best = ',';
    size_t most = 1;
    for (const char *separator = LOG_SEPARATORS; *separator; separator++) {
        csv_split(&reader->line, *separator, &reader->cells);
        size_t count = reader->cells.count;
        if (*separator == ' ' && most > 1)
            break;
        if (count == width)
            return *separator;
        best = count > most ? *separator : best;
        most = MAX(most, count);
    }
    csv_split(&reader->line, best, &reader->cells);
    return best;
}

/* Tells a row from a title such as "GPU report, 5 May 2026". */
static bool looks_like_row(LogReader *reader)
{
    guess_separator(reader, 0);
    size_t numbers = 0;
    for (size_t i = 0; i < reader->cells.count; i++)
        numbers += reader->cells.cell[i].length > 0 && g_ascii_isdigit(*reader->cells.cell[i].at);
    return numbers >= 2 && numbers * 3 >= reader->cells.count * 2;
}

static bool fail_for_header(const LogReader *reader, GError **error)
{
    return error_fail(
        error,
        "%s has no header that names a GPU reading; name its columns in order, as in "
        "--columns timestamp,utilization.gpu,-,memory.used,power.draw ('-' skips one)",
        reader->name);
}

/* Asks the rest of the log, once, about what the last verdict left in doubt. */
static bool resolve_ambiguity(LogReader *reader, CellsStatus ambiguity, GError **error)
{
    LogCells *parser = &reader->parser;
    const LogLayout *layout = &parser->layout;
    bool *searched = ambiguity == CELLS_AMBIGUOUS_DATE ? &reader->searched_for_order
                                                       : &parser->searched_for_mark;
    if (*searched)
        return error_fail(error, "%s:%" G_GUINT64_FORMAT ": %s; say which with %s", reader->name,
                          reader->line.number, parser->problem,
                          ambiguity == CELLS_AMBIGUOUS_DATE ? "--date-order dmy or mdy"
                                                            : "--decimal point or comma");
    *searched = true;
    if (ambiguity == CELLS_AMBIGUOUS_NUMBER) {
        parser->decimal_mark = find_decimal_mark(reader->csv, layout, &reader->cells);
        if (!parser->decimal_mark && (layout->separator == ',' || layout->separator == ' '))
            parser->decimal_mark = '.';
    } else {
        double day_s = floor(parser->stamp.moment.wall_s / SECONDS_PER_DAY) * SECONDS_PER_DAY;
        parser->date_order =
            find_date_order(reader->csv, layout, &reader->cells, parser->last_wall_s);
        reader->report.lone_ambiguous_date =
            !parser->date_order && !reader->dates_matter && reader->rows == 0;
        parser->lone_day_s = reader->report.lone_ambiguous_date ? day_s : NAN;
    }
    csv_reader_repeat(reader->csv);
    return true;
}

/* Tools end the last cell of every row alike, as in ".38 W". If a last line without a line end
 * breaks that habit, it was cut in mid-number. */
static bool is_cut(LogReader *reader)
{
    if (!reader->parser.layout.ends_in_number || (reader->rows > 0 && reader->ending == 0))
        return false;
    Slice cell = reader->cells.cell[reader->parser.layout.width - 1];
    size_t ending = cell.length;
    while (ending > 0 && g_ascii_isdigit(*(slice_end(cell) - ending)))
        ending--;
    if (!reader->line.ended && reader->rows >= 2 && ending < reader->ending)
        return true;
    if (ending < cell.length)
        reader->ending = reader->rows == 0 || ending == reader->ending ? ending : 0;
    return false;
}

static CellsStatus parse_line(LogReader *reader, LogRow *row)
{
    LogLayout *layout = &reader->parser.layout;
    char separator = layout->separator;
    if (separator)
        csv_split(&reader->line, separator, &reader->cells);
    else
        separator = guess_separator(reader, layout->width);
    CellsStatus status = log_cells_parse(&reader->parser, &reader->cells, row);
    if (status != CELLS_BAD)
        layout->separator = separator;
    return status;
}

/* For a line above any header. Whether it can be read as a row all the same. */
static bool find_layout(LogReader *reader)
{
    if (take_header(reader))
        return false;
    reader->has_layout =
        log_layout_from_monitor_row(&reader->line, &reader->cells, &reader->parser.layout);
    if (reader->has_layout)
        return true;
    reader->lines_above_header++;
    if (looks_like_row(reader))
        count_bad(reader, "it comes before the header");
    return false;
}

static void reject(LogReader *reader)
{
    Slice text = from_first_text(reader->line.text);
    if (take_header(reader) || slice_starts_with(text, "#") || is_totals(text))
        return;
    /* Above the first row, words alone are units or the names that --columns replaces. */
    if (reader->row_since_header || has_any(reader->line.text, G_ASCII_DIGIT))
        count_bad(reader, reader->parser.problem);
}

bool log_reader_next(LogReader *reader, LogRow *row, GError **error)
{
    GError *failure = NULL;
    while (reader->lines_above_header <= MOST_LINES_ABOVE_HEADER &&
           csv_reader_next(reader->csv, &reader->line, &failure)) {
        if (skip_non_row(reader) || (!reader->has_layout && !find_layout(reader)))
            continue;
        CellsStatus status = parse_line(reader, row);
        if (status == CELLS_BAD) {
            reject(reader);
        } else if (status != CELLS_GOOD) {
            if (!resolve_ambiguity(reader, status, error))
                return false;
        } else if (is_cut(reader)) {
            count_bad(reader, "it has no line end, and its last number seems cut short");
        } else {
            reader->rows++;
            reader->row_since_header = true;
            row->sample.origin = reader->origin;
            return true;
        }
    }
    if (failure)
        g_propagate_error(error, failure);
    else if (!reader->has_layout && reader->lines_above_header > 0)
        return fail_for_header(reader, error);
    return false;
}
