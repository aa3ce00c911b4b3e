#include "logs/log_fields.h"

#include "tabular/number_text.h"

#include <math.h>

static const MetricSet READINGS = METRIC_BIT(METRIC_MEM_USED) | METRIC_BIT(METRIC_GPU_UTIL) |
                                  METRIC_BIT(METRIC_TEMP) | METRIC_BIT(METRIC_POWER) |
                                  METRIC_BIT(METRIC_CLOCK) | METRIC_BIT(METRIC_THROTTLE);

static const MetricSet STANDARD = METRIC_BIT(METRIC_MEM_TOTAL) | METRIC_BIT(METRIC_MEM_UTIL) |
                                  METRIC_BIT(METRIC_MEM_CLOCK) | METRIC_BIT(METRIC_SM_CLOCK);

static const double LARGEST_VALUE = 1e15;

/* Whatever the letter case, spacing and punctuation. */
static bool is_key(Slice name, const char *key)
{
    for (const char *at = name.at; at < slice_end(name); at++) {
        key += *key == '_';
        if (g_ascii_isalnum(*at) && g_ascii_tolower(*at) != *key++)
            return false;
    }
    return *key == '\0';
}

void log_fields_bind(const Slice *names, size_t count, LogFieldCells *cells)
{
    cells->metrics = 0;
    for (Metric metric = 0; metric < METRIC_COUNT; metric++) {
        for (size_t i = 0; i < count && !metric_in(cells->metrics | READINGS, metric); i++) {
            if (!is_key(names[i], METRICS[metric].key))
                continue;
            cells->metrics |= METRIC_BIT(metric);
            cells->cell[metric] = (int)i;
        }
    }
    if (!(cells->metrics & ~STANDARD))
        cells->metrics = 0;
}

static double read_mode(Slice cell)
{
    static const ComputeMode MODES[] = {COMPUTE_DEFAULT, COMPUTE_PROHIBITED, COMPUTE_EXCLUSIVE};
    for (size_t i = 0; i < G_N_ELEMENTS(MODES); i++)
        if (slice_is(cell, metric_compute_mode_name(MODES[i])))
            return MODES[i];
    return NAN;
}

static double read_value(const MetricInfo *metric, Slice cell, char decimal_mark)
{
    Number number;
    if (metric->kind == METRIC_MODE)
        return read_mode(cell);
    /* Until a log shows its decimal mark, "1.234" has decimals only if monitor writes three. */
    char mark = decimal_mark ?: metric->decimals == 3 ? '.' : 0;
    if (number_parse_plain(cell, &(char){mark}, &number.value))
        return number.value;
    bool is_read = number_parse(cell, mark, &number) &&
                   (number.unit.length == 0 || slice_is(number.unit, metric->unit)) &&
                   fabs(number.value) <= LARGEST_VALUE;
    return is_read ? number.value : NAN;
}

const LogFields *log_fields_read(const LogFieldCells *cells, const CsvRow *row, char decimal_mark,
                                 LogFields *fields)
{
    fields->metrics = cells->metrics;
    for (Metric metric = 0; metric < METRIC_COUNT; metric++)
        fields->value[metric] = NAN;
    EACH_FIELD (metric, cells->metrics) {
        Slice cell = row->cell[cells->cell[metric]];
        if (cell.length > 0)
            fields->value[metric] = read_value(&METRICS[metric], cell, decimal_mark);
    }
    return fields;
}
