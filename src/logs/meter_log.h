/* The log of a facility's meters, in an SQLite table or in CSV. It has a column for each meter, or
 * a row for each time and meter, and readings of power or of a counter of energy. The meters are
 * added up; a time that lacks one of them is no sample, and neither is one at which a meter has
 * dropped out to zero. */
#pragma once

#include "tabular/table_reader.h"

#define METER_LOG_DEFAULT_COLUMNS "rack_1,rack_2"

/* A meter that reads less than this share of the others may well feed a steady load. */
#define METER_STEADY_SHARE 0.25

/* The options as typed; NULL where one was not given. */
typedef struct {
    char *table;
    char *columns, *time_column, *unit, *gap; /* --meter-columns, -time, -unit and -gap */
    char *name_column, *value_column;         /* --meter-name and -value */
    gboolean steady;
    char *timezone, *date_order, *decimal;
} MeterLogOptions;

typedef struct {
    double scale; /* to watts or joules; NAN if it is neither power nor energy */
    bool is_energy;
} MeterUnit;

MeterUnit meter_unit_parse(Slice text);

typedef struct {
    const char *table, *time_column, *value_column;
    const char *name_column; /* or NULL */
    char **columns;          /* the meters to add up */
    bool names_meters;       /* or else `columns` are the default ones */
    bool names_value;        /* or else `value_column` has the usual names */
    bool has_one_meter;      /* the log may have other columns, if none of them names meters */
    MeterUnit unit;          /* an unknown scale leaves it to the file, and then to be watts */
    double gap_s;            /* the longest step to integrate over; NAN goes by the usual step */
    bool allows_steady;      /* a reading that stays the same is not taken for a frozen meter */
    TableHints hints;
} MeterLogQuery;

/* The query borrows from the options. Clear it also after a failure. */
bool meter_log_query_parse(const MeterLogOptions *options, MeterLogQuery *query, GError **error);
void meter_log_query_clear(MeterLogQuery *query);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(MeterLogQuery, meter_log_query_clear)

typedef struct {
    double unix_s;
    double value; /* watts, or the joules counted so far; NAN where rows of the time disagree */
    guint zeros;  /* how many of the meters read 0 */
} MeterSample;

typedef enum {
    OUTAGE_FROZEN, /* it repeats one reading */
    OUTAGE_SILENT, /* it has no readings */
    OUTAGE_RESET,  /* its counter went back */
} MeterOutageKind;

/* A time for which one meter cannot be relied on. */
typedef struct {
    MeterOutageKind kind;
    Span span;
    const char *meter;
} MeterOutage;

typedef struct {
    char *name;
    GPtrArray *added, *left_out; /* the names of meters and of other columns */
    GPtrArray *meters;           /* the readings of those added */
    bool counts_energy;
    double resolution; /* of the meters together, in watts or joules */
    GArray *outages;   /* of MeterOutage */
    GArray *samples;   /* of MeterSample, by time, and no time twice */
    Span whole;        /* of the file's samples, kept or not */
    double gap_s;
    GTimeZone *zone;
    bool assumes_zone; /* some times name no zone and were read in `zone`; tell the user */
    bool assumes_watts;
} MeterLog;

/* Rows may be in any order. Only the samples within a day of `wanted`, in Unix time, are kept. */
MeterLog *meter_log_open(const char *path, const MeterLogQuery *query, Span wanted, GError **error);
void meter_log_free(MeterLog *log);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(MeterLog, meter_log_free)

/* "Meters added: A, B. Left out: C." */
char *meter_log_describe(const MeterLog *log);

typedef struct {
    double energy_j; /* the trapezoid over the samples' times, interpolated at the two ends */
    double mean_w;   /* the energy over the window's length */
    double median_w; /* of the samples in the window, ends included, or of a counter's steps */
    double error_j;  /* from the meters' resolution */
    guint samples;
    double usual_step_s, longest_step_s;
} MeterWindow;

/* Whether the meter missed samples in the window, though not so many as to make a hole. */
static inline bool meter_window_lacks_samples(const MeterWindow *window)
{
    return window->longest_step_s > 1.75 * window->usual_step_s + 1;
}

/* The window is in Unix time, and not empty. It is an error if no sample lies in it, if the log
 * does not reach both its ends, or if it touches a hole or a frozen meter; `samples` is set even
 * then. */
bool meter_log_window(const MeterLog *log, Span window, MeterWindow *result, GError **error);

/* One meter of power in a window, by its place among those added. */
typedef struct {
    double mean_w; /* of its readings; NAN if it has none there */
    double last_w, least_w;
    bool is_as_at_start; /* it is flat, at the log's first reading */
    bool is_flat;        /* it has several there, all the same and above zero */
    double step_w;       /* its resolution */
    bool flickers;       /* it goes up and down by itself, somewhere in the log */
} MeterLevel;

MeterLevel meter_log_level(const MeterLog *log, guint index, Span window);

/* Whether that meter's readings differ by more than noise, anywhere in the log. */
bool meter_log_follows_load(const MeterLog *log, guint index);
