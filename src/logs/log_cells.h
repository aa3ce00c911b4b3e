/* Turns the cells of a line into a row, or says what is wrong with them. */
#pragma once

#include "logs/log_layout.h"

typedef enum {
    CELLS_GOOD,
    CELLS_BAD,
    CELLS_AMBIGUOUS_NUMBER, /* it takes the decimal mark to read it */
    CELLS_AMBIGUOUS_DATE,   /* it takes the order of day and month */
} CellsStatus;

/* The text of a time that was read before: the rows of one tick all have the same. */
typedef struct {
    char text[48];
    size_t length;
    Moment moment;
} MomentCache;

/* Set up with log_cells_init, then fill in the layout. */
typedef struct {
    LogLayout layout;
    char decimal_mark;
    DateOrder date_order;
    bool searched_for_mark; /* in vain, so a doubtful number is judged by its column */
    double lone_day_s;      /* a doubtful date to read as no date at all, or NAN */
    char problem[200];      /* why the last verdict was not CELLS_GOOD */

    MomentCache stamp, unix_time;
    double zone_s;                      /* wall time minus Unix time, when a row last had both */
    double local_quarter, local_zone_s; /* the same for this machine, in one quarter of an hour */
    double last_wall_s;
} LogCells;

void log_cells_init(LogCells *parser, const LogHints *hints);

/* Fills all of `row` but its origin. */
CellsStatus log_cells_parse(LogCells *parser, const CsvRow *cells, LogRow *row);

/* The row's date and time as written, in one cell or two. */
bool log_cells_moment(const LogLayout *layout, const CsvRow *cells, DateOrder order,
                      Moment *moment);

typedef struct {
    double pid, mem_mib;
    Slice name, gpu_id;
} ProcessListing;

/* One entry of a row's processes, which have ";" between them. */
bool process_listing_parse(Slice text, ProcessListing *listing);
