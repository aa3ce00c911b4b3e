#include "base/csv_reader.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum {
    CAPACITY = 2 * CSV_LINE_LIMIT,
    BLOCK = 64, /* bytes searched at once; the buffer has as many to spare at its end */
};

struct CsvReader {
    char *name;
    int fd;
    off_t offset; /* of the next read; -1 for a pipe */
    bool exhausted, after_cr;
    size_t last, next, filled; /* where the last line and the next begin, and the data ends */
    guint64 line_number;
    char buffer[CAPACITY + BLOCK];
};

typedef signed char Bytes __attribute__((vector_size(16)));

static inline guint64 top_bits(Bytes bytes)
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

/* Bit i tells whether at[i] is `a` or `b`, for one block or what there is of it before `end`. */
static inline guint64 find_either(const char *at, const char *end, char a, char b)
{
    guint64 found = 0;
#pragma GCC unroll 4
    for (int i = 0; i < BLOCK; i += sizeof(Bytes)) {
        Bytes bytes;
        memcpy(&bytes, at + i, sizeof bytes);
        found |= top_bits((bytes == (signed char)a) | (bytes == (signed char)b)) << i;
    }
    return end - at < BLOCK ? found & ((G_GUINT64_CONSTANT(1) << (end - at)) - 1) : found;
}

static bool read_more(CsvReader *reader, GError **error)
{
    char *into = reader->buffer + reader->filled;
    size_t room = CAPACITY - reader->filled;
    ssize_t got;
    do
        got = reader->offset < 0 ? read(reader->fd, into, room)
                                 : pread(reader->fd, into, room, reader->offset);
    while (got < 0 && errno == EINTR);
    if (got < 0)
        return error_errno(error, "cannot read %s", reader->name);
    reader->filled += (size_t)got;
    reader->offset += reader->offset < 0 ? 0 : got;
    reader->exhausted = got == 0;
    return true;
}

static void discard_before(CsvReader *reader, size_t place)
{
    memmove(reader->buffer, reader->buffer + place, reader->filled - place);
    reader->filled -= place;
    reader->next -= place;
    reader->last = 0;
}

static const char *find_line_end(const char *at, const char *end)
{
    for (; at < end; at += BLOCK) {
        guint64 found = find_either(at, end, '\n', '\r');
        if (found)
            return at + __builtin_ctzll(found);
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
    reader->fd =
        is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    if (reader->fd < 0) {
        error_set_errno(error, "cannot open %s", reader->name);
        return NULL;
    }
    reader->offset = lseek(reader->fd, 0, SEEK_CUR);
    return check_start(reader, error) ? g_steal_pointer(&reader) : NULL;
}

void csv_reader_free(CsvReader *reader)
{
    if (reader->fd >= 0)
        close(reader->fd);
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
        const char *stop = find_line_end(start + length, end);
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

void csv_reader_repeat(CsvReader *reader)
{
    reader->next = reader->last;
    reader->after_cr = false;
    reader->line_number--;
}

CsvReader *csv_reader_look_ahead(CsvReader *reader)
{
    if (reader->offset < 0) {
        /* What is read from a pipe is gone, so the first reader must hold all that both see. */
        discard_before(reader, reader->last);
        bool readable = true;
        while (readable && reader->filled < CAPACITY && !reader->exhausted)
            readable = read_more(reader, NULL);
    }
    CsvReader *copy = g_new(CsvReader, 1);
    *copy = *reader;
    copy->name = g_strdup(reader->name);
    copy->fd = reader->offset < 0 ? -1 : fcntl(reader->fd, F_DUPFD_CLOEXEC, 0);
    copy->exhausted |= reader->offset < 0;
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

/* Takes a cell whose text begins at `start`, after its quote. Gives the separator or line end that
 * follows it, or NULL if it is never closed. Shell scripts do not double the quotes in what they
 * log, so a single one in mid-cell is text. */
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

void csv_split(const CsvLine *line, char separator, CsvRow *row)
{
    const char *start = line->text.at, *end = slice_end(line->text);
    row->fault = CSV_WHOLE;
    if (separator == ' ') {
        split_at_blanks(start, end, row);
        return;
    }
    const char *block = start;
    guint64 found = find_either(block, end, separator, '"');
    for (size_t count = 0; count < CSV_CELL_LIMIT;) {
        while (!found && end - block > BLOCK)
            found = find_either(block += BLOCK, end, separator, '"');
        const char *stop = found ? block + __builtin_ctzll(found) : end;
        found &= found - 1;
        Slice cell = slice_trimmed(start, stop);
        if (stop < end && *stop == '"') {
            if (cell.length > 0)
                continue;
            stop = take_quoted(stop + 1, end, separator, &cell);
            if (!stop) {
                row->fault = CSV_OPEN_QUOTE;
                stop = end;
            }
            if (stop < end)
                found = find_either(block = stop + 1, end, separator, '"');
        }
        row->cell[count++] = cell;
        if (stop == end) {
            row->count = count;
            return;
        }
        start = stop + 1;
    }
    row->count = CSV_CELL_LIMIT;
    row->fault = CSV_TOO_WIDE;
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
