/* The readings of single meters, on their way from a meter log's rows to its samples. */
#pragma once

#include "logs/meter_log.h"

enum { METER_LOG_COLUMN_LIMIT = 256 };

#define METER_UNIT_NAMES "mW, W, kW, MW, Wh, kWh, MWh, J, kJ"

/* meter_series.c */

typedef struct {
    double unix_s;
    double value; /* watts or joules; NAN where rows of the same time disagree */
} MeterReading;

typedef struct {
    char *name;
    MeterUnit unit; /* of its first reading */
    MeterReading *readings;
    guint count, room;
    double last_s; /* the time of its last row */
    bool is_descending;
    bool is_read;

    /* From meters_find_faults. */
    double resolution;
    bool flickers, follows_load;

    /* In a long log, which has a row for each time and meter. */
    size_t name_length; /* without the unit that may follow */
    char *owner;        /* the device, which may have several sensors or outlets */
} Meter;

void meter_free(void *data);
void meter_add_reading(Meter *meter, MeterReading reading);
double meter_interpolate(const MeterReading *from, const MeterReading *to, double unix_s);

/* Fills in the log's samples and outages from its meters. Those of a long log have times of
 * their own, and are interpolated to those of the most frequent. */
bool meters_add_up(bool is_long, bool allows_steady, MeterLog *log, GError **error);

/* meter_choice.c */

/* Whether a long log's meter may be one to add up, going by its name. */
bool meter_is_wanted(const Meter *meter, const MeterLogQuery *query);

/* Moves the meters to add up into the log, and lists the names of all there. */
bool meters_choose(GPtrArray *meters, bool is_long, const MeterLogQuery *query, MeterLog *log,
                   GError **error);

/* The first few of the names, with commas between. */
char *meter_names_join(const GPtrArray *names);

/* meter_faults.c */

/* Whether a step between readings is too long to interpolate over. */
bool meter_log_is_hole(const MeterLog *log, double usual_step_s, double step_s);

/* Fills in the log's outages and resolution, and mends the readings where that can be done. They
 * must be in order. It is an error if they do not behave as their unit says. */
bool meters_find_faults(const GPtrArray *meters, bool finds_silences, bool allows_steady,
                        MeterLog *log, GError **error);
