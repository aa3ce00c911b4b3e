#include "tabular/csv_reader.h"

#include "base/input.h"
#include "base/prefetch.h"
#include "tabular/byte_block.h"
#include "tabular/nul_holes.h"
#include "tabular/read_ahead.h"

#include <fcntl.h>
#include <unistd.h>

enum {
    CAPACITY = 2 * CSV_LINE_LIMIT, /* of a buffer that is read into directly */
    PIECE = 2048 * 1024,           /* what is read ahead at once */
    BUFFER_SIZE = CSV_LINE_LIMIT + PIECE + BLOCK_LENGTH,
};

/* It belongs to the other thread while that reads ahead. */
typedef struct {
    char *name;
    Input *input; /* NULL when looking ahead in a pipe */
    bool has_cr, at_end;
    NulHoles holes;
    Slice
        borrowed[2]; /* when looking ahead, what the first reader has and this one has not taken */
} Source;

struct CsvReader {
    Source source;
    bool exhausted, after_cr, may_read_ahead;
    bool has_cr;               /* anywhere in what has been read */
    size_t last, next, filled; /* where the last line and the next begin, and the data ends */
    guint64 line_number;
    char *buffer;
    char *spare; /* NULL in a short file; it has room for a line, and then the piece read ahead */
    ReadAhead ahead;
    CsvSharer sharer;
    Slice foreseen;
    void *piece_data; /* the sharer's, for the piece that is read ahead */
};

static const char *find_line_end(const char *at, const char *end, bool has_cr)
{
    if (!has_cr)
        return memchr(at, '\n', (size_t)(end - at)) ?: end;
    for (; at < end; at += BLOCK_LENGTH) {
        guint64 found = block_find(at, '\n') | block_find(at, '\r') | block_find_outside(at, end);
        if (found)
            return at + block_first(found);
    }
    return end;
}

static bool has_borrowed(const Source *source)
{
    return source->borrowed[0].length > 0 || source->borrowed[1].length > 0;
}

static ssize_t read_borrowed(Source *source, char *into, size_t room)
{
    Slice *text = &source->borrowed[source->borrowed[0].length == 0];
    size_t length = MIN(text->length, room);
    memcpy(into, text->at, length);
    *text = (Slice){text->at + length, text->length - length};
    return (ssize_t)length;
}

static ssize_t read_source(Source *source, char *into, size_t room, GError **error)
{
    if (has_borrowed(source))
        return read_borrowed(source, into, room);
    ssize_t got = input_read(source->input, into, room, error);
    if (got < 0)
        return -1;
    source->has_cr = source->has_cr || memchr(into, '\r', (size_t)got);
    source->at_end = got == 0;
    size_t length = nul_holes_close(&source->holes, into, (size_t)got);
    if (source->holes.bytes <= NUL_HOLES_LIMIT)
        return (ssize_t)length;
    error_set(error, ERROR_FAILED, "%s is binary, with more NUL bytes than the limit of 1 GiB",
              source->name);
    return -1;
}

static void share_lines(const CsvReader *reader, const char *at, const char *end)
{
    /* Copies, and few looks at the flag, because the reader keeps writing next to them. */
    const guint lines_per_look = 32;
    const CsvSharer sharer = reader->sharer;
    void *data = reader->piece_data;
    bool has_cr = reader->source.has_cr;
    const char *stop = find_line_end(at, end, has_cr);
    for (guint count = 0; stop < end && (count % lines_per_look || !reader->ahead.is_awaited);
         count++) {
        at = stop + 1;
        stop = find_line_end(at, end, has_cr);
        CsvLine line = {{at, (size_t)(stop - at)}, 0, true};
        if (at < stop && stop < end && !sharer.take_line(&line, data))
            return;
    }
}

static ssize_t read_and_share(void *data, char *into, size_t room, GError **error)
{
    CsvReader *reader = data;
    ssize_t got = read_source(&reader->source, into, room, error);
    if (got > 0 && reader->piece_data)
        share_lines(reader, into, into + got);
    return got;
}

/* Takes the result of a read into the buffer's end. */
static bool take_bytes(CsvReader *reader, ssize_t got)
{
    if (got < 0)
        return false;
    reader->has_cr = reader->source.has_cr;
    reader->exhausted = reader->source.at_end && !has_borrowed(&reader->source);
    reader->filled += (size_t)got;
    return true;
}

static bool read_more(CsvReader *reader, GError **error)
{
    char *into = reader->buffer + reader->filled;
    return take_bytes(reader, read_source(&reader->source, into, CAPACITY - reader->filled, error));
}

static void discard_before(CsvReader *reader, size_t place)
{
    memmove(reader->buffer, reader->buffer + place, reader->filled - place);
    reader->filled -= place;
    reader->next -= place;
    reader->last = 0;
}

/* Goes on in the spare buffer, with the unfinished line put before the piece that is there. */
static bool swap_buffers(CsvReader *reader, GError **error)
{
    char *used = reader->buffer;
    size_t kept = reader->filled - reader->next;
    memcpy(reader->spare + CSV_LINE_LIMIT - kept, used + reader->next, kept);
    reader->buffer = reader->spare;
    reader->spare = used;
    reader->last = reader->next = CSV_LINE_LIMIT - kept;
    reader->filled = CSV_LINE_LIMIT;
    return take_bytes(reader, read_ahead_take(&reader->ahead, error));
}

/* Replaces the lines that have been given out. */
static bool refill(CsvReader *reader, GError **error)
{
    size_t kept = reader->filled - reader->next;
    bool is_ahead = reader->ahead.is_started;
    reader->foreseen = SLICE_EMPTY;
    if (!is_ahead)
        discard_before(reader, reader->next);
    if (!(is_ahead ? swap_buffers(reader, error) : read_more(reader, error)))
        return false;
    /* Only long reads are worth a thread. */
    is_ahead = reader->may_read_ahead && reader->filled - reader->next - kept >= CSV_LINE_LIMIT;
    if (reader->sharer.change_piece)
        reader->piece_data = reader->sharer.change_piece(is_ahead, reader->sharer.data);
    if (is_ahead) {
        reader->spare = reader->spare ?: g_malloc0(BUFFER_SIZE);
        read_ahead_start(&reader->ahead, read_and_share, reader, reader->spare + CSV_LINE_LIMIT,
                         PIECE);
    }
    return true;
}

static bool check_start(CsvReader *reader, GError **error)
{
    while (reader->filled < 16 && !reader->exhausted)
        if (!read_more(reader, error))
            return false;
    const char *start = reader->buffer;
    if (g_str_has_prefix(start, "\xff\xfe") || g_str_has_prefix(start, "\xfe\xff"))
        return error_fail(error, "%s is UTF-16 text; save it as UTF-8", reader->source.name);
    if (memchr(start, '\0', MIN(reader->filled, 16)))
        return error_fail(error, "%s is binary or UTF-16; unpack it, or save it as CSV in UTF-8",
                          reader->source.name);
    reader->next = g_str_has_prefix(start, "\xef\xbb\xbf") ? 3 : 0;
    return true;
}

CsvReader *csv_reader_open(const char *path, GError **error)
{
    bool is_stdin = g_str_equal(path, "-");
    g_autoptr(CsvReader) reader = g_new0(CsvReader, 1);
    reader->source.name = g_strdup(csv_reader_name(path));
    /* A short file never touches the rest. */
    reader->buffer = memset(g_malloc(BUFFER_SIZE), 0, CAPACITY + BLOCK_LENGTH);
    int fd = is_stdin ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        error_set_errno(error, "cannot open %s", reader->source.name);
        return NULL;
    }
    reader->source.input = input_new(fd, reader->source.name, error);
    if (!is_stdin)
        close(fd);
    reader->may_read_ahead = reader->source.input && !input_is_pipe(reader->source.input);
    return reader->source.input && check_start(reader, error) ? g_steal_pointer(&reader) : NULL;
}

void csv_reader_free(CsvReader *reader)
{
    read_ahead_clear(&reader->ahead);
    g_clear_pointer(&reader->source.input, input_free);
    g_free(reader->buffer);
    g_free(reader->spare);
    g_free(reader->source.name);
    g_free(reader);
}

const char *csv_reader_name(const char *path)
{
    return g_str_equal(path, "-") ? "standard input" : path;
}

__attribute__((noinline)) static bool read_line(CsvReader *reader, CsvLine *line, GError **error)
{
    for (size_t length = 0;;) {
        if (reader->after_cr && reader->next < reader->filled) {
            reader->next += reader->buffer[reader->next] == '\n';
            reader->after_cr = false;
        }
        const char *start = reader->buffer + reader->next, *end = reader->buffer + reader->filled;
        const char *stop = find_line_end(start + length, end, reader->has_cr);
        length = (size_t)(stop - start);
        if (length > CSV_LINE_LIMIT)
            return error_fail(
                error, "%s:%" G_GUINT64_FORMAT ": the line is longer than the limit of %d KiB",
                reader->source.name, reader->line_number + 1, CSV_LINE_LIMIT / 1024);
        if (stop < end || reader->exhausted) {
            *line = (CsvLine){{start, length}, ++reader->line_number, stop < end};
            reader->last = reader->next;
            reader->next += length + line->ended;
            reader->after_cr = line->ended && *stop == '\r';
            return line->ended || length > 0;
        }
        if (!refill(reader, error))
            return false;
    }
}

bool csv_reader_next(CsvReader *reader, CsvLine *line, GError **error)
{
    /* Nearly every line is in the buffer already, and ends in a bare LF. */
    const char *start = reader->buffer + reader->next;
    const char *stop = NULL;
    if (!reader->has_cr)
        stop = start == reader->foreseen.at ? slice_end(reader->foreseen)
                                            : memchr(start, '\n', reader->filled - reader->next);
    if (!stop || stop - start > CSV_LINE_LIMIT)
        return read_line(reader, line, error);
    *line = (CsvLine){{start, (size_t)(stop - start)}, ++reader->line_number, true};
    reader->last = reader->next;
    reader->next += line->text.length + 1;
    prefetch_to_read(start, line->text.length + 1);
    return true;
}

void csv_reader_share(CsvReader *reader, CsvSharer sharer)
{
    reader->sharer = sharer;
}

void csv_reader_foresee(CsvReader *reader, Slice line)
{
    reader->foreseen = line;
}

bool csv_reader_is_cut_short(const CsvReader *reader)
{
    return input_is_cut_short(reader->source.input);
}

void csv_reader_repeat(CsvReader *reader)
{
    reader->next = reader->last;
    reader->after_cr = false;
    reader->line_number--;
}

CsvReader *csv_reader_look_ahead(CsvReader *reader)
{
    if (input_is_pipe(reader->source.input)) {
        /* What is read from a pipe is gone, so the first reader must hold all that both see. */
        discard_before(reader, reader->last);
        bool readable = true;
        while (readable && reader->filled < CAPACITY && !reader->exhausted)
            readable = read_more(reader, NULL);
    }
    read_ahead_wait(&reader->ahead);
    const ReadAhead *ahead = &reader->ahead;
    CsvReader *copy = g_new0(CsvReader, 1);
    copy->buffer = g_malloc0(CAPACITY + BLOCK_LENGTH);
    copy->line_number = reader->line_number - 1;
    Source *source = &copy->source;
    *source = reader->source;
    source->name = g_strdup(source->name);
    source->input = input_copy(source->input);
    source->at_end |= !source->input;
    source->borrowed[0] = (Slice){reader->buffer + reader->last, reader->filled - reader->last};
    if (ahead->is_started && ahead->got > 0)
        source->borrowed[1] = (Slice){ahead->into, (size_t)ahead->got};
    copy->exhausted = source->at_end && !has_borrowed(source);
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

/* Each kind of search gets a copy of these two, compiled for its processors. */
#define ALWAYS_INLINE __attribute__((always_inline)) static inline

/* Takes the cells up to the first that holds a quote, or to the last, and leaves `start` at that
 * one. Returns the quote or the line's end, or NULL if `cell` might not have room. */
ALWAYS_INLINE const char *take_plain(const char **start, const char *end, char separator,
                                     BlockSearch *search, Slice **cell, const Slice *cells_end)
{
    Slice *first = *cell, *next = first;
    const char *from = *start, *stop = NULL;
    /* Few logs have blanks around their cells, so those are looked for a block at a time. */
    guint64 padded = 0, mark_before = 1, blank_before = 0;
    for (const char *at = from; !stop && cells_end - next > BLOCK_LENGTH; at += BLOCK_LENGTH) {
        BlockBits bits = search(at, separator);
        guint64 stops = bits.quotes | block_find_outside(at, end);
        guint64 marks = bits.separators & (stops - 1) & ~stops;
        guint64 blanks = bits.blanks & ~marks;
        padded |= (blanks & (marks << 1 | mark_before)) | (marks & (blanks << 1 | blank_before));
        mark_before = marks >> (BLOCK_LENGTH - 1);
        blank_before = blanks >> (BLOCK_LENGTH - 1);
        for (; marks; marks &= marks - 1) {
            const char *mark = at + block_first(marks);
            *next++ = (Slice){from, (size_t)(mark - from)};
            from = mark + 1;
        }
        stop = stops ? at + block_first(stops) : NULL;
    }
    for (; padded && first < next; first++)
        *first = slice_trimmed(first->at, slice_end(*first));
    *start = from;
    *cell = next;
    return stop;
}

ALWAYS_INLINE void split(Slice text, char separator, BlockSearch *search, CsvRow *row)
{
    const char *start = text.at, *end = slice_end(text), *stop;
    Slice *cell = row->cell;
    while ((stop = take_plain(&start, end, separator, search, &cell,
                              row->cell + G_N_ELEMENTS(row->cell)))) {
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

#ifdef __x86_64__
BLOCK_AVX2 static void split_avx2(Slice text, char separator, CsvRow *row)
{
    split(text, separator, block_search_avx2, row);
}
#endif

__attribute__((noinline)) void csv_split_portable(const CsvLine *line, char separator, CsvRow *row)
{
    row->fault = CSV_WHOLE;
    row->is_padded = true;
    if (separator == ' ')
        split_at_blanks(line->text.at, slice_end(line->text), row);
    else
        split(line->text, separator, block_search, row);
}

void csv_split(const CsvLine *line, char separator, CsvRow *row)
{
#ifdef __x86_64__
    if (separator != ' ' && block_has_avx2()) {
        row->fault = CSV_WHOLE;
        row->is_padded = true;
        split_avx2(line->text, separator, row);
        return;
    }
#endif
    csv_split_portable(line, separator, row);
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
