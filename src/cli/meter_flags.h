/* The flags that say how to read a facility's meter log, for a MeterLogOptions. */
#pragma once

#include "cli/shared_flags.h"
#include "logs/meter_log.h"

#define OPTIONS_METER(meter)                                               \
    OPTION_VALUE("meter-columns", 0, &(meter).columns, "NAMES",            \
                 "The meters to add up (" METER_LOG_DEFAULT_COLUMNS ")"),  \
        OPTION_VALUE("meter-unit", 0, &(meter).unit, "mW|W|kW|MW",         \
                     "Their unit (as the log says, else W)"),              \
        OPTION_VALUE("meter-time", 0, &(meter).time_column, "NAME",        \
                     "The meter log's column of times (timestamp)"),       \
        OPTION_VALUE("meter-gap", 0, &(meter).gap, "TIME",                 \
                     "The longest silence of the meters that is no hole"), \
        OPTION_VALUE("timezone", 0, &(meter).timezone, "ZONE",             \
                     "The zone of times that name none (this machine's)"), \
        OPTIONS_SPELLING(meter)
