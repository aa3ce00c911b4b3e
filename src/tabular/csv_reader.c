#include "tabular/csv_reader.h"

#include "base/input.h"
#include "tabular/nul_holes.h"

#include <fcntl.h>
#include <unistd.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum {
    CAPACITY = 2 * CSV_LINE_LIMIT,
    BLOCK = 32, /* bytes searched at once; the buffer has as many to spare at its end */
};

struct CsvReader {
    char *name;
    Input *input; /* NULL when looking ahead in a pipe */
    bool exhausted, after_cr;
    bool has_cr;               /* anywhere in what has been read */
    size_t last, next, filled; /* where the last line and the next begin, and the data ends */
    guint64 line_number;
    NulHoles holes;
    char buffer[CAPACITY + BLOCK];
};

typedef signed char Bytes __attribute__((vector_size(16)));

static inline guint32 top_bits(Bytes bytes)
{
#ifdef __SSE2__
    return (unsigned)_mm_movemask_epi8((__m128i)bytes);
#else
    /* The product gathers the top bit of each byte in the highest byte. */
    const guint64 tops = 0x8080808080808080, gather = 0x0002040810204081;
    guint64 half[2];
    memcpy(half, &bytes, sizeof half);
    return (GUINT64_FROM_LE(half[0]) & tops) * gather >> 56 |
           (GUINT64_FROM_LE(half[1]) & tops) * gather >> 56 << 8;
#endif
}

/* Bit i tells whether byte i of the block is `c`. */
static inline guint32 find_in(const Bytes block[2], char c)
{
    return top_bits(block[0] == (signed char)c) | top_bits(block[1] == (signed char)c) << 16;
}

/* Returns a bit for each byte of the block that lies before `end`. */
static inline guint32 load_block(Bytes block[2], const char *at, const char *end)
{
    memcpy(&block[0], at, sizeof(Bytes));
    memcpy(&block[1], at + sizeof(Bytes), sizeof(Bytes));
    return end - at < BLOCK ? (1U << (end - at)) - 1 : G_MAXUINT32;
}

static bool read_more(CsvReader *reader, GError **error)
{
    char *into = reader->buffer + reader->filled;
    ssize_t got = input_read(reader->input, into, CAPACITY - reader->filled, error);
    if (got < 0)
        return false;
    reader->has_cr = reader->has_cr || memchr(into, '\r', (size_t)got);
    reader->filled += nul_holes_close(&reader->holes, into, (size_t)got);
    reader->exhausted = got == 0;
    if (reader->holes.bytes > NUL_HOLES_LIMIT)
        return error_fail(error, "%s is binary, with more NUL bytes than the limit of 1 GiB",
                          reader->name);
    return true;
}

static void discard_before(CsvReader *reader, size_t place)
{
    memmove(reader->buffer, reader->buffer + place, reader->filled - place);
    reader->filled -= place;
    reader->next -= place;
    reader->last = 0;
}

static const char *find_line_end(const CsvReader *reader, const char *at, const char *end)
{
    if (!reader->has_cr)
        return memchr(at, '\n', (size_t)(end - at)) ?: end;
    for (Bytes block[2]; at < end; at += BLOCK) {
        guint32 inside = load_block(block, at, end);
        guint32 found = (find_in(block, '\n') | find_in(block, '\r')) & inside;
        if (found)
            return at + __builtin_ctz(found);
    }
    return end;
}

static bool check_start(CsvReader *reader, GError **error)
{
    while (reader->filled < 16 && !reader->exhausted)
        if (!read_more(reader, error))
            return false;
    const char *start = reader->buffer;
    if (g_str_has_prefix(start, "\xff\xfe") || g_str_has_prefix(start, "\xfe\xff"))
        return error_fail(error, "%s is UTF-16 text; save it as UTF-8", reader->name);
    if (memchr(start, '\0', MIN(reader->filled, 16)))
        return error_fail(error, "%s is binary or UTF-16; unpack it, or save it as CSV in UTF-8",
                          reader->name);
    reader->next = g_str_has_prefix(start, "\xef\xbb\xbf") ? 3 : 0;
    return true;
}

CsvReader *csv_reader_open(const char *path, GError **error)
{
    bool is_stdin = g_str_equal(path, "-");
    g_autoptr(CsvReader) reader = g_new0(CsvReader, 1);
    reader->name = g_strdup(csv_reader_name(path));
    int fd = is_stdin ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        error_set_errno(error, "cannot open %s", reader->name);
        return NULL;
    }
    reader->input = input_new(fd, reader->name, error);
    if (!is_stdin)
        close(fd);
    return reader->input && check_start(reader, error) ? g_steal_pointer(&reader) : NULL;
}

void csv_reader_free(CsvReader *reader)
{
    g_clear_pointer(&reader->input, input_free);
    g_free(reader->name);
    g_free(reader);
}

const char *csv_reader_name(const char *path)
{
    return g_str_equal(path, "-") ? "standard input" : path;
}

bool csv_reader_next(CsvReader *reader, CsvLine *line, GError **error)
{
    for (size_t length = 0;;) {
        if (reader->after_cr && reader->next < reader->filled) {
            reader->next += reader->buffer[reader->next] == '\n';
            reader->after_cr = false;
        }
        const char *start = reader->buffer + reader->next, *end = reader->buffer + reader->filled;
        const char *stop = find_line_end(reader, start + length, end);
        length = (size_t)(stop - start);
        if (length > CSV_LINE_LIMIT)
            return error_fail(
                error, "%s:%" G_GUINT64_FORMAT ": the line is longer than the limit of %d KiB",
                reader->name, reader->line_number + 1, CSV_LINE_LIMIT / 1024);
        if (stop < end || reader->exhausted) {
            *line = (CsvLine){{start, length}, ++reader->line_number, stop < end};
            reader->last = reader->next;
            reader->next += length + line->ended;
            reader->after_cr = line->ended && *stop == '\r';
            return line->ended || length > 0;
        }
        discard_before(reader, reader->next);
        if (!read_more(reader, error))
            return false;
    }
}

bool csv_reader_is_cut_short(const CsvReader *reader)
{
    return input_is_cut_short(reader->input);
}

void csv_reader_repeat(CsvReader *reader)
{
    reader->next = reader->last;
    reader->after_cr = false;
    reader->line_number--;
}

CsvReader *csv_reader_look_ahead(CsvReader *reader)
{
    if (input_is_pipe(reader->input)) {
        /* What is read from a pipe is gone, so the first reader must hold all that both see. */
        discard_before(reader, reader->last);
        bool readable = true;
        while (readable && reader->filled < CAPACITY && !reader->exhausted)
            readable = read_more(reader, NULL);
    }
    CsvReader *copy = g_new(CsvReader, 1);
    *copy = *reader;
    copy->name = g_strdup(reader->name);
    copy->input = input_copy(reader->input);
    copy->exhausted |= !copy->input;
    csv_reader_repeat(copy);
    return copy;
}

static void split_at_blanks(const char *at, const char *end, CsvRow *row)
{
    for (row->count = 0;; row->count++) {
        while (at < end && slice_is_blank(*at))
            at++;
        if (at == end)
            return;
        if (row->count == CSV_CELL_LIMIT) {
            row->fault = CSV_TOO_WIDE;
            return;
        }
        const char *start = at;
        while (at < end && !slice_is_blank(*at))
            at++;
        row->cell[row->count] = (Slice){start, (size_t)(at - start)};
    }
}

/* Takes a cell whose text begins at `start`, after its quote. Returns the separator or line end
 * that follows it, or NULL if it is never closed. Shell scripts do not double the quotes in what
 * they log, so a single one in mid-cell is text. */
static const char *take_quoted(const char *start, const char *end, char separator, Slice *cell)
{
    for (const char *at = start; (at = memchr(at, '"', (size_t)(end - at)));) {
        const char *quote = at++;
        if (at < end && *at == '"') {
            at++;
            continue;
        }
        while (at < end && *at != separator && slice_is_blank(*at))
            at++;
        if (at == end || *at == separator) {
            *cell = slice_trimmed(start, quote);
            return at;
        }
    }
    *cell = slice_trimmed(start, end);
    return NULL;
}

/* Takes the cells up to the first that holds a quote, or to the last, and leaves `start` at that
 * one. Returns the quote or the line's end, or NULL if `cell` might not have room. */
static inline const char *take_plain(const char **start, const char *end, char separator,
                                     Slice **cell, const Slice *cells_end)
{
    Slice *first = *cell, *next = first;
    const char *from = *start, *stop = NULL;
    /* Few logs have blanks around their cells, so those are looked for a block at a time. */
    guint64 padded = 0, mark_before = 1, blank_before = 0;
    for (const char *at = from; !stop && cells_end - next > BLOCK; at += BLOCK) {
        Bytes block[2];
        guint32 inside = load_block(block, at, end);
        guint32 stops = find_in(block, '"') | ~inside;
        guint32 found = find_in(block, separator) & (stops - 1) & ~stops;
        /* Bit 0 stands for the last byte of the block before. */
        guint64 marks = (guint64)found << 1 | mark_before;
        guint32 blank = find_in(block, ' ') | find_in(block, '\t');
        guint64 blanks = (guint64)blank << 1 | blank_before;
        mark_before = found >> (BLOCK - 1);
        blank_before = blank >> (BLOCK - 1);
        padded |= blanks & ~marks & (marks << 1 | marks >> 1);
        for (; found; found &= found - 1) {
            const char *mark = at + __builtin_ctz(found);
            *next++ = (Slice){from, (size_t)(mark - from)};
            from = mark + 1;
        }
        stop = stops ? at + __builtin_ctz(stops) : NULL;
    }
    for (; padded && first < next; first++)
        *first = slice_trimmed(first->at, slice_end(*first));
    *start = from;
    *cell = next;
    return stop;
}

void csv_split(const CsvLine *line, char separator, CsvRow *row)
{
    const char *start = line->text.at, *end = slice_end(line->text), *stop;
    row->fault = CSV_WHOLE;
    if (separator == ' ') {
        split_at_blanks(start, end, row);
        return;
    }
    Slice *cell = row->cell;
    while (
        (stop = take_plain(&start, end, separator, &cell, row->cell + G_N_ELEMENTS(row->cell)))) {
        if (stop < end && slice_trimmed(start, stop).length == 0) {
            stop = take_quoted(stop + 1, end, separator, cell++);
            row->fault = stop ? CSV_WHOLE : CSV_OPEN_QUOTE;
        } else {
            stop = stop < end ? memchr(stop, separator, (size_t)(end - stop)) : NULL;
            *cell++ = slice_trimmed(start, stop ?: end);
        }
        if (!stop || stop == end)
            break;
        start = stop + 1;
    }
    row->count = (size_t)(cell - row->cell);
    if (row->count > CSV_CELL_LIMIT) {
        row->count = CSV_CELL_LIMIT;
        row->fault = CSV_TOO_WIDE;
    }
}

char *csv_text(Slice cell)
{
    char *text = g_malloc(cell.length + 1), *out = text;
    for (size_t i = 0; i < cell.length; i++) {
        *out++ = cell.at[i];
        i += cell.at[i] == '"' && i + 1 < cell.length && cell.at[i + 1] == '"';
    }
    *out = '\0';
    return text;
}
