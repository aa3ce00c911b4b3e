#include "commands/study/gpu_log.h"

#include "logs/log_cells.h"
#include "logs/log_set.h"
#include "tabular/database.h"

enum { MOST_OPEN = 32 };

/* Power and the index come first, since a table that has nothing else is read more quickly. */
static const int FIELDS[] = {LOG_POWER,           FIELD_INDEX,     FIELD_POWER_INSTANT,
                             FIELD_POWER_AVERAGE, FIELD_COUNTER,   FIELD_TIMESTAMP,
                             FIELD_DATE,          FIELD_UNIX_TIME, FIELD_ID,
                             FIELD_HOST,          FIELD_ELAPSED};

struct GpuLogs {
    const StudyRequest *request;
    GArray *notes;
    GHashTable *databases; /* by path */

    /* The table that is being read. */
    GpuTally *tally;
    LogCells parser;
    CsvRow cells;
    LogRow bare_row; /* has nothing but what is put in for each row */
    bool is_bare;
};

GpuLogs *gpu_logs_new(const StudyRequest *request, GArray *notes)
{
    GpuLogs *logs = g_new0(GpuLogs, 1);
    logs->request = request;
    logs->notes = notes;
    logs->databases =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)database_free);
    logs->bare_row = (LogRow){
        .sample.time.time_s = NAN, .host = SLICE_EMPTY, .id = SLICE_EMPTY, .name = SLICE_EMPTY};
    return logs;
}

void gpu_logs_free(GpuLogs *logs)
{
    g_hash_table_unref(logs->databases);
    g_free(logs);
}

/* Spares numbers the way through text. False if they are not numbers, or not plausible ones. */
static bool take_bare_row(GpuLogs *logs, int count, sqlite3_value **values)
{
    int type = sqlite3_value_type(values[0]);
    if ((type != SQLITE_FLOAT && type != SQLITE_INTEGER) ||
        (count > 1 && sqlite3_value_type(values[1]) != SQLITE_INTEGER))
        return false;
    double power_w = sqlite3_value_double(values[0]) * logs->parser.layout.scale[LOG_POWER];
    if (!(power_w >= LOG_QUANTITIES[LOG_POWER].least && power_w <= LOG_QUANTITIES[LOG_POWER].most))
        return false;
    logs->bare_row.sample.value[LOG_POWER] = power_w;
    logs->bare_row.index = count > 1 ? sqlite3_value_int(values[1]) : -1;
    gpu_tally_add(logs->tally, &logs->bare_row);
    return true;
}

/* SQLite hands rows to an aggregate function in half the time that stepping through them takes. */
static void take_row(sqlite3_context *context, int count, sqlite3_value **values)
{
    GpuLogs *logs = sqlite3_user_data(context);
    if (logs->is_bare && take_bare_row(logs, count, values))
        return;
    logs->cells.count = (size_t)count;
    for (int i = 0; i < count; i++) {
        const char *text = (const char *)sqlite3_value_text(values[i]) ?: "";
        logs->cells.cell[i] = slice_trimmed(text, text + strlen(text));
    }
    LogRow row = {.sample.origin.stated_interval_s = NAN};
    CellsStatus status = log_cells_parse(&logs->parser, &logs->cells, &row);
    if (status == CELLS_GOOD)
        gpu_tally_add(logs->tally, &row);
    else if (status != CELLS_BAD)
        sqlite3_result_error(context, logs->parser.problem, -1);
    else if (logs->tally->bad_rows++ == 0)
        logs->tally->first_bad = g_strdup(logs->parser.problem);
}

static void end_rows(sqlite3_context *context)
{
    sqlite3_result_null(context);
}

static Database *find_database(GpuLogs *logs, const char *path, GError **error)
{
    Database *database = g_hash_table_lookup(logs->databases, path);
    if (database || !(database = database_open(path, error)))
        return database;
    if (g_hash_table_size(logs->databases) == MOST_OPEN)
        g_hash_table_remove_all(logs->databases);
    g_hash_table_insert(logs->databases, database->path, database);
    sqlite3_create_function(database->db, "take_row", -1, SQLITE_UTF8, logs, NULL, take_row,
                            end_rows);
    return database;
}

static void append_name(GString *names, const char *name)
{
    g_autofree char *plain = g_strdelimit(g_strdup(name), ",", ' ');
    g_string_append_printf(names, "%s,", plain);
}

/* Sets the parser up for the columns that matter, and gives the call that passes them to it. NULL
 * if none holds power. */
static char *choose_columns(GpuLogs *logs, sqlite3_stmt *all)
{
    g_autoptr(GString) names = g_string_new(""), call = g_string_new("take_row(");
    for (int i = 0; i < sqlite3_column_count(all); i++)
        append_name(names, sqlite3_column_name(all, i));
    LogLayout whole;
    if (!log_layout_from_names(names->str, &whole))
        return NULL;
    g_string_truncate(names, 0);
    logs->is_bare = whole.cell[LOG_POWER] >= 0;
    for (size_t i = 0; i < G_N_ELEMENTS(FIELDS); i++) {
        if (whole.cell[FIELDS[i]] < 0)
            continue;
        const char *name = sqlite3_column_name(all, whole.cell[FIELDS[i]]);
        char *quoted = sqlite3_mprintf("%s\"%w\"", names->len ? ", " : "", name);
        g_string_append(call, quoted);
        sqlite3_free(quoted);
        append_name(names, name);
        logs->is_bare &= FIELDS[i] == LOG_POWER || FIELDS[i] == FIELD_INDEX;
    }
    g_string_truncate(names, names->len - (names->len > 0));
    LogHints hints = logs->request->gpu_hints;
    hints.decimal_mark = '.';
    log_cells_init(&logs->parser, &hints);
    return log_layout_from_names(names->str, &logs->parser.layout)
               ? g_strconcat(call->str, ")", NULL)
               : NULL;
}

static bool read_table(GpuLogs *logs, const char *path, const char *table, GError **error)
{
    Database *database = find_database(logs, path, error);
    g_autoptr(sqlite3_stmt) all = database ? database_select(database, "*", table, error) : NULL;
    if (!all)
        return false;
    g_autofree char *call = choose_columns(logs, all);
    if (!call)
        return error_fail(error, "%s, table %s has no column 'power' or 'pwr'", path, table);
    g_autoptr(sqlite3_stmt) query = database_select(database, call, table, error);
    return query && (sqlite3_step(query) == SQLITE_ROW || database_fail(database, error));
}

static bool read_text(GpuTally *tally, char *path, GError **error)
{
    LogHints hints = tally->request->gpu_hints;
    hints.dates_matter = tally->cuts_to_job;
    char *paths[] = {path, NULL};
    g_autoptr(LogSet) set = log_set_open(paths, &hints, error);
    if (!set)
        return false;
    GError *failure = NULL;
    for (const LogRow *row; !tally->is_overfull && (row = log_set_next(set, &failure));)
        gpu_tally_add(tally, row);
    tally->bad_rows = log_set_report(set)->bad_rows;
    tally->first_bad = g_strdup(log_set_report(set)->first_bad_cause);
    if (failure)
        g_propagate_error(error, failure);
    return !failure;
}

bool gpu_logs_read(GpuLogs *logs, const JobGroup *group, const StudyJob *job, NodeUse *use,
                   GError **error)
{
    const char *path = job->gpu_log;
    bool is_table = g_hash_table_contains(logs->databases, path) || database_is_at(path);
    Label table = units_label("clock_limit_%.0f", group->clock_mhz);
    g_autofree char *name =
        is_table ? g_strdup_printf("%s, table %s", path, table.text) : g_strdup(path);
    g_auto(GpuTally) tally = {.request = logs->request,
                              .job = job,
                              .window = group->window,
                              .cuts_to_job = job->shares_gpu_log && !is_table};
    logs->tally = &tally;
    bool is_read = is_table ? read_table(logs, path, table.text, error)
                            : read_text(&tally, job->gpu_log, error);
    logs->tally = NULL;
    return is_read && gpu_tally_finish(&tally, name, use, logs->notes, error);
}
