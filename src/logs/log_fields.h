/* The further columns of a log: those that `monitor --fields` adds, under the keys of metrics. */
#pragma once

#include "device/metric.h"
#include "tabular/csv_reader.h"

/* Loops over the metrics of a set. */
#define EACH_FIELD(metric, set)                                                          \
    for (MetricSet rest = (set), metric; rest && (metric = __builtin_ctzll(rest), true); \
         rest &= rest - 1)

/* Which cell holds which metric. */
typedef struct {
    MetricSet metrics;
    int cell[METRIC_COUNT];
} LogFieldCells;

/* Finds none unless there is a column that monitor writes only on request. With one, it also finds
 * the standard columns that are no LogReading. */
void log_fields_bind(const Slice *names, size_t count, LogFieldCells *cells);

typedef struct {
    MetricSet metrics;
    double value[METRIC_COUNT]; /* NAN if unknown */
} LogFields;

/* Fills in and returns `fields`. A cell that cannot be read is unknown. */
const LogFields *log_fields_read(const LogFieldCells *cells, const CsvRow *row, char decimal_mark,
                                 LogFields *fields);
