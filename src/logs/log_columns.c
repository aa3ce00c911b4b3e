#include "logs/log_columns.h"

#include "logs/log_evidence.h"
#include "tabular/number_text.h"

/* The headings of a table, with the text that they point into. */
typedef struct {
    LogHeadings all;
    GStringChunk *text;
    Slice line;
    char separator;
    size_t known;
    bool has_entities;
} Header;

static void header_free(Header *header)
{
    g_string_chunk_free(header->text);
    g_free((Slice *)header->all.names);
    g_free(header->all.headings);
    g_free(header);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Header, header_free)

static bool is_reading(int field)
{
    return field >= 0 && (field <= FIELD_COUNTER || field >= FIELD_THROTTLE);
}

/* Whether all the GPUs of a row share the field. */
static bool is_shared(int field)
{
    return field == LOG_CPU || field == FIELD_HOST ||
           (field >= FIELD_ELAPSED && field <= FIELD_UNIX_TIME);
}

static Header *header_new(const Slice *names, size_t count)
{
    Header *header = g_new0(Header, 1);
    Slice *copies = g_new(Slice, count);
    header->text = g_string_chunk_new(256);
    header->all = (LogHeadings){count, copies, g_new(Heading, MAX(count, 1)), false};
    for (size_t i = 0; i < count; i++) {
        copies[i] = names[i];
        copies[i].at =
            g_string_chunk_insert_len(header->text, names[i].at, (gssize)names[i].length);
        header->all.headings[i] = log_heading_read(names[i], NULL);
        header->known += header->all.headings[i].field >= 0;
    }
    return header;
}

static Header *header_from_list(const char *names)
{
    g_auto(GStrv) words = g_strsplit(names, ",", CSV_CELL_LIMIT);
    size_t count = g_strv_length(words);
    g_autofree Slice *slices = g_new(Slice, count);
    for (size_t i = 0; i < count; i++)
        slices[i] = slice_of(g_strstrip(words[i]));
    return header_new(slices, count);
}

static bool has_reading(const Header *header)
{
    for (size_t i = 0; i < header->all.count; i++)
        if (is_reading(header->all.headings[i].field))
            return true;
    return false;
}

static bool has_field_among(const LogHeadings *all, int first, int last)
{
    for (size_t i = 0; i < all->count; i++)
        if (all->headings[i].field >= first && all->headings[i].field <= last)
            return true;
    return false;
}

static bool has_times(const Header *header)
{
    return has_field_among(&header->all, FIELD_ELAPSED, FIELD_UNIX_TIME);
}

static bool has_name(const Header *header, const char *word)
{
    for (size_t i = 0; i < header->all.count; i++)
        if (log_heading_is(header->all.names[i], word))
            return true;
    return false;
}

static bool has_number(const CsvRow *cells)
{
    Number number;
    for (size_t i = 0; i < cells->count; i++)
        if (number_parse(cells->cell[i], 0, &number) && number.unit.length == 0)
            return true;
    return false;
}

/* dcgmi's rows begin with two words, "GPU 0", under the one heading "Entity". */
static bool split_entity(CsvRow *cells)
{
    if (cells->count < 2 || cells->count == CSV_CELL_LIMIT ||
        !(slice_is(cells->cell[0], "Entity") || slice_is(cells->cell[0], "EntityId")))
        return false;
    if (!slice_is(cells->cell[1], "ID"))
        memmove(cells->cell + 2, cells->cell + 1, (cells->count++ - 1) * sizeof(Slice));
    cells->cell[0] = SLICE_EMPTY;
    cells->cell[1] = slice_of("GPU ID");
    return true;
}

/* The comma is always tried, for a header of one cell. */
static bool may_separate(Slice line, char separator)
{
    if (separator == ' ' && memchr(line.at, '|', line.length))
        return false;
    return separator == ',' || memchr(line.at, separator, line.length);
}

/* Splits the line at the separator that gives the most known headings. */
static Header *header_from_line(const CsvLine *line, CsvRow *cells)
{
    CsvLine bare = *line;
    bare.text = slice_trimmed(line->text.at, slice_end(line->text));
    bool commented = slice_starts_with(bare.text, "#");
    bare.text = commented ? (Slice){bare.text.at + 1, bare.text.length - 1} : line->text;

    Header *best = NULL;
    for (const char *separator = LOG_SEPARATORS; *separator; separator++) {
        if (!may_separate(bare.text, *separator))
            continue;
        csv_split(&bare, *separator, cells);
        while (cells->count > 0 && cells->cell[cells->count - 1].length == 0)
            cells->count--;
        if (has_number(cells))
            continue;
        bool has_entities = *separator == ' ' && split_entity(cells);
        g_autoptr(Header) tried = header_new(cells->cell, cells->count);
        tried->separator = *separator;
        tried->has_entities = has_entities;
        /* Prose, such as "GPU power report", splits at blanks too. */
        bool is_prose = *separator == ' ' && !has_entities && !has_name(tried, "pid") &&
                        tried->known < cells->count && (tried->known < 3 || best);
        /* The units in its cells may yet show that a timed table has readings. */
        bool is_timed = cells->count > 1 && has_times(tried);
        if (is_prose || !(has_reading(tried) || is_timed) || (best && tried->known <= best->known))
            continue;
        g_clear_pointer(&best, header_free);
        best = g_steal_pointer(&tried);
        best->line =
            (Slice){g_string_chunk_insert_len(best->text, bare.text.at, (gssize)bare.text.length),
                    bare.text.length};
    }
    return best;
}

/* Whether the heading is `name` with a point and a number after it. */
static bool is_numbered_copy(Slice heading, Slice name)
{
    return heading.length > name.length + 1 && memcmp(heading.at, name.at, name.length) == 0 &&
           heading.at[name.length] == '.' && g_ascii_isdigit(heading.at[name.length + 1]);
}

/* pandas saves a heading that is repeated as "power", "power.1" and so on. Any other lone number
 * beside a plain heading, as in "power" and "power_95", is not a GPU's. */
static void settle_plain_beside_numbered(LogHeadings *all)
{
    for (size_t plain = 0; plain < all->count; plain++) {
        Heading *first = &all->headings[plain], *lone = NULL;
        size_t numbered = 0;
        if (!is_reading(first->field) || first->number >= 0)
            continue;
        for (size_t i = 0; i < all->count; i++) {
            Heading *other = &all->headings[i];
            if (i == plain || other->field != first->field || other->number < 0)
                continue;
            numbered++;
            lone = other;
            first->number = is_numbered_copy(all->names[i], all->names[plain]) ? 0 : first->number;
        }
        if (numbered == 1 && first->number < 0 && lone->number > 0 && !all->are_users &&
            !(lone->traits & HEADING_NAMES_GPU))
            *lone = HEADING_NONE;
    }
}

/* A number tells GPUs apart if it follows a word such as "gpu", or if power or utilisation has
 * one. Else it is more likely a sensor's, as in "temp1". */
static void drop_other_numbers(LogHeadings *all)
{
    bool is_of_gpus = all->are_users, has_index = false;
    for (const Heading *heading = all->headings; heading < all->headings + all->count; heading++) {
        bool is_main = heading->field == LOG_POWER || heading->field == LOG_GPU_UTIL ||
                       heading->field == FIELD_POWER_AVERAGE;
        is_of_gpus |= heading->number >= 0 && is_main;
        has_index |= heading->number < 0 && heading->field == FIELD_INDEX;
    }
    for (Heading *heading = all->headings; heading < all->headings + all->count; heading++) {
        bool is_gpus = heading->traits & HEADING_NAMES_GPU || (is_of_gpus && !has_index);
        /* A column "gpu0" holds a reading, but does not say which. */
        bool is_bare = heading->field == FIELD_INDEX && heading->traits & HEADING_NUMBERS_ROWS;
        if (heading->number >= 0 && (!is_gpus || is_bare || is_shared(heading->field)))
            *heading = HEADING_NONE;
    }
}

static bool is_repeat(const LogHeadings *all, size_t first, size_t second)
{
    const Heading *a = &all->headings[first], *b = &all->headings[second];
    if (a->field < 0 || a->field != b->field || is_shared(a->field) || a->number >= 0 ||
        b->number >= 0)
        return false;
    return all->are_users ? log_heading_read(all->names[first], NULL).rank ==
                                log_heading_read(all->names[second], NULL).rank
                          : slice_equal(all->names[first], all->names[second]);
}

/* Gives a reading that is named again to the next GPU. In a header it may have been asked for twice
 * by mistake, so there every reading and index must be named again. */
static void number_repeats(LogHeadings *all)
{
    g_autofree int *before = g_new0(int, all->count), *after = g_new0(int, all->count);
    bool has_repeat = false;
    for (size_t second = 0; second < all->count; second++) {
        for (size_t first = 0; first < second; first++) {
            bool repeats = is_repeat(all, first, second);
            before[second] += repeats;
            after[first] += repeats;
            has_repeat |= repeats && is_reading(all->headings[first].field);
        }
    }
    for (size_t i = 0; i < all->count && !all->are_users; i++)
        has_repeat &= all->headings[i].field < 0 || is_shared(all->headings[i].field) ||
                      before[i] + after[i] > 0;
    for (size_t i = 0; i < all->count && has_repeat; i++) {
        Heading *heading = &all->headings[i];
        if (heading->field == FIELD_INDEX && before[i] + after[i] == 0)
            *heading = HEADING_NONE;
        else if (heading->field >= 0 && !is_shared(heading->field) && heading->number < 0)
            heading->number = before[i];
    }
}

static void drop_hosts_memory(LogHeadings *all)
{
    if (all->are_users || !has_field_among(all, LOG_CPU, LOG_CPU))
        return;
    for (Heading *heading = all->headings; heading < all->headings + all->count; heading++)
        if (heading->traits & HEADING_MAYBE_HOSTS && heading->number < 0)
            *heading = HEADING_NONE;
}

static GArray *list_gpus(const LogHeadings *all)
{
    GArray *gpus = g_array_new(FALSE, TRUE, sizeof(GpuColumns));
    for (const Heading *heading = all->headings; heading < all->headings + all->count; heading++) {
        guint i = 0;
        while (i < gpus->len && g_array_index(gpus, GpuColumns, i).index != heading->number)
            i++;
        if (i == gpus->len && heading->number >= 0 && is_reading(heading->field))
            g_array_append_val(gpus, ((GpuColumns){.index = heading->number}));
    }
    if (gpus->len == 0)
        g_array_append_val(gpus, ((GpuColumns){.index = -1}));
    return gpus;
}

/* Beside the columns of several GPUs, a reading without a number is their total or their host's. */
static bool belongs_to(const Heading *heading, const GpuColumns *gpu, bool is_alone)
{
    return heading->field >= 0 &&
           (heading->number == gpu->index ||
            (heading->number < 0 && (is_alone || is_shared(heading->field))));
}

static bool beats(const Heading *heading, const Heading *rival)
{
    return heading->number != rival->number ? heading->number >= 0 : heading->rank < rival->rank;
}

static void bind(const Header *header, bool is_alone, GpuColumns *gpu)
{
    const LogHeadings *all = &header->all;
    LogLayout *layout = &gpu->layout;
    *layout = (LogLayout){.separator = header->separator, .width = all->count};
    for (int field = 0; field < FIELD_COUNT; field++)
        layout->cell[field] = -1;
    for (size_t i = 0; i < all->count; i++) {
        const Heading *heading = &all->headings[i];
        int field = heading->field;
        if (!belongs_to(heading, gpu, is_alone) ||
            (layout->cell[field] >= 0 && !beats(heading, &all->headings[layout->cell[field]])))
            continue;
        layout->cell[field] = (int)i;
        layout->has_reasons |= field >= FIELD_REASON;
        layout->ends_in_number = i + 1 == all->count && field < FIELD_NUMBER_COUNT;
        if (field < FIELD_NUMBER_COUNT)
            layout->scale[field] = heading->unit ? log_unit_scale(heading->unit, field) : 1;
    }
    if (is_alone)
        log_fields_bind(all->names, all->count, &layout->further);
    if (layout->cell[FIELD_TIMESTAMP] < 0) {
        layout->cell[FIELD_TIMESTAMP] = layout->cell[FIELD_DATE];
        layout->cell[FIELD_DATE] = -1;
    }
}

static void list_unused(const LogHeadings *all, LogColumns *columns)
{
    g_autofree bool *is_used = g_new0(bool, all->count);
    for (guint i = 0; i < columns->gpus->len; i++) {
        const LogLayout *layout = &g_array_index(columns->gpus, GpuColumns, i).layout;
        for (int field = 0; field < FIELD_COUNT; field++)
            if (layout->cell[field] >= 0)
                is_used[layout->cell[field]] = true;
        for (Metric metric = 0; metric < METRIC_COUNT; metric++)
            if (metric_in(layout->further.metrics, metric))
                is_used[layout->further.cell[metric]] = true;
    }
    for (size_t i = 0; i < all->count; i++)
        if (!is_used[i] && all->names[i].length > 0 && !slice_is(all->names[i], "-"))
            g_ptr_array_add(columns->unused, csv_text(all->names[i]));
}

static const char *find_refusal(const Header *header)
{
    const LogHeadings *all = &header->all;
    if (all->are_users || !has_name(header, "pid"))
        return NULL;
    if (has_name(header, "type") && has_name(header, "command"))
        return "is the output of nvidia-smi pmon, whose rows are of processes and not of GPUs; "
               "log with 'nvidia-smi dmon -o DT' or 'gpugauge monitor'";
    if (!has_field_among(all, LOG_GPU_UTIL, FIELD_COUNTER))
        return "lists processes, as nvidia-smi --query-compute-apps does, and not GPUs; log with "
               "'nvidia-smi --query-gpu' or 'gpugauge monitor'";
    return NULL;
}

/* Without a preview, the headings are taken at their word. */
static LogColumns *columns_new(Header *header, const LogPreview *preview, guint gpu_count)
{
    LogHeadings *all = &header->all;
    LogColumns *columns = g_new0(LogColumns, 1);
    columns->unused = g_ptr_array_new_with_free_func(g_free);
    columns->remarks = g_ptr_array_new_with_free_func(g_free);
    columns->refusal = find_refusal(header);
    columns->has_entities = header->has_entities;
    columns->has_rows = preview && preview->rows > 0;
    columns->turns.count = 1;
    columns->has_only_units = true;
    for (size_t i = 0; i < all->count; i++)
        columns->has_only_units &=
            !is_reading(all->headings[i].field) || log_unit_find(all->names[i]);
    if (columns->has_rows)
        log_evidence_correct(all, preview, columns->remarks);
    settle_plain_beside_numbered(all);
    drop_other_numbers(all);
    number_repeats(all);
    drop_hosts_memory(all);
    columns->gpus = list_gpus(all);
    for (guint i = 0; i < columns->gpus->len; i++)
        bind(header, columns->gpus->len == 1, &g_array_index(columns->gpus, GpuColumns, i));
    list_unused(all, columns);
    columns->has_readings = has_reading(header);
    columns->is_monitors = has_name(header, "loadavg") && has_name(header, "processes");
    if (!preview || preview->rows == 0)
        return columns;

    const GpuColumns *first = &g_array_index(columns->gpus, GpuColumns, 0);
    columns->splits_seconds = preview->splits_seconds;
    if (first->index < 0)
        columns->turns = log_evidence_turns(&first->layout, preview, gpu_count);
    if (columns->turns.count > 1 && gpu_count == 0)
        g_ptr_array_add(
            columns->remarks,
            g_strdup_printf("rows name no GPU, and are read as %u GPUs that take turns; "
                            "if that is wrong, give --gpu-count",
                            columns->turns.count));
    columns->has_time_lines = log_evidence_times_each_round(&first->layout, preview);
    for (guint i = 0; i < columns->gpus->len && columns->has_time_lines; i++)
        g_array_index(columns->gpus, GpuColumns, i).layout.cell[FIELD_TIMESTAMP] =
            COLUMNS_STATED_TIME_CELL;
    return columns;
}

void log_columns_free(LogColumns *columns)
{
    g_array_unref(columns->gpus);
    g_ptr_array_unref(columns->unused);
    g_ptr_array_unref(columns->remarks);
    g_free(columns);
}

static LogPreview *preview_of(CsvReader *reader, const Header *header)
{
    return log_preview_read(reader, header->separator, header->all.count, !header->all.are_users,
                            has_times(header));
}

LogColumns *log_columns_from_header(CsvReader *reader, const CsvLine *line, CsvRow *cells,
                                    const LogHints *hints)
{
    g_autoptr(Header) header = header_from_line(line, cells);
    if (!header)
        return NULL;
    g_autoptr(Header) whole = header_new((Slice[]){header->line}, 1);
    g_autoptr(LogPreview) preview = preview_of(reader, header);
    /* "GPU Power" may be one heading or two. */
    if (preview->rows == 0 && header->separator == ' ' && has_reading(whole)) {
        whole->separator = ',';
        g_autoptr(LogPreview) narrow = preview_of(reader, whole);
        return columns_new(whole, narrow, hints->gpu_count);
    }
    return columns_new(header, preview, hints->gpu_count);
}

/* Rows that have another separator split at blanks too, as between a date and a time. */
static bool holds_separator(const LogPreview *preview)
{
    for (size_t i = 0; i < preview->width; i++)
        if (strpbrk(log_preview_cell(preview, 0, i).at, ",;|"))
            return true;
    return false;
}

LogColumns *log_columns_from_hints(CsvReader *reader, const LogHints *hints)
{
    g_autoptr(Header) header = header_from_list(hints->columns);
    header->all.are_users = true;
    for (const char *separator = LOG_SEPARATORS; *separator; separator++) {
        header->separator = *separator;
        g_autoptr(LogPreview) preview = preview_of(reader, header);
        if (preview->rows > 0 && (*separator != ' ' || !holds_separator(preview)))
            return columns_new(header, preview, hints->gpu_count);
    }
    header->separator = 0;
    return columns_new(header, NULL, 0);
}

LogColumns *log_columns_from_monitor_row(const CsvLine *line, CsvRow *cells)
{
    static const char SCRIPT_NAMES[] =
        "timestamp,index,name,memused,,gpuutil,,temp,power,pclk,,,cpuusage,,processes";
    static const char OWN_NAMES[] = ",unixtime,host,uuid,energyj,throttlereasons,elapseds";
    enum { PROCESSES = 14, SCRIPT_CELLS = 15, OWN_CELLS = 21 };
    csv_split(line, ',', cells);
    if (cells->count != SCRIPT_CELLS && cells->count != OWN_CELLS)
        return NULL;
    /* nvidia-smi puts a space after each comma, and slashes in its dates. */
    Slice stamp = cells->cell[0], list = cells->cell[PROCESSES];
    Moment moment;
    if (!date_parse(stamp, DATE_ORDER_UNKNOWN, &moment) || !memchr(stamp.at, '-', stamp.length) ||
        !(slice_is(list, "none") || memchr(list.at, ',', list.length) ||
          (list.length == 0 && cells->count == OWN_CELLS)))
        return NULL;
    g_autofree char *names =
        g_strconcat(SCRIPT_NAMES, cells->count == OWN_CELLS ? OWN_NAMES : "", NULL);
    return log_columns_from_names(names);
}

LogColumns *log_columns_from_names(const char *names)
{
    g_autoptr(Header) header = header_from_list(names);
    header->separator = ',';
    return columns_new(header, NULL, 0);
}

bool log_line_is_header(const CsvLine *line, CsvRow *cells)
{
    g_autoptr(Header) header = header_from_line(line, cells);
    return header && header->all.count > 1 && has_reading(header);
}

bool log_names_have_reading(const char *names)
{
    g_autoptr(Header) header = header_from_list(names);
    return has_reading(header);
}

bool log_layout_from_names(const char *names, LogLayout *layout)
{
    g_autoptr(Header) header = header_from_list(names);
    for (Heading *heading = header->all.headings;
         heading < header->all.headings + header->all.count; heading++)
        if (heading->traits & HEADING_UNSURE && heading->field != FIELD_COUNTER &&
            heading->field != FIELD_UNIX_TIME)
            *heading = HEADING_NONE;
    g_autoptr(LogColumns) columns = columns_new(header, NULL, 0);
    *layout = g_array_index(columns->gpus, GpuColumns, 0).layout;
    return has_reading(header) && columns->gpus->len == 1;
}
