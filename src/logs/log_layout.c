#include "logs/log_layout.h"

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
    [FIELD_NAME] = "name gpuname",
    [FIELD_PROCESSES] = "processes",
    [FIELD_THROTTLE] = "throttlereasons clockseventreasonsactive clocksthrottlereasonsactive",
};

/* nvidia-smi's names for the Throttle bits, from the lowest. */
static const char REASON_NAMES[] = "gpuidle applicationsclockssetting swpowercap hwslowdown "
                                   "syncboost swthermalslowdown hwthermalslowdown "
                                   "hwpowerbrakeslowdown";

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

double log_layout_scale(int field, Slice unit)
{
    for (size_t i = 0; i < G_N_ELEMENTS(UNITS); i++)
        if (slice_is(unit, UNITS[i].name) && g_str_equal(UNITS[i].base, LOG_QUANTITIES[field].unit))
            return UNITS[i].scale;
    return NAN;
}

/* Gives the name as NAMES would spell it, and the unit that follows it in brackets. */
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

/* Gives the count of known names, or 0 if none of them is a reading. */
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
