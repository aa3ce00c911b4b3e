/* The options for reading a meter log. */
#include "logs/log_query.h"
#include "logs/meter_log.h"
#include "logs/meter_series.h"
#include "tabular/table_heading.h"

static const char TIME_NAMES[] =
    "timestamp|datetime|time|unix_time|epoch|local_time|local_timestamp|ts|date";
static const char VALUE_NAMES[] = "power|active_power|real_power|power_draw|watts|kw|w|energy|"
                                  "active_energy|real_energy|total_energy|cumulative|kwh|wh|"
                                  "value|reading";

MeterUnit meter_unit_parse(Slice text)
{
    static const struct {
        const char *name;
        bool case_matters; /* it is all that tells milli from mega */
        MeterUnit unit;
    } UNITS[] = {
        {"W", false, {1, false}},    {"watt", false, {1, false}},   {"watts", false, {1, false}},
        {"kW", false, {1e3, false}}, {"MW", true, {1e6, false}},    {"mW", true, {1e-3, false}},
        {"Wh", false, {3600, true}}, {"kWh", false, {3.6e6, true}}, {"MWh", true, {3.6e9, true}},
        {"J", false, {1, true}},     {"kJ", false, {1e3, true}},
    };
    for (size_t i = 0; text.length > 0 && i < G_N_ELEMENTS(UNITS); i++)
        if (UNITS[i].case_matters ? slice_equal(text, slice_of(UNITS[i].name))
                                  : slice_is(text, UNITS[i].name))
            return UNITS[i].unit;
    return (MeterUnit){NAN, false};
}

bool meter_log_query_parse(const MeterLogOptions *options, MeterLogQuery *query, GError **error)
{
    /* "--meter-columns watts" names the column of readings, which may be those of several meters.
     */
    bool is_value = options->columns && !options->value_column && !strchr(options->columns, ',') &&
                    table_heading_is(VALUE_NAMES, options->columns);
    const char *value = is_value ? options->columns : options->value_column;
    const char *meters = is_value ? NULL : options->columns;
    *query = (MeterLogQuery){
        .table = options->table,
        .time_column = options->time_column ?: TIME_NAMES,
        .name_column = options->name_column,
        .value_column = value ?: VALUE_NAMES,
        .columns = g_strsplit(meters ?: METER_LOG_DEFAULT_COLUMNS, ",", -1),
        .names_meters = meters != NULL,
        .names_value = value != NULL,
        .has_one_meter = is_value,
        .unit = meter_unit_parse(slice_of(options->unit ?: "")),
        .gap_s = NAN,
        .allows_steady = options->steady,
    };
    guint count = g_strv_length(query->columns);
    if (count == 0 || count > METER_LOG_COLUMN_LIMIT)
        return error_usage(error, "--meter-columns takes from 1 to %d names, with commas between",
                           METER_LOG_COLUMN_LIMIT);
    for (guint i = 0; i < count; i++)
        if (!*g_strstrip(query->columns[i]))
            return error_usage(error, "--meter-columns: '%s' has an empty name", options->columns);
    if (options->unit && !known(query->unit.scale))
        return error_usage(error, "--meter-unit: '%s' is not one of " METER_UNIT_NAMES,
                           options->unit);
    LogOptions spelling = {.date_order = options->date_order, .decimal = options->decimal};
    LogQuery parsed;
    if (!units_parse_duration("--meter-gap", options->gap, &query->gap_s, error) ||
        !log_query_parse(&spelling, &parsed, error))
        return false;
    query->hints = (TableHints){zone_new("--timezone", options->timezone, error),
                                parsed.hints.date_order, parsed.hints.decimal_mark};
    return query->hints.zone != NULL;
}

void meter_log_query_clear(MeterLogQuery *query)
{
    g_clear_pointer(&query->columns, g_strfreev);
    g_clear_pointer(&query->hints.zone, g_time_zone_unref);
}
