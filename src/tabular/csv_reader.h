/* Reads delimited UTF-8 text of any size in fixed memory.
 *
 * A row is a line, ended by LF, CRLF or CR. Quotes never reach across lines, so that a line torn
 * inside its quotes cannot swallow the rows after it. */
#pragma once

#include "base/error.h"
#include "base/slice.h"

enum {
    CSV_LINE_LIMIT = 128 * 1024,
    CSV_CELL_LIMIT = 1024,
};

typedef struct CsvReader CsvReader;

typedef struct {
    Slice text;     /* without its line end; valid until the reader is next used */
    guint64 number; /* from 1 */
    bool ended;     /* false for a last line that has no line end */
} CsvLine;

typedef enum { CSV_WHOLE, CSV_OPEN_QUOTE, CSV_TOO_WIDE } CsvFault;

typedef struct {
    size_t count;
    CsvFault fault;
    bool
        is_padded; /* eight bytes can be read at each cell, as in a reader's line, or it is empty */
    Slice cell[CSV_CELL_LIMIT + 128]; /* the splitter checks for room only now and then */
} CsvRow;

/* "-" is standard input. gzip is unpacked, and a byte order mark is skipped. UTF-16 and binary
 * files are errors. */
CsvReader *csv_reader_open(const char *path, GError **error);
void csv_reader_free(CsvReader *reader);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CsvReader, csv_reader_free)

/* What messages call the input at `path`. */
const char *csv_reader_name(const char *path);

/* False at the end, and on an error. */
bool csv_reader_next(CsvReader *reader, CsvLine *line, GError **error);

/* Whether that error was only that gzip data ends early, after lines that are sound. */
bool csv_reader_is_cut_short(const CsvReader *reader);

/* Makes the line that was read last the next one as well. */
void csv_reader_repeat(CsvReader *reader);

/* A second reader that starts at the line read last and does not move the first, which must stay at
 * that line while the second is read. It sees all the rest of a regular file, but only the next
 * 2 * CSV_LINE_LIMIT bytes of a pipe, and cannot look ahead itself. */
CsvReader *csv_reader_look_ahead(CsvReader *reader);

/* For work on the lines of a long file on the thread that reads it ahead, a piece at a time. */
typedef struct {
    /* Called on the reader's thread when all the lines of the buffer have been given out, but for
     * an unfinished one. Returns what `take_line` is to get for the piece after the next, or NULL.
     */
    void *(*change_piece)(bool is_reading_ahead, void *data);
    /* Called on the other thread for whole lines in order, until the reader needs the piece or this
     * returns false. The lines have no numbers, and lie where the reader will give them out. */
    bool (*take_line)(const CsvLine *line, void *piece_data);
    void *data;
} CsvSharer;

void csv_reader_share(CsvReader *reader, CsvSharer sharer);

/* Spares the reader the search for the end of a line that `take_line` got for this piece. */
void csv_reader_foresee(CsvReader *reader, Slice line);

/* Splits a line that came from a reader. Cells lose their quotes and outer blanks. The separator
 * ' ' stands for any run of blanks, and knows no quotes. */
void csv_split(const CsvLine *line, char separator, CsvRow *row);

/* The same without the instructions that only some processors have. */
void csv_split_portable(const CsvLine *line, char separator, CsvRow *row);

/* A copy of a cell in which doubled quotes are single. */
char *csv_text(Slice cell);
