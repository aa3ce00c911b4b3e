#include "logs/log_reader.h"

#include "logs/log_cells.h"
#include "logs/log_format.h"
#include "tabular/csv_reader.h"
#include "tabular/number_text.h"
#include "tabular/table_rules.h"

#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    guint64 bad_rows;
    guint64 first_bad_line;
    char *first_bad_cause;
    bool lone_ambiguous_date; /* the log is of one day, such as 01/02/2026, so rows have no date */
} LogReport;

/* Reads one log. */
typedef struct {
    CsvReader *csv;
    const char *name;
    LogReport report;
    LogOrigin origin;
    bool dates_matter, searched_for_order;
    bool has_layout, row_since_header;
    guint64 rows, lines_above_header;
    size_t ending; /* of the last cell in every row so far; 0 if they differ */
    LogCells parser;
    CsvLine line;
    CsvRow cells;
} LogReader;

static void log_reader_free(LogReader *reader)
{
    g_clear_pointer(&reader->csv, csv_reader_free);
    g_free(reader->report.first_bad_cause);
    g_free(reader);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LogReader, log_reader_free)

/* `path` must outlive the reader; "-" is standard input. `file` goes into the origin of each row.
 */
static LogReader *log_reader_open(const char *path, guint file, const LogHints *hints,
                                  GError **error)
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

/* Deals with the lines that cannot be rows or headers, whatever their cells. */
static bool skip_non_row(LogReader *reader)
{
    if (reader->line.text.length > 0 && g_ascii_isdigit(*reader->line.text.at))
        return false;
    Slice text = table_first_text(reader->line.text);
    if (text.length > 1 && *text.at == '[' && g_ascii_isdigit(text.at[1])) {
        take_script_message(reader, text);
        return true;
    }
    /* If rows have times, a row of totals is recognised later by its lack of one. Its label is not
     * enough, since a host may be called "max". */
    bool is_untimed = reader->has_layout && !log_layout_has_time(&reader->parser.layout);
    return table_is_decoration(text) || (is_untimed && table_has_total_label(text));
}

static bool take_header(LogReader *reader)
{
    /* A header never begins with a digit. Checking that first keeps a log full of bad rows quick to
     * read. */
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

/* These look further down a log for a row that disambiguates "1,234" or "01/02/2026". The line that
 * was read last must be split again afterwards, so these take its cells as room to work in. */

static bool next_row(CsvReader *ahead, const LogLayout *layout, CsvRow *cells)
{
    CsvLine line;
    while (csv_reader_next(ahead, &line, NULL)) {
        csv_split(&line, layout->separator, cells);
        if (line.ended && cells->count >= layout->width)
            return true;
    }
    return false;
}

/* '.', ',' or 0 if no number in the log shows it. */
static char find_decimal_mark(CsvReader *reader, const LogLayout *layout, CsvRow *cells)
{
    g_autoptr(CsvReader) ahead = csv_reader_look_ahead(reader);
    while (next_row(ahead, layout, cells)) {
        for (int field = 0; field < FIELD_NUMBER_COUNT; field++) {
            Number number;
            if (layout->cell[field] >= 0 &&
                number_parse(cells->cell[layout->cell[field]], 0, &number) && number.proves)
                return number.proves;
        }
    }
    return 0;
}

/* Known from a day above 12, or from a recording that runs through midnight. `last_wall_s`
 * is the time of the row before, or NAN. */
static DateOrder find_date_order(CsvReader *reader, const LogLayout *layout, CsvRow *cells,
                                 double last_wall_s)
{
    g_autoptr(CsvReader) ahead = csv_reader_look_ahead(reader);
    DateOrderSearch search = {0, SECONDS_PER_DAY / 2, {last_wall_s, last_wall_s}};
    while (next_row(ahead, layout, cells)) {
        Moment by_day, by_month;
        if (!log_cells_moment(layout, cells, DATE_DAY_FIRST, &by_day) ||
            !log_cells_moment(layout, cells, DATE_MONTH_FIRST, &by_month))
            continue;
        DateOrder order = table_search_date_order(&search, &by_day, &by_month);
        if (order)
            return order;
    }
    return DATE_ORDER_UNKNOWN;
}

/* Searches the rest of the log, once, for the decimal mark or the date order. */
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

/* Tools end the last cell of every row alike, as in ".38 W". If the last line has no line end and
 * its ending is shorter, it was cut in mid-number. */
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

/* Handles a line before any header. Returns whether it can be read as a row without one. */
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
    Slice text = table_first_text(reader->line.text);
    if (take_header(reader) || slice_starts_with(text, "#") || table_has_total_label(text))
        return;
    /* Before the first row, a line without digits holds units or the names that --columns replaces,
     * and is not an error. */
    if (reader->row_since_header || has_any(reader->line.text, G_ASCII_DIGIT))
        count_bad(reader, reader->parser.problem);
}

/* False at the end, and on an error. */
static bool log_reader_next(LogReader *reader, LogRow *row, GError **error)
{
    GError *failure = NULL;
    while (reader->lines_above_header <= TABLE_TITLE_LINE_LIMIT &&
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
    if (failure && reader->rows > 0 && csv_reader_is_cut_short(reader->csv)) {
        reader->line.number++;
        count_bad(reader, "the gzip file is cut short there");
        g_clear_error(&failure);
    }
    if (failure)
        g_propagate_error(error, failure);
    else if (!reader->has_layout && reader->lines_above_header > 0)
        return fail_for_header(reader, error);
    return false;
}

/* One log of a set. */
typedef struct {
    const char *path;
    guint file;
    double first_s;
    LogReader *reader;
    bool holds_row; /* a pipe cannot be read again, so its first row waits here */
    LogRow row;
} Source;

struct LogSet {
    LogHints hints;
    Source *sources;
    guint count, current;
    bool had_row;
    LogSetReport report;
};

const char *log_set_default_path(void)
{
    struct stat input;
    bool is_fed = fstat(STDIN_FILENO, &input) == 0 &&
                  (S_ISFIFO(input.st_mode) || (S_ISREG(input.st_mode) && input.st_size > 0));
    return is_fed ? "-" : LOG_DEFAULT_PATH;
}

static bool open_source(const LogSet *set, Source *source, GError **error)
{
    source->reader = log_reader_open(source->path, source->file, &set->hints, error);
    return source->reader != NULL;
}

static bool find_start(const LogSet *set, Source *source, GError **error)
{
    if (!open_source(set, source, error))
        return false;
    GError *failure = NULL;
    source->holds_row = log_reader_next(source->reader, &source->row, &failure);
    if (failure) {
        g_propagate_error(error, failure);
        return false;
    }
    if (source->holds_row && source->row.sample.time.has_date)
        source->first_s = source->row.sample.time.time_s;
    /* Closed until it is needed, since a cluster has more logs than a process may have open. */
    if (!g_str_equal(source->path, "-") && g_file_test(source->path, G_FILE_TEST_IS_REGULAR)) {
        g_clear_pointer(&source->reader, log_reader_free);
        source->holds_row = false;
    }
    return true;
}

static int compare_starts(const void *left, const void *right)
{
    const Source *a = left, *b = right;
    if (a->first_s != b->first_s)
        return a->first_s < b->first_s ? -1 : 1;
    return (int)a->file - (int)b->file;
}

LogSet *log_set_open(char *const *paths, const LogHints *hints, GError **error)
{
    g_autoptr(LogSet) set = g_new0(LogSet, 1);
    set->count = MAX(1, g_strv_length((char **)paths));
    set->sources = g_new0(Source, set->count);
    set->hints = *hints;
    set->hints.dates_matter |= set->count > 1;
    set->report.names = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < set->count; i++) {
        Source *source = &set->sources[i];
        *source = (Source){.path = paths[i] ?: log_set_default_path(), .file = i};
        g_ptr_array_add(set->report.names, g_strdup(csv_reader_name(source->path)));
        if (set->count > 1 && !find_start(set, source, error))
            return NULL;
    }
    qsort(set->sources, set->count, sizeof(Source), compare_starts);
    return g_steal_pointer(&set);
}

void log_set_free(LogSet *set)
{
    for (guint i = 0; i < set->count; i++)
        g_clear_pointer(&set->sources[i].reader, log_reader_free);
    g_free(set->sources);
    g_ptr_array_unref(set->report.names);
    g_free(set->report.first_bad_cause);
    g_free(set);
}

static void close_source(LogSet *set, Source *source)
{
    const LogReport *one = &source->reader->report;
    LogSetReport *all = &set->report;
    if (one->bad_rows > 0 && all->bad_rows == 0) {
        all->first_bad_name = all->names->pdata[source->file];
        all->first_bad_line = one->first_bad_line;
        all->first_bad_cause = g_strdup(one->first_bad_cause);
    }
    all->bad_rows += one->bad_rows;
    all->lone_ambiguous_date |= one->lone_ambiguous_date;
    g_clear_pointer(&source->reader, log_reader_free);
}

static void explain_emptiness(const LogSet *set, GError **error)
{
    const LogSetReport *report = &set->report;
    if (report->bad_rows > 0)
        error_set(error, ERROR_FAILED, "no row can be read; %s:%" G_GUINT64_FORMAT ": %s",
                  report->first_bad_name, report->first_bad_line, report->first_bad_cause);
    else
        error_set(error, ERROR_FAILED, "%s holds no samples%s", (char *)report->names->pdata[0],
                  set->count > 1 ? ", nor do the other logs" : "");
}

const LogRow *log_set_next(LogSet *set, GError **error)
{
    for (; set->current < set->count; set->current++) {
        Source *source = &set->sources[set->current];
        if (!source->reader && !open_source(set, source, error))
            return NULL;
        GError *failure = NULL;
        if (source->holds_row || log_reader_next(source->reader, &source->row, &failure)) {
            source->holds_row = false;
            set->had_row = true;
            return &source->row;
        }
        if (failure) {
            g_propagate_error(error, failure);
            return NULL;
        }
        close_source(set, source);
    }
    if (!set->had_row)
        explain_emptiness(set, error);
    return NULL;
}

const LogSetReport *log_set_report(const LogSet *set)
{
    return &set->report;
}
