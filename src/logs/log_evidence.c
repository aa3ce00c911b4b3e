#include "logs/log_evidence.h"

#include "tabular/number_text.h"

/* Added to the rank of a column that shows no value, so that it loses to one that does. */
enum { RANK_WITHOUT_VALUES = 10000, LEAST_ROWS_TO_JUDGE = 3 };

/* No GPU draws this many watts, or has this many MiB. */
static const double LEAST_MILLIWATTS = 3000, LEAST_BYTES = 2e6;

/* A small GPU may idle below that, in mW, and then goes beyond what a whole server draws in W. */
static const double LEAST_IDLE_MILLIWATTS = 1000, MOST_SERVER_WATTS = 12000;

/* No machine has a GPU with so high an index. */
static const double LEAST_NON_INDEX = 64;

/* A count from the start with longer steps and no unit is as likely to be of milliseconds. */
static const double LONGEST_BARE_STEP = 60;

/* One column of the preview. */
typedef struct {
    const LogPreview *preview;
    size_t place;
} Column;

static Slice cell_at(Column column, size_t row)
{
    return log_preview_cell(column.preview, row, column.place);
}

/* Empty if all are missing. */
static Slice first_value(Column column)
{
    for (size_t row = 0; row < column.preview->rows; row++)
        if (!number_is_missing(cell_at(column, row)))
            return cell_at(column, row);
    return SLICE_EMPTY;
}

static double number_at(Column column, size_t row)
{
    Number number;
    return log_number_parse(cell_at(column, row), '.', &number) ? number.value : NAN;
}

static size_t count_distinct(Column column)
{
    size_t count = 0;
    for (size_t row = 0; row < column.preview->rows; row++) {
        size_t first = 0;
        while (!slice_equal(cell_at(column, first), cell_at(column, row)))
            first++;
        count += first == row;
    }
    return count;
}

static void set_aside(const LogHeadings *columns, Heading *heading)
{
    if (!columns->are_users)
        *heading = HEADING_NONE;
}

/* A unit may stand in a row of units, in a header that --columns replaces, or in the cells. */
static void learn_unit(const LogHeadings *columns, Column column)
{
    Heading *heading = &columns->headings[column.place];
    Slice name = columns->names[column.place];
    const Slice *titles = column.preview->titles;
    const LogUnit *unit = titles ? log_heading_unit(titles[column.place]) : NULL;
    Number number;
    if (heading->unit)
        return;
    if (unit) {
        Heading with_unit = log_heading_read(name, unit);
        if (heading->field < 0 || heading->field == with_unit.field)
            *heading = with_unit;
        else if (heading->field < FIELD_NUMBER_COUNT)
            set_aside(columns, heading);
    } else if ((heading->field < 0 || heading->traits & HEADING_NUMBERS_ROWS) &&
               log_number_parse(first_value(column), '.', &number) && log_unit_find(number.unit)) {
        *heading = log_heading_read(name, log_unit_find(number.unit));
    }
}

static void assume_unit(const LogHeadings *columns, Column column, const char *unit,
                        GPtrArray *remarks)
{
    Slice name = columns->names[column.place];
    columns->headings[column.place].unit = log_unit_find(slice_of(unit));
    g_ptr_array_add(remarks,
                    g_strdup_printf("column '%.*s' has no unit, and by its values is read as %s; "
                                    "if that is wrong, name it with its unit in --columns",
                                    (int)name.length, name.at, unit));
}

/* Some libraries give 0.85 for 85%, but an idle GPU's mean may be 0.85% too. */
static void set_aside_shares(const LogHeadings *columns, Column column, GPtrArray *remarks)
{
    Slice name = columns->names[column.place];
    /* nvidia-smi's own heading is of percent. */
    if (columns->are_users || log_heading_is(name, "utilizationgpu"))
        return;
    set_aside(columns, &columns->headings[column.place]);
    g_ptr_array_add(remarks,
                    g_strdup_printf("column '%.*s' has no unit and stays within 0 to 1, so "
                                    "it may hold shares rather than percent",
                                    (int)name.length, name.at));
}

static void check_reading(const LogHeadings *columns, Column column, GPtrArray *remarks)
{
    Heading *heading = &columns->headings[column.place];
    size_t readable = 0;
    bool has_fractions = false;
    double least = NAN, most = NAN;
    for (size_t row = 0; row < column.preview->rows; row++) {
        Number number;
        if (!log_number_parse(cell_at(column, row), '.', &number))
            continue;
        readable += number.unit.length == 0 ||
                    known(log_unit_scale(log_unit_find(number.unit), heading->field));
        if (number.unit.length == 0 && !number.ambiguous && number.value > 0) {
            least = min_known(least, number.value);
            most = max_known(most, number.value);
            has_fractions |= number.value < 1;
        }
    }
    heading->rank += readable == 0 ? RANK_WITHOUT_VALUES : 0;
    bool is_power = g_str_equal(LOG_QUANTITIES[heading->field].unit, "W");
    if (readable == 0 && first_value(column).length > 0 && heading->field != LOG_CPU &&
        column.preview->rows >= LEAST_ROWS_TO_JUDGE)
        set_aside(columns, heading);
    else if (!heading->unit && is_power &&
             (least >= LEAST_MILLIWATTS ||
              (least >= LEAST_IDLE_MILLIWATTS && most > MOST_SERVER_WATTS)))
        assume_unit(columns, column, "mW", remarks);
    else if (!heading->unit && heading->field == LOG_MEM_USED && least >= LEAST_BYTES / 2 &&
             most >= LEAST_BYTES)
        assume_unit(columns, column, "bytes", remarks);
    else if (!heading->unit && heading->field == LOG_GPU_UTIL && has_fractions && most <= 1)
        set_aside_shares(columns, column, remarks);
}

/* The mean of the steps by which a column rises; NAN unless it seldom falls. Only the rows that
 * have the first row's cell in `index` count, if that is not NULL. */
static double mean_rise(Column column, const Column *index)
{
    size_t rises = 0, falls = 0;
    double sum = 0, last = NAN;
    for (size_t row = 0; row < column.preview->rows; row++) {
        double value = number_at(column, row);
        if (!known(value) || (index && !slice_equal(cell_at(*index, row), cell_at(*index, 0))))
            continue;
        sum += value > last ? value - last : 0;
        rises += value > last;
        falls += value < last;
        last = value;
    }
    return rises > 3 * falls ? sum / (double)rises : NAN;
}

/* The first cell that is a date or a plain number; empty if there is none. */
static Slice first_time(Column column)
{
    for (size_t row = 0; row < column.preview->rows; row++) {
        Slice text = cell_at(column, row);
        Number number;
        Moment moment;
        if ((number_parse(text, '.', &number) && number.unit.length == 0) ||
            log_time_parse(text, DATE_ORDER_UNKNOWN, &moment))
            return text;
    }
    return SLICE_EMPTY;
}

/* The seconds since a machine started may look like a spreadsheet's days. But rows that were hours
 * apart would be on whole minutes. */
static bool counts_seconds(Column column, double first)
{
    const double hour = 1.0 / 24, minutes_per_day = 24 * 60;
    return column.preview->rows >= LEAST_ROWS_TO_JUDGE && mean_rise(column, NULL) > 1.1 * hour &&
           fabs(remainder(first * minutes_per_day, 1)) > 0.01;
}

static void check_time(const LogHeadings *columns, Column column)
{
    Heading *heading = &columns->headings[column.place];
    Slice text = first_time(column);
    Number number;
    Moment moment;
    bool is_number = number_parse(text, '.', &number) && number.unit.length == 0;
    bool is_date = log_time_parse(text, DATE_ORDER_UNKNOWN, &moment);
    /* With a unit, a number is neither a spreadsheet's day nor a Unix time of long ago. */
    if (is_number && heading->unit && number.value * heading->unit->scale < 1e9 &&
        !(is_date && moment.unix_s >= 1e9))
        is_date = false;
    if (is_number && is_date && !known(moment.unix_s) && counts_seconds(column, number.value))
        is_date = false;
    if (heading->field == FIELD_TIMESTAMP && is_number && !is_date) {
        heading->field = FIELD_ELAPSED;
        heading->traits |= HEADING_UNSURE;
    } else if (heading->field == FIELD_UNIX_TIME && is_date && !known(moment.unix_s)) {
        heading->field = FIELD_TIMESTAMP;
    } else if (!is_date && heading->traits & HEADING_UNSURE) {
        set_aside(columns, heading);
    } else {
        heading->rank += is_date ? 0 : RANK_WITHOUT_VALUES;
    }
}

/* The column that will be taken for a field; its preview is NULL if there is none. */
static Column best_for(const LogHeadings *columns, const LogPreview *preview, int field)
{
    Column best = {NULL, 0};
    for (size_t i = 0; i < columns->count; i++)
        if (columns->headings[i].field == field &&
            (!best.preview || columns->headings[i].rank < columns->headings[best.place].rank))
            best = (Column){preview, i};
    return best;
}

static Column find_clock(const LogHeadings *columns, const LogPreview *preview)
{
    static const int FIELDS[] = {FIELD_UNIX_TIME, FIELD_TIMESTAMP, FIELD_DATE};
    Column column = {NULL, 0};
    for (size_t i = 0; i < G_N_ELEMENTS(FIELDS) && !column.preview; i++)
        column = best_for(columns, preview, FIELDS[i]);
    return column;
}

static void check_elapsed(const LogHeadings *columns, Column column, GPtrArray *remarks)
{
    Heading *heading = &columns->headings[column.place];
    if (!(heading->traits & HEADING_UNSURE))
        return;
    double step = mean_rise(column, NULL);
    if (find_clock(columns, column.preview).preview)
        *heading = HEADING_NONE;
    else if (!known(step) || (!heading->unit && step > LONGEST_BARE_STEP))
        set_aside(columns, heading);
    if (heading->field >= 0 && !heading->unit)
        assume_unit(columns, column, "seconds", remarks);
}

/* NAN where it cannot be read. */
static double time_at(Column column, size_t row, double elapsed_scale, double *resolution_s)
{
    Slice text = cell_at(column, row);
    Number number;
    Moment moment;
    if (known(elapsed_scale) && number_parse(text, '.', &number)) {
        *resolution_s = min_known(*resolution_s, number.resolution * elapsed_scale);
        return number.value * elapsed_scale;
    }
    if (known(elapsed_scale) || !log_time_parse(text, DATE_ORDER_UNKNOWN, &moment))
        return NAN;
    *resolution_s = min_known(*resolution_s, moment.resolution_s);
    return known(moment.unix_s) ? moment.unix_s : moment.wall_s;
}

/* Whether no two rows are near enough in time to be of one round of the GPUs. */
static bool rows_are_apart(const LogHeadings *columns, const LogPreview *preview)
{
    Column clock = find_clock(columns, preview);
    double scale = NAN, resolution_s = NAN;
    if (!clock.preview && (clock = best_for(columns, preview, FIELD_ELAPSED)).preview)
        scale = columns->headings[clock.place].unit->scale;
    for (size_t row = 1; clock.preview && row < preview->rows; row++)
        if (!is_above(time_at(clock, row, scale, &resolution_s) -
                          time_at(clock, row - 1, scale, &resolution_s),
                      0.09))
            return false;
    return clock.preview != NULL;
}

static bool is_address(Slice text)
{
    return (text.length > 12 &&
            (slice_starts_with(text, "GPU-") || slice_starts_with(text, "MIG-"))) ||
           (memchr(text.at, ':', text.length) && memchr(text.at, '.', text.length));
}

static bool has_mostly_indices(Column column)
{
    int balance = 0;
    for (size_t row = 0; row < column.preview->rows; row++)
        if (!number_is_missing(cell_at(column, row)))
            balance += log_index_parse(cell_at(column, row)) >= 0 ? 1 : -1;
    return balance >= 0;
}

/* Whether the column counts the rows, or is a reading such as "gpu" for utilisation. */
static bool has_too_many_values(const LogHeadings *columns, Column column, bool has_rival)
{
    size_t rows = column.preview->rows, distinct = count_distinct(column);
    double most = 0;
    for (size_t row = 0; row < rows; row++)
        most = max_known(most, number_at(column, row));
    if (distinct > 1 && most >= LEAST_NON_INDEX && rows_are_apart(columns, column.preview))
        return true;
    if (distinct < LEAST_ROWS_TO_JUDGE || 2 * distinct <= rows)
        return false;
    bool may_count_rows = has_rival || !log_heading_is(columns->names[column.place], "gpu");
    return rows_are_apart(columns, column.preview) ||
           (may_count_rows && distinct == rows && rows > PREVIEW_ROUND_LIMIT);
}

/* A heading such as "gpu" or "device id" above cells that are no indices. */
static void check_other_label(const LogHeadings *columns, Column column, bool has_rival)
{
    Heading *heading = &columns->headings[column.place];
    Slice text = first_value(column);
    heading->rank += RANK_WITHOUT_VALUES;
    if (is_address(text))
        heading->field = FIELD_ID;
    else if (g_ascii_isalpha(*text.at))
        heading->field = heading->traits & HEADING_UNSURE ? -1 : FIELD_NAME;
    else if (has_rival || heading->traits & HEADING_NUMBERS_ROWS)
        set_aside(columns, heading);
}

static void check_index(const LogHeadings *columns, Column column, bool has_rival)
{
    Heading *heading = &columns->headings[column.place];
    size_t distinct = count_distinct(column);
    bool is_vague = heading->traits & HEADING_NUMBERS_ROWS;
    if (first_value(column).length == 0) {
        heading->rank += RANK_WITHOUT_VALUES;
    } else if (!has_mostly_indices(column)) {
        check_other_label(columns, column, has_rival);
    } else if (is_vague && has_too_many_values(columns, column, has_rival)) {
        set_aside(columns, heading);
    } else if (!columns->are_users) {
        /* In a job that sees one GPU, nvidia-smi's own index is always 0. */
        bool counts_rows = has_rival && is_vague && distinct == column.preview->rows;
        heading->rank -= counts_rows ? 0 : (int)distinct * RANK_WITHOUT_VALUES;
    }
}

static bool has_field(const LogHeadings *columns, int field)
{
    size_t i = 0;
    while (i < columns->count && columns->headings[i].field != field)
        i++;
    return i < columns->count;
}

static void check_counter(const LogHeadings *columns, Column column)
{
    Heading *heading = &columns->headings[column.place];
    Column index = best_for(columns, column.preview, FIELD_ID);
    index = index.preview ? index : best_for(columns, column.preview, FIELD_INDEX);
    bool has_power = has_field(columns, LOG_POWER) || has_field(columns, FIELD_POWER_INSTANT) ||
                     has_field(columns, FIELD_POWER_AVERAGE);
    /* Watt-hours are logged with too few digits to be better than the power. */
    bool is_coarse = has_power && heading->unit && heading->unit->scale > 1;
    bool is_monitors = has_field(columns, FIELD_PROCESSES);
    if (!is_monitors && heading->traits & HEADING_UNSURE &&
        (is_coarse || !known(mean_rise(column, index.preview ? &index : NULL))))
        set_aside(columns, heading);
}

static void check_label(const LogHeadings *columns, Column column)
{
    Heading *heading = &columns->headings[column.place];
    Column index = best_for(columns, column.preview, FIELD_INDEX);
    bool is_rocm = index.preview && slice_starts_with(first_value(index), "card");
    if ((heading->traits & HEADING_NODE_ID && is_rocm) ||
        (heading->traits & HEADING_UNSURE && !is_address(first_value(column))))
        set_aside(columns, heading);
}

void log_evidence_correct(LogHeadings *columns, const LogPreview *preview, GPtrArray *remarks)
{
    size_t indices = 0;
    for (Column column = {preview, 0}; column.place < columns->count; column.place++) {
        learn_unit(columns, column);
        int field = columns->headings[column.place].field;
        indices += field == FIELD_INDEX;
        if (field == FIELD_TIMESTAMP || field == FIELD_UNIX_TIME)
            check_time(columns, column);
        else if (field >= 0 && field <= FIELD_COUNTER)
            check_reading(columns, column, remarks);
    }
    /* Each of these builds on the fields before it. */
    for (Column column = {preview, 0}; column.place < columns->count; column.place++)
        if (columns->headings[column.place].field == FIELD_ELAPSED)
            check_elapsed(columns, column, remarks);
    for (Column column = {preview, 0}; column.place < columns->count; column.place++)
        if (columns->headings[column.place].field == FIELD_INDEX)
            check_index(columns, column, indices > 1);
    for (Column column = {preview, 0}; column.place < columns->count; column.place++) {
        int field = columns->headings[column.place].field;
        if (field == FIELD_COUNTER)
            check_counter(columns, column);
        else if (field == FIELD_HOST || field == FIELD_ID)
            check_label(columns, column);
    }
}

static size_t distinct_in(const LogLayout *layout, const LogPreview *preview, int field)
{
    return layout->cell[field] < 0 ? 0 : count_distinct((Column){preview, layout->cell[field]});
}

static void gather_times(const LogLayout *layout, const LogPreview *preview, TurnEvidence *evidence)
{
    int place = layout->cell[FIELD_UNIX_TIME];
    place = place >= 0 ? place : layout->cell[FIELD_TIMESTAMP];
    double scale = place >= 0 ? NAN : layout->scale[FIELD_ELAPSED];
    place = place >= 0 ? place : layout->cell[FIELD_ELAPSED];
    evidence->resolution_s = NAN;
    for (size_t row = 0; row < preview->rows; row++)
        evidence->time_s[row] =
            place < 0 ? NAN
                      : time_at((Column){preview, place}, row, scale, &evidence->resolution_s);
}

LogTurns log_evidence_turns(const LogLayout *layout, const LogPreview *preview, guint stated_count)
{
    g_autofree TurnEvidence *evidence = g_new0(TurnEvidence, 1);
    bool is_named = layout->cell[FIELD_INDEX] >= 0 || layout->cell[FIELD_ID] >= 0;
    if (is_named || (!stated_count && distinct_in(layout, preview, FIELD_HOST) > 1))
        return log_turns_find(evidence, 1);
    evidence->rows = preview->rows;
    evidence->block_rows = log_preview_block_rows(preview);
    gather_times(layout, preview, evidence);
    for (int field = 0; field < FIELD_COUNTER; field++) {
        if (layout->cell[field] < 0 || field == LOG_CPU)
            continue;
        evidence->readings |= 1U << field;
        double *value = evidence->value[field];
        for (size_t row = 0; row < preview->rows; row++)
            value[row] = number_at((Column){preview, layout->cell[field]}, row);
    }
    LogTurns turns = log_turns_find(evidence, stated_count);
    /* GPUs of different models are told apart by their names. */
    size_t names = distinct_in(layout, preview, FIELD_NAME);
    if (!stated_count && names >= MAX(turns.count, turns.doubted))
        return (LogTurns){.count = 1};
    return turns;
}

bool log_evidence_times_each_round(const LogLayout *layout, const LogPreview *preview)
{
    size_t rows = log_preview_block_rows(preview);
    size_t gpus =
        MAX(distinct_in(layout, preview, FIELD_INDEX), distinct_in(layout, preview, FIELD_ID));
    return preview->has_time_lines && rows > 0 && rows <= (gpus ?: PREVIEW_ROUND_LIMIT);
}
