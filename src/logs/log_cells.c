#include "logs/log_cells.h"

#include "tabular/number_text.h"

const LogQuantity LOG_QUANTITIES[FIELD_NUMBER_COUNT] = {
    [LOG_MEM_USED] = {"memory used", "MiB", 0, 1e8, true},
    [LOG_GPU_UTIL] = {"GPU utilisation", "%", 0, 100, false},
    [LOG_TEMP] = {"temperature", "C", -273, 1000, false},
    [LOG_POWER] = {"power", "W", 0, 2e4, false},
    [LOG_CLOCK] = {"clock", "MHz", 0, 1e5, true},
    [LOG_CPU] = {"CPU usage", "%", 0, 1e5, false},
    [FIELD_POWER_INSTANT] = {"instant power", "W", 0, 2e4, false},
    [FIELD_POWER_AVERAGE] = {"average power", "W", 0, 2e4, false},
    [FIELD_COUNTER] = {"energy", "J", 0, 1e15, false},
    [FIELD_ELAPSED] = {"elapsed time", "s", 0, 1e15, false},
};

/* In lower case and without punctuation. Of two columns for one field, the name listed first
 * wins. */
static const char *const NAMES[FIELD_REASON] = {
    [LOG_MEM_USED] = "memusedmb memusedmib memoryused memused fb",
    [LOG_GPU_UTIL] = "gpuutilpct utilizationgpu gpuutil gpuutilization gpuutilisation sm",
    [LOG_TEMP] = "tempc temperaturegpu gtemp temperature temp",
    [LOG_POWER] = "powerw powerdraw pwr power",
    [LOG_CLOCK] = ("grclockmhz clockmhz clockscurrentgraphics clocksgr pclk smclockmhz "
                   "clockscurrentsm clockssm"),
    [LOG_CPU] = "cpuusagepct cpuusage",
    [FIELD_POWER_INSTANT] = "powerdrawinstant",
    [FIELD_POWER_AVERAGE] = "powerdrawaverage",
    [FIELD_COUNTER] = "energyj",
    [FIELD_ELAPSED] = "elapseds",
    [FIELD_TIMESTAMP] = "timestamp datetime time",
    [FIELD_DATE] = "date",
    [FIELD_UNIX_TIME] = "unixtimes unixtime epoch",
    [FIELD_INDEX] = "gpuidx index gpuindex gpu idx",
    [FIELD_ID] = "gpuuuid uuid pcibusid gpubusid",
    [FIELD_HOST] = "host hostname node",
    [FIELD_ENERGY_SOURCE] = "energysource",
    [FIELD_NAME] = "name gpuname",
    [FIELD_PROCESSES] = "processes",
    [FIELD_THROTTLE] = "throttlereasons clockseventreasonsactive clocksthrottlereasonsactive",
};

/* nvidia-smi's names for the Throttle bits, from the lowest. */
static const char REASON_NAMES[] =
    "gpuidle applicationsclockssetting swpowercap hwslowdown "
    "syncboost swthermalslowdown hwthermalslowdown "
    "hwpowerbrakeslowdown displayclockssetting boardlimit reliability";

/* Tools that write MB and GB for GPU memory mean MiB and GiB. */
static const struct {
    const char *name, *base;
    double scale;
} UNITS[] = {
    {"%", "%", 1},         {"W", "W", 1},
    {"MiB", "MiB", 1},     {"MHz", "MHz", 1},
    {"C", "C", 1},         {"J", "J", 1},
    {"MB", "MiB", 1},      {"GiB", "MiB", 1024},
    {"GB", "MiB", 1024},   {"KiB", "MiB", 1 / 1024.0},
    {"mW", "W", 1e-3},     {"kW", "W", 1e3},
    {"watts", "W", 1},     {"pct", "%", 1},
    {"GHz", "MHz", 1e3},   {"kJ", "J", 1e3},
    {"\302\260C", "C", 1},
};

/* The factor from `unit` to the field's own; NAN if it measures something else. */
static double log_layout_scale(int field, Slice unit)
{
    for (size_t i = 0; i < G_N_ELEMENTS(UNITS); i++)
        if (slice_is(unit, UNITS[i].name) && g_str_equal(UNITS[i].base, LOG_QUANTITIES[field].unit))
            return UNITS[i].scale;
    return NAN;
}

/* Returns the name as NAMES would spell it, and the unit that follows it in brackets. */
static Label simplify(Slice name, Slice *unit)
{
    Label simple = {""};
    const char *at = name.at, *end = slice_end(name);
    for (size_t length = 0; at < end && *at != '[' && *at != '('; at++)
        if (g_ascii_isalnum(*at) && length + 1 < sizeof simple.text)
            simple.text[length++] = g_ascii_tolower(*at);
    *unit = end - at > 2 ? slice_trimmed(at + 1, end - 1) : SLICE_EMPTY;
    return simple;
}

/* The place of the word in a list with spaces between its words, or -1. */
static int place_in(const char *list, const char *word)
{
    size_t wanted = strlen(word);
    for (int place = 0; *list; place++) {
        size_t length = strcspn(list, " ");
        if (length == wanted && memcmp(list, word, length) == 0)
            return place;
        list += length + (list[length] == ' ');
    }
    return -1;
}

static int find_field(const char *name, int *rank)
{
    static const char *const PREFIXES[] = {"clockseventreasons", "clocksthrottlereasons"};
    for (int field = 0; field < FIELD_REASON; field++)
        if ((*rank = place_in(NAMES[field], name)) >= 0)
            return field;
    for (size_t i = 0; i < G_N_ELEMENTS(PREFIXES); i++)
        if (g_str_has_prefix(name, PREFIXES[i]) &&
            (*rank = place_in(REASON_NAMES, name + strlen(PREFIXES[i]))) >= 0)
            return FIELD_REASON + *rank;
    return -1;
}

/* Returns the count of known names, or 0 if none of them is a reading. */
static size_t bind(const Slice *names, size_t count, LogLayout *layout)
{
    *layout = (LogLayout){.width = count};
    int best[FIELD_COUNT];
    for (int field = 0; field < FIELD_COUNT; field++) {
        layout->cell[field] = -1;
        best[field] = G_MAXINT;
    }
    size_t known_names = 0;
    bool has_reading = false;
    for (size_t i = 0; i < count; i++) {
        Slice unit;
        int rank, field = find_field(simplify(names[i], &unit).text, &rank);
        known_names += field >= 0;
        if (field < 0 || rank >= best[field])
            continue;
        best[field] = rank;
        layout->cell[field] = (int)i;
        layout->has_reasons |= field >= FIELD_REASON;
        layout->ends_in_number = i + 1 == count && field < FIELD_NUMBER_COUNT;
        has_reading |= field <= FIELD_COUNTER || field >= FIELD_THROTTLE;
        if (field < FIELD_NUMBER_COUNT)
            layout->scale[field] = unit.length ? log_layout_scale(field, unit) : 1;
    }
    log_fields_bind(names, count, &layout->further);
    if (layout->cell[FIELD_TIMESTAMP] < 0) {
        layout->cell[FIELD_TIMESTAMP] = layout->cell[FIELD_DATE];
        layout->cell[FIELD_DATE] = -1;
    }
    return has_reading ? known_names : 0;
}

static bool has_number(const CsvRow *cells)
{
    Number number;
    for (size_t i = 0; i < cells->count; i++)
        if (number_parse(cells->cell[i], 0, &number) && number.unit.length == 0)
            return true;
    return false;
}

bool log_layout_from_header(const CsvLine *line, CsvRow *cells, LogLayout *layout)
{
    CsvLine bare = *line;
    bare.text = slice_trimmed(line->text.at, slice_end(line->text));
    bool commented = slice_starts_with(bare.text, "#");
    bare.text = commented ? (Slice){bare.text.at + 1, bare.text.length - 1} : line->text;

    size_t most = 0;
    for (const char *separator = LOG_SEPARATORS; *separator; separator++) {
        csv_split(&bare, *separator, cells);
        while (cells->count > 0 && cells->cell[cells->count - 1].length == 0)
            cells->count--;
        LogLayout tried;
        size_t found = has_number(cells) ? 0 : bind(cells->cell, cells->count, &tried);
        /* Prose, such as "GPU power report", splits at blanks too. */
        bool is_prose = *separator == ' ' && found < cells->count && (found < 3 || most > 0);
        if (found <= most || is_prose)
            continue;
        most = found;
        *layout = tried;
        layout->separator = *separator;
    }
    return most > 0;
}

bool log_layout_from_names(const char *names, LogLayout *layout)
{
    g_auto(GStrv) words = g_strsplit(names, ",", CSV_CELL_LIMIT);
    size_t count = g_strv_length(words);
    g_autofree Slice *slices = g_new(Slice, count);
    for (size_t i = 0; i < count; i++)
        slices[i] = slice_of(g_strstrip(words[i]));
    return bind(slices, count, layout) > 0;
}

bool log_layout_from_monitor_row(const CsvLine *line, CsvRow *cells, LogLayout *layout)
{
    static const char SCRIPT_NAMES[] =
        "timestamp,index,name,memused,,gpuutil,,temp,power,pclk,,,cpuusage,,processes";
    static const char OWN_NAMES[] = ",unixtime,host,uuid,energyj,throttlereasons,elapseds";
    enum { PROCESSES = 14, SCRIPT_CELLS = 15, OWN_CELLS = 21 };
    csv_split(line, ',', cells);
    if (cells->count != SCRIPT_CELLS && cells->count != OWN_CELLS)
        return false;
    /* nvidia-smi puts a space after each comma, and slashes in its dates. */
    Slice stamp = cells->cell[0], list = cells->cell[PROCESSES];
    Moment moment;
    if (!date_parse(stamp, DATE_ORDER_UNKNOWN, &moment) || !memchr(stamp.at, '-', stamp.length) ||
        !(slice_is(list, "none") || memchr(list.at, ',', list.length) ||
          (list.length == 0 && cells->count == OWN_CELLS)))
        return false;
    g_autofree char *names =
        g_strconcat(SCRIPT_NAMES, cells->count == OWN_CELLS ? OWN_NAMES : "", NULL);
    log_layout_from_names(names, layout);
    layout->separator = ',';
    return true;
}

enum { LONGEST_NAME = 256 };

/* Every time zone is a whole number of these from UTC. */
static const double QUARTER_HOUR_S = 900;

void log_cells_init(LogCells *parser, const LogHints *hints)
{
    *parser = (LogCells){.decimal_mark = hints->decimal_mark,
                         .date_order = hints->date_order,
                         .lone_day_s = NAN,
                         .zone_s = NAN,
                         .local_quarter = NAN,
                         .last_wall_s = NAN};
}

static inline Slice cell_of(const LogLayout *layout, const CsvRow *cells, int field)
{
    return layout->cell[field] < 0 ? SLICE_EMPTY : cells->cell[layout->cell[field]];
}

static CellsStatus reject_cell(LogCells *parser, CellsStatus status, const char *title, Slice cell,
                               const char *complaint)
{
    g_snprintf(parser->problem, sizeof parser->problem, "%s '%.*s' %s", title,
               (int)MIN(cell.length, 40), cell.at, complaint);
    return status;
}

static CellsStatus check_shape(LogCells *parser, const CsvRow *cells)
{
    size_t count = cells->count, width = parser->layout.width;
    while (count > width && cells->cell[count - 1].length == 0)
        count--;
    if (cells->fault == CSV_WHOLE && count == width)
        return CELLS_GOOD;
    char *problem = parser->problem;
    if (cells->fault == CSV_OPEN_QUOTE)
        g_strlcpy(problem, "a quote is never closed", sizeof parser->problem);
    else if (cells->fault == CSV_TOO_WIDE)
        g_snprintf(problem, sizeof parser->problem, "it has more cells than the limit of %d",
                   CSV_CELL_LIMIT);
    else
        g_snprintf(problem, sizeof parser->problem, "it has %zu cell%s instead of %zu", count,
                   count == 1 ? "" : "s", width);
    return CELLS_BAD;
}

static CellsStatus read_spelled(LogCells *parser, int field, Slice cell, double *value)
{
    const LogQuantity *quantity = &LOG_QUANTITIES[field];
    Number number;
    if (!number_parse(cell, parser->decimal_mark, &number)) {
        /* At 100.0% top leaves no space before the figure, so monitor_gpu.sh logs the next word. */
        *value = field == LOG_CPU && slice_is(cell, "us") ? 100 : NAN;
        if (known(*value) || number_is_missing(cell))
            return CELLS_GOOD;
        return reject_cell(parser, CELLS_BAD, quantity->title, cell, "is not a number");
    }
    double scale =
        number.unit.length ? log_layout_scale(field, number.unit) : parser->layout.scale[field];
    if (!known(scale))
        return reject_cell(
            parser, CELLS_BAD, quantity->title, cell,
            units_label("is in a unit that cannot be turned into %s", quantity->unit).text);
    if (number.ambiguous && !parser->decimal_mark &&
        !(parser->searched_for_mark && quantity->whole && scale == 1))
        return reject_cell(parser, CELLS_AMBIGUOUS_NUMBER, quantity->title, cell,
                           "may have decimals or thousands");
    if (!parser->decimal_mark)
        parser->decimal_mark = number.proves;
    *value = number.value * scale;
    return CELLS_GOOD;
}

static CellsStatus read_numbers(LogCells *parser, const CsvRow *cells, LogSample *sample)
{
    const LogLayout *layout = &parser->layout;
    double values[FIELD_NUMBER_COUNT];
    /* Unrolled, each column has branches of its own, whose outcomes the processor can learn. */
#pragma GCC unroll 16
    for (int field = 0; field < FIELD_NUMBER_COUNT; field++) {
        double *value = &values[field];
        *value = NAN;
        if (layout->cell[field] < 0)
            continue;
        Slice cell = cells->cell[layout->cell[field]];
        if (layout->scale[field] != 1 || !number_parse_plain(cell, &parser->decimal_mark, value)) {
            CellsStatus status = read_spelled(parser, field, cell, value);
            if (status != CELLS_GOOD)
                return status;
        }
        const LogQuantity *quantity = &LOG_QUANTITIES[field];
        if (*value < quantity->least || *value > quantity->most)
            return reject_cell(parser, CELLS_BAD, quantity->title, cell, "is out of range");
    }
    for (int reading = 0; reading < LOG_READING_COUNT; reading++)
        sample->value[reading] = values[reading];
    if (known(values[FIELD_POWER_INSTANT]))
        sample->value[LOG_POWER] = values[FIELD_POWER_INSTANT];
    else if (!known(values[LOG_POWER]))
        sample->value[LOG_POWER] = values[FIELD_POWER_AVERAGE];
    sample->fields = NULL;
    if (layout->further.metrics)
        sample->fields =
            log_fields_read(&layout->further, cells, parser->decimal_mark, &parser->fields);
    sample->counter_j = values[FIELD_COUNTER];
    sample->elapsed_s = values[FIELD_ELAPSED];
    return CELLS_GOOD;
}

bool log_cells_moment(const LogLayout *layout, const CsvRow *cells, DateOrder order, Moment *moment)
{
    if (!date_parse(cell_of(layout, cells, FIELD_TIMESTAMP), order, moment))
        return false;
    if (moment->has_date || layout->cell[FIELD_DATE] < 0)
        return true;
    Moment clock = *moment;
    if (!date_parse(cell_of(layout, cells, FIELD_DATE), order, moment))
        return false;
    moment->wall_s += clock.wall_s;
    moment->resolution_s = clock.resolution_s;
    return known(moment->wall_s);
}

static bool is_cached(const MomentCache *cache, Slice text)
{
    return text.length > 0 && slice_equal(text, (Slice){cache->text, cache->length});
}

static void cache_text(MomentCache *cache, Slice text)
{
    cache->length = text.length <= sizeof cache->text ? text.length : 0;
    memcpy(cache->text, text.at, cache->length);
}

static int last_two_digits(const char *end)
{
    bool are_seconds =
        end[-3] == ':' && end[-2] >= '0' && end[-2] < '6' && g_ascii_isdigit(end[-1]);
    return are_seconds ? (end[-2] - '0') * 10 + end[-1] - '0' : -1;
}

/* Most stamps differ from the last one only in the whole seconds at their end. */
static bool is_in_cached_minute(MomentCache *cache, Slice text)
{
    if (text.length != cache->length || text.length < 3 || cache->moment.resolution_s != 1 ||
        known(cache->moment.unix_s) || memcmp(text.at, cache->text, text.length - 2) != 0)
        return false;
    int now = last_two_digits(slice_end(text)),
        before = last_two_digits(cache->text + cache->length);
    if (now < 0 || before < 0)
        return false;
    cache->moment.wall_s += now - before;
    memcpy(cache->text + text.length - 2, slice_end(text) - 2, 2);
    return true;
}

static const Moment *read_unix_time(LogCells *parser, Slice cell)
{
    MomentCache *cache = &parser->unix_time;
    if (cell.length == 0)
        return NULL;
    if (!is_cached(cache, cell)) {
        if (!date_parse(cell, DATE_ORDER_UNKNOWN, &cache->moment))
            cache->moment.unix_s = NAN;
        cache_text(cache, cell);
    }
    /* A spreadsheet's 1.7676E+09 is no use as a time. */
    return known(cache->moment.unix_s) && cache->moment.resolution_s <= 1 ? &cache->moment : NULL;
}

static const Moment *read_stamp(LogCells *parser, const CsvRow *cells)
{
    MomentCache *cache = &parser->stamp;
    Slice cell = cell_of(&parser->layout, cells, FIELD_TIMESTAMP);
    if (is_cached(cache, cell) || is_in_cached_minute(cache, cell))
        return &cache->moment;
    cache->length = 0;
    if (!log_cells_moment(&parser->layout, cells, parser->date_order, &cache->moment))
        return NULL;
    parser->date_order = parser->date_order ?: cache->moment.proves;
    if (parser->layout.cell[FIELD_DATE] < 0 && (!cache->moment.ambiguous || parser->date_order))
        cache_text(cache, cell);
    return &cache->moment;
}

/* Takes the log's zone from the first reading of the stamp that lies near the Unix time. */
static void learn_zone(LogCells *parser, const CsvRow *cells, const Moment *stamp, double unix_s)
{
    double ahead_s = stamp->wall_s - unix_s;
    if (fabs(ahead_s - parser->zone_s) < QUARTER_HOUR_S / 2)
        return;
    Moment swapped;
    if (fabs(ahead_s) > SECONDS_PER_DAY && stamp->ambiguous &&
        log_cells_moment(&parser->layout, cells, DATE_MONTH_FIRST, &swapped))
        ahead_s = swapped.wall_s - unix_s;
    if (fabs(ahead_s) < SECONDS_PER_DAY && stamp->resolution_s <= 60)
        parser->zone_s = round(ahead_s / QUARTER_HOUR_S) * QUARTER_HOUR_S;
}

static LogTime from_unix(LogCells *parser, const Moment *moment)
{
    double unix_s = moment->unix_s, zone_s = parser->zone_s;
    if (!known(zone_s)) {
        double quarter = floor(unix_s / QUARTER_HOUR_S);
        if (quarter != parser->local_quarter)
            parser->local_zone_s = date_local_wall(unix_s) - unix_s;
        parser->local_quarter = quarter;
        zone_s = parser->local_zone_s;
    }
    return (LogTime){unix_s, unix_s + zone_s, moment->resolution_s, true, true};
}

static LogTime from_wall(LogCells *parser, const Moment *stamp, bool has_date)
{
    double wall_s = stamp->wall_s;
    /* A bare time of day starts again at midnight. */
    if (!stamp->has_date && known(parser->last_wall_s))
        wall_s += ceil((parser->last_wall_s - wall_s) / SECONDS_PER_DAY - 0.5) * SECONDS_PER_DAY;
    parser->last_wall_s = wall_s;
    /* A row that lacks the Unix time of its neighbours must stay on their scale. */
    bool is_unix = known(parser->zone_s);
    return (LogTime){is_unix ? wall_s - parser->zone_s : wall_s, wall_s, stamp->resolution_s,
                     is_unix, has_date};
}

static CellsStatus read_time(LogCells *parser, const CsvRow *cells, LogTime *time)
{
    const LogLayout *layout = &parser->layout;
    bool has_stamp = layout->cell[FIELD_TIMESTAMP] >= 0;
    if (!log_layout_has_time(layout)) {
        *time = (LogTime){NAN, NAN, INFINITY, false, false};
        return CELLS_GOOD;
    }
    const Moment *exact = read_unix_time(parser, cell_of(layout, cells, FIELD_UNIX_TIME));
    const Moment *stamp = has_stamp ? read_stamp(parser, cells) : NULL;
    Slice text = cell_of(layout, cells, has_stamp ? FIELD_TIMESTAMP : FIELD_UNIX_TIME);
    if (!exact && !stamp)
        return reject_cell(parser, CELLS_BAD, "time", text,
                           "is cut, rounded or not a time like 2026-01-05 08:00:00");
    if (!exact && !known(stamp->wall_s) && stamp->resolution_s > 1)
        return reject_cell(parser, CELLS_BAD, "time", text,
                           "has been rounded; save all its digits");

    bool undated =
        !exact && (known(parser->lone_day_s) || (stamp->ambiguous && !parser->date_order));
    if (undated && floor(stamp->wall_s / SECONDS_PER_DAY) * SECONDS_PER_DAY != parser->lone_day_s)
        return reject_cell(parser, CELLS_AMBIGUOUS_DATE, "date",
                           layout->cell[FIELD_DATE] < 0 ? text : cell_of(layout, cells, FIELD_DATE),
                           "may have its day or its month first");
    if (!exact && known(stamp->unix_s) && !undated)
        exact = stamp;
    if (exact && stamp)
        learn_zone(parser, cells, stamp, exact->unix_s);
    *time =
        exact ? from_unix(parser, exact) : from_wall(parser, stamp, stamp->has_date && !undated);
    return CELLS_GOOD;
}

/* These two give -1 for text that they cannot read. */
static int parse_hex_mask(Slice cell)
{
    unsigned mask = 0;
    for (size_t i = 2; i < cell.length; i++) {
        if (!g_ascii_isxdigit(cell.at[i]))
            return -1;
        mask = mask << 4 | (unsigned)g_ascii_xdigit_value(cell.at[i]);
    }
    return cell.length > 2 ? (int)(mask & THROTTLE_NVML) : -1;
}

static int parse_named_mask(Slice cell)
{
    int mask = 0;
    for (const char *at = cell.at, *end = slice_end(cell); at <= end;) {
        const char *bar = memchr(at, '|', (size_t)(end - at)) ?: end;
        Slice name = slice_trimmed(at, bar);
        int bit = 0;
        while (bit < THROTTLE_REASON_COUNT &&
               !(name.length > 0 && (*name.at | 0x20) == *THROTTLE_NAMES[bit] &&
                 slice_is(name, THROTTLE_NAMES[bit])))
            bit++;
        if (bit == THROTTLE_REASON_COUNT)
            return -1;
        mask |= 1 << bit;
        at = bar + 1;
    }
    return mask;
}

static CellsStatus read_throttle(LogCells *parser, const CsvRow *cells, int *mask)
{
    const LogLayout *layout = &parser->layout;
    Slice cell = cell_of(layout, cells, FIELD_THROTTLE);
    *mask = -1;
    if (slice_is(cell, "none"))
        *mask = 0;
    else if (cell.length > 0)
        *mask = *cell.at == '0' ? parse_hex_mask(cell) : parse_named_mask(cell);
    if (*mask >= 0)
        return CELLS_GOOD;
    if (cell.length > 0 && !number_is_missing(cell))
        return reject_cell(parser, CELLS_BAD, "throttle reason", cell, "is not known");

    for (int bit = 0; layout->has_reasons && bit < THROTTLE_REASON_COUNT; bit++) {
        cell = cell_of(layout, cells, FIELD_REASON + bit);
        bool active = slice_is(cell, "Active");
        if (active || slice_is(cell, "Not Active"))
            *mask = MAX(*mask, 0) | active << bit;
        else if (!number_is_missing(cell))
            return reject_cell(parser, CELLS_BAD, "throttle state", cell, "is not known");
    }
    return CELLS_GOOD;
}

/* nvidia-smi puts its reason in brackets where it has no text to give. */
static inline Slice label_of(const LogLayout *layout, const CsvRow *cells, int field)
{
    Slice cell = cell_of(layout, cells, field);
    return (cell.length > 0 && *cell.at == '[') || slice_is(cell, "N/A") ? SLICE_EMPTY : cell;
}

static CellsStatus read_labels(LogCells *parser, const CsvRow *cells, LogRow *row)
{
    const LogLayout *layout = &parser->layout;
    row->host = label_of(layout, cells, FIELD_HOST);
    row->id = label_of(layout, cells, FIELD_ID);
    row->name = label_of(layout, cells, FIELD_NAME);
    row->processes = cell_of(layout, cells, FIELD_PROCESSES);
    row->index = -1;
    Slice source = cell_of(layout, cells, FIELD_ENERGY_SOURCE);
    size_t suffix = strlen(LOG_PARTIAL_SUFFIX);
    row->sample.is_partial = source.length >= suffix &&
                             memcmp(slice_end(source) - suffix, LOG_PARTIAL_SUFFIX, suffix) == 0;
    source.length -= row->sample.is_partial ? suffix : 0;
    row->sample.is_covered = slice_is(source, LOG_SOURCE_COVERED);
    row->sample.is_integrated = slice_is(source, "power") || slice_is(source, "counter+power");
    row->sample.is_counted = !slice_is(source, "power");

    Slice cell = cell_of(layout, cells, FIELD_INDEX);
    Number number;
    if (cell.length == 1 && (unsigned)(*cell.at - '0') < 10) {
        row->index = *cell.at - '0';
        return CELLS_GOOD;
    }
    if (number_parse(cell, '.', &number)) {
        if (number.unit.length == 0 && number.value >= 0 && number.value < 1e6 &&
            (row->index = (int)number.value) == number.value)
            return CELLS_GOOD;
    } else if (layout->cell[FIELD_INDEX] < 0 || (row->id.length > 0 && number_is_missing(cell))) {
        return CELLS_GOOD;
    }
    return reject_cell(parser, CELLS_BAD, "GPU index", cell, "is not a whole number");
}

CellsStatus log_cells_parse(LogCells *parser, const CsvRow *cells, LogRow *row)
{
    CellsStatus status = check_shape(parser, cells);
    if (status == CELLS_GOOD)
        status = read_labels(parser, cells, row);
    if (status == CELLS_GOOD)
        status = read_numbers(parser, cells, &row->sample);
    if (status == CELLS_GOOD)
        status = read_throttle(parser, cells, &row->sample.throttle);
    /* The time comes last, because reading it changes what is assumed of the next row. */
    return status == CELLS_GOOD ? read_time(parser, cells, &row->sample.time) : status;
}

/* A name may hold commas, so the fields after it are found from the end. */
bool process_listing_parse(Slice text, ProcessListing *listing)
{
    const char *first = memchr(text.at, ',', text.length);
    const char *last = memrchr(text.at, ',', text.length);
    const char *middle = last ? memrchr(text.at, ',', (size_t)(last - text.at)) : NULL;
    if (!middle || middle == first ||
        !number_parse_plain(slice_trimmed(text.at, first), &(char){0}, &listing->pid) ||
        listing->pid > G_MAXINT)
        return false;
    listing->name = slice_trimmed(first + 1, middle);
    listing->name.length = MIN(listing->name.length, LONGEST_NAME);
    listing->gpu_id = slice_trimmed(middle + 1, last);
    listing->gpu_id.length = MIN(listing->gpu_id.length, LONGEST_NAME);
    Slice memory = slice_trimmed(last + 1, slice_end(text));
    Number number;
    bool has_memory = number_parse(memory, '.', &number);
    listing->mem_mib =
        has_memory && number.value >= 0 && number.value <= LOG_QUANTITIES[LOG_MEM_USED].most
            ? number.value
            : NAN;
    return has_memory || number_is_missing(memory);
}
