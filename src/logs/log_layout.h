/* Which cell of a row holds what. Columns are known by the names that gpugauge, monitor_gpu.sh,
 * nvidia-smi and dmon give them, whatever their letter case, spacing and punctuation. */
#pragma once

#include "device/throttle.h"
#include "logs/log_sample.h"
#include "tabular/csv_reader.h"

/* These continue LogReading, so that a reading is also a field. */
typedef enum {
    FIELD_POWER_INSTANT = LOG_READING_COUNT,
    FIELD_POWER_AVERAGE,
    FIELD_COUNTER,
    FIELD_ELAPSED,
    FIELD_NUMBER_COUNT,
    FIELD_TIMESTAMP = FIELD_NUMBER_COUNT,
    FIELD_DATE,
    FIELD_UNIX_TIME,
    FIELD_INDEX,
    FIELD_ID,
    FIELD_HOST,
    FIELD_NAME,
    FIELD_PROCESSES,
    FIELD_THROTTLE,
    FIELD_REASON, /* plus the number of the reason's bit */
    FIELD_COUNT = FIELD_REASON + THROTTLE_REASON_COUNT,
} LogField;

typedef struct {
    char separator;                   /* 0 until a row has shown it */
    size_t width;                     /* the cells that a row must have */
    int cell[FIELD_COUNT];            /* -1 where there is no such column */
    double scale[FIELD_NUMBER_COUNT]; /* from the header's unit; NAN if that makes no sense */
    bool has_reasons, ends_in_number;
} LogLayout;

static inline bool log_layout_has_time(const LogLayout *layout)
{
    return layout->cell[FIELD_TIMESTAMP] >= 0 || layout->cell[FIELD_UNIX_TIME] >= 0;
}

/* The separators to try, the likeliest first. */
#define LOG_SEPARATORS ",;\t| "

/* Whether the line is a header that names a GPU reading. `cells` is room to work in. */
bool log_layout_from_header(const CsvLine *line, CsvRow *cells, LogLayout *layout);

/* The same from names with commas between them. A name that is not known skips its column. */
bool log_layout_from_names(const char *names, LogLayout *layout);

/* Whether the line has the very shape of a monitor log's row, which then needs no header. */
bool log_layout_from_monitor_row(const CsvLine *line, CsvRow *cells, LogLayout *layout);

typedef struct {
    const char *title;
    const char *unit;
    double least, most; /* beyond these a value is not believed */
    bool whole;         /* tools write no decimals */
} LogQuantity;

extern const LogQuantity LOG_QUANTITIES[FIELD_NUMBER_COUNT];

/* The factor from `unit` to the field's own; NAN if it measures something else. */
double log_layout_scale(int field, Slice unit);
