/* The first rows under a header. They show what the header leaves open: units, what a vague heading
 * holds, and how many GPUs there are. */
#pragma once

#include "base/units.h"
#include "tabular/csv_reader.h"

enum {
    PREVIEW_ROW_LIMIT = 256,
    PREVIEW_ROUND_LIMIT = 16, /* the most GPUs that are found to take turns */
};

typedef struct {
    size_t width, rows;
    GArray *cells;                        /* Slice, row by row; each has a NUL after it */
    Slice *titles;                        /* the cells of a line of words above the rows, or NULL */
    bool begins_block[PREVIEW_ROW_LIMIT]; /* the header, or a line with a time, comes just before */
    bool has_time_lines;
    bool splits_seconds; /* a comma within each time has made one more cell */
    GStringChunk *text;
} LogPreview;

/* Reads on from the line that `reader` read last, without moving it. That line is the header if
 * `is_under_header`. Lines that are only a time are looked for unless `has_times`. */
LogPreview *log_preview_read(CsvReader *reader, char separator, size_t width, bool is_under_header,
                             bool has_times);
void log_preview_free(LogPreview *preview);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LogPreview, log_preview_free)

static inline Slice log_preview_cell(const LogPreview *preview, size_t row, size_t column)
{
    return g_array_index(preview->cells, Slice, row * preview->width + column);
}

/* The rows of each block, if there are several blocks and all but the last are as long; else 0. */
size_t log_preview_block_rows(const LogPreview *preview);

/* Whether the line is only a date and time, as `date` prints one. */
bool log_line_is_time(Slice line);

/* Makes one cell of "08:00:00" and "500", in a row that has one more than `width`. Its text is in
 * `joined`. Returns whether the row shows that the second cannot have been a reading. */
bool log_cells_join_seconds(CsvRow *cells, size_t width, Label *joined);
