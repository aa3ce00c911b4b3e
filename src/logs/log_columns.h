/* Works out, from a header or from --columns and the rows below, which cell holds what for which
 * GPU. A row is of one GPU, or has columns for each of several. */
#pragma once

#include "logs/log_cells.h"
#include "logs/log_turns.h"

/* Where the reader puts the time that a line above the row gave. No row is this wide. */
enum { COLUMNS_STATED_TIME_CELL = CSV_CELL_LIMIT };

typedef struct {
    int index; /* from its headings, or -1 */
    LogLayout layout;
} GpuColumns;

typedef struct {
    GArray *gpus; /* GpuColumns; at least one */
    LogTurns turns;
    bool has_rows, has_readings;
    bool has_only_units; /* as in "seconds,watts", which may stand under the real header */
    bool is_monitors;
    bool has_entities;   /* the first cell is dcgmi's "GPU", or a part of one such as "GPU-I" */
    bool splits_seconds; /* see log_cells_join_seconds */
    bool has_time_lines; /* rows take their time from a line above them */
    const char *refusal; /* why this table is no log of GPUs, or NULL */
    GPtrArray *unused;   /* the headings of the columns that are not read */
    GPtrArray *remarks;  /* on what was assumed */
} LogColumns;

/* `line` is the one that `reader` read last, and is invalid afterwards. NULL unless it may be a
 * header. `cells` is room to work in. */
LogColumns *log_columns_from_header(CsvReader *reader, const CsvLine *line, CsvRow *cells,
                                    const LogHints *hints);

/* From hints->columns, for the rows from the line that `reader` read last. */
LogColumns *log_columns_from_hints(CsvReader *reader, const LogHints *hints);

/* NULL unless the line has the very shape of a monitor log's row, which then needs no header. */
LogColumns *log_columns_from_monitor_row(const CsvLine *line, CsvRow *cells);

/* From names with commas between them, going by them alone. */
LogColumns *log_columns_from_names(const char *names);

void log_columns_free(LogColumns *columns);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LogColumns, log_columns_free)

/* Whether the line could be a header, going by its own words alone. */
bool log_line_is_header(const CsvLine *line, CsvRow *cells);

/* Whether any of these names, with commas between them, is a reading. */
bool log_names_have_reading(const char *names);

/* The layout of such names, going by them alone. False unless they have readings of one GPU. */
bool log_layout_from_names(const char *names, LogLayout *layout);
