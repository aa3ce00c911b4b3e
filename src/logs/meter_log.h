/* The log of a facility's power meters: a column of times and one of power for each meter, in an
 * SQLite table or in CSV. The meters are added up; a row that lacks one of them is no sample,
 * and neither is one in which a meter has dropped out to zero. */
#pragma once

#include "tabular/table_reader.h"

#define METER_LOG_DEFAULT_COLUMNS "rack_1,rack_2"

/* The options as typed; NULL where one was not given. */
typedef struct {
    char *table;
    char *columns, *time_column, *unit, *gap; /* --meter-columns, -time, -unit and -gap */
    char *timezone, *date_order, *decimal;
} MeterLogOptions;

typedef struct {
    const char *table, *time_column;
    char **columns;
    double watts_per_unit; /* NAN leaves it to the file, and then to be watts */
    double gap_s;          /* the longest step to integrate over; NAN goes by the usual step */
    TableHints hints;
} MeterLogQuery;

/* The query borrows from the options. Clear it also after a failure. */
bool meter_log_query_parse(const MeterLogOptions *options, MeterLogQuery *query, GError **error);
void meter_log_query_clear(MeterLogQuery *query);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(MeterLogQuery, meter_log_query_clear)

typedef struct {
    double unix_s;
    double power_w; /* NAN where rows of the same time disagree */
    guint zeros;    /* how many of the meters read 0 */
} MeterSample;

typedef struct {
    char *name;
    GArray *samples; /* of MeterSample, by time, and no time twice */
    Span whole;      /* of the file's samples, kept or not */
    double gap_s;
    GTimeZone *zone;
    bool assumes_zone; /* some times name no zone and were read in `zone`; tell the user */
    bool assumes_watts;
} MeterLog;

/* Rows may be in any order. Only the samples within a day of `wanted`, in Unix time, are kept. */
MeterLog *meter_log_open(const char *path, const MeterLogQuery *query, Span wanted, GError **error);
void meter_log_free(MeterLog *log);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(MeterLog, meter_log_free)

typedef struct {
    double energy_j; /* the trapezoid over the samples' times, interpolated at the two ends */
    double mean_w;   /* the energy over the window's length */
    double median_w; /* of the samples in the window, ends included */
    guint samples;
    double usual_step_s, longest_step_s;
} MeterWindow;

/* Whether the meter missed samples in the window, though not so many as to make a hole. */
static inline bool meter_window_lacks_samples(const MeterWindow *window)
{
    return window->longest_step_s > 1.75 * window->usual_step_s + 1;
}

/* The window is in Unix time, and not empty. It is an error if no sample lies in it, if the log
 * does not reach both its ends, or if it touches a hole; `samples` is set even then. */
bool meter_log_window(const MeterLog *log, Span window, MeterWindow *result, GError **error);
