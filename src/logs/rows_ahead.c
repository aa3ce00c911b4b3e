#include "logs/rows_ahead.h"

#include "base/prefetch.h"

enum { MOST_ROWS = 16000, MOST_ROWS_WITH_FIELDS = 4000 };

typedef struct {
    Slice line, last_cell;
    double wall_s; /* what it left in the parser's last_wall_s, or NAN */
    LogRow row;
} ParsedRow;

/* The good rows of one piece. */
typedef struct {
    LogCells assumed; /* the parser as it was when the piece was begun */
    LogCells parser;
    CsvRow cells;
    size_t count, room;
    ParsedRow rows[MOST_ROWS];
    LogFields fields[MOST_ROWS_WITH_FIELDS];
} Batch;

struct RowsAhead {
    CsvReader *csv;
    LogCells *parser;
    const bool *is_wanted;
    Batch *ready, *filling; /* NULL in a short log */
    const ParsedRow *next, *end;
    guint64 sure_line; /* the parser is known to be as assumed when it comes to this one */
};

static bool same_value(double a, double b)
{
    return a == b || (!known(a) && !known(b));
}

/* Compares what a parser learns from rows. */
static bool has_learnt_the_same(const LogCells *a, const LogCells *b)
{
    return a->decimal_mark == b->decimal_mark && a->date_order == b->date_order &&
           same_value(a->zone_s, b->zone_s);
}

static bool has_same_layout(const LogLayout *a, const LogLayout *b)
{
    for (int field = 0; field < FIELD_NUMBER_COUNT; field++)
        if (a->cell[field] >= 0 && !same_value(a->scale[field], b->scale[field]))
            return false;
    EACH_FIELD (metric, a->further.metrics)
        if (a->further.cell[metric] != b->further.cell[metric])
            return false;
    return a->separator == b->separator && a->width == b->width &&
           a->has_reasons == b->has_reasons && a->further.metrics == b->further.metrics &&
           memcmp(a->cell, b->cell, sizeof a->cell) == 0;
}

static bool parses_alike(const LogCells *a, const LogCells *b)
{
    return has_learnt_the_same(a, b) && a->searched_for_mark == b->searched_for_mark &&
           same_value(a->lone_day_s, b->lone_day_s) && has_same_layout(&a->layout, &b->layout);
}

static bool parse_line(const CsvLine *line, void *data)
{
    Batch *batch = data;
    LogCells *parser = &batch->parser;
    ParsedRow *parsed = &batch->rows[batch->count];
    LogSample *sample = &parsed->row.sample;
    prefetch_to_write(parsed, sizeof *parsed);
    parser->last_wall_s = NAN;
    csv_split(line, parser->layout.separator, &batch->cells);
    CellsStatus status = log_cells_parse(parser, &batch->cells, &parsed->row);
    if (!has_learnt_the_same(parser, &batch->assumed))
        return false;
    if (status != CELLS_GOOD)
        return status == CELLS_BAD;
    /* A bare time of day is read by the row before it. */
    if (!sample->time.has_date && log_layout_has_time(&parser->layout))
        return false;
    parsed->line = line->text;
    parsed->last_cell = batch->cells.cell[parser->layout.width - 1];
    parsed->wall_s = parser->last_wall_s;
    if (sample->fields)
        sample->fields = memcpy(&batch->fields[batch->count], sample->fields, sizeof(LogFields));
    return ++batch->count < batch->room;
}

static void *change_piece(bool is_reading_ahead, void *data)
{
    RowsAhead *ahead = data;
    Batch *ready = ahead->filling, *batch = ahead->ready;
    ahead->ready = ready;
    ahead->filling = batch;
    ahead->next = ready ? ready->rows : NULL;
    ahead->end = ready ? ready->rows + ready->count : NULL;
    ahead->sure_line = 0;
    if (batch)
        batch->count = 0;
    if (!is_reading_ahead || !*ahead->is_wanted || !ahead->parser->layout.separator)
        return NULL;

    if (!batch)
        ahead->filling = batch = g_new(Batch, 1);
    batch->count = 0;
    batch->assumed = batch->parser = *ahead->parser;
    batch->room = batch->parser.layout.further.metrics ? MOST_ROWS_WITH_FIELDS : MOST_ROWS;
    return batch;
}

RowsAhead *rows_ahead_new(CsvReader *csv, LogCells *parser, const bool *is_wanted)
{
    RowsAhead *ahead = g_new(RowsAhead, 1);
    *ahead = (RowsAhead){.csv = csv, .parser = parser, .is_wanted = is_wanted};
    csv_reader_share(csv, (CsvSharer){change_piece, parse_line, ahead});
    return ahead;
}

void rows_ahead_free(RowsAhead *ahead)
{
    g_free(ahead->ready);
    g_free(ahead->filling);
    g_free(ahead);
}

bool rows_ahead_take(RowsAhead *ahead, const CsvLine *line, CsvRow *cells, LogRow *row)
{
    while (ahead->next != ahead->end && ahead->next->line.at < line->text.at)
        ahead->next++;
    const ParsedRow *parsed = ahead->next;
    if (parsed == ahead->end || parsed->line.at != line->text.at)
        return false;
    LogCells *parser = ahead->parser;
    if (line->number != ahead->sure_line && !parses_alike(parser, &ahead->ready->assumed)) {
        ahead->next = ahead->end;
        return false;
    }
    if (++ahead->next != ahead->end)
        csv_reader_foresee(ahead->csv, ahead->next->line);
    ahead->sure_line = line->number + 1;
    prefetch_to_read(parsed, sizeof *parsed);
    *row = parsed->row;
    cells->cell[parser->layout.width - 1] = parsed->last_cell;
    parser->last_wall_s = known(parsed->wall_s) ? parsed->wall_s : parser->last_wall_s;
    return true;
}
