#include "job/progress_tables.h"

#include "base/slice.h"

/* Commas, brackets and quotes are those of LAMMPS's yaml style. */
static Slice next_cell(const char **at)
{
    static const char SEPARATORS[] = " \t,'";
    for (;;) {
        *at += strspn(*at, " \t,'[]");
        Slice cell = {*at, strcspn(*at, SEPARATORS)};
        *at += cell.length;
        if (!slice_is(cell, "-") && !slice_is(cell, "keywords:"))
            return cell;
    }
}

static bool is_number(Slice cell)
{
    char *end;
    g_ascii_strtod(cell.at, &end);
    return end == slice_end(cell);
}

static void read_heading(ProgressTable *table, const char *line)
{
    unsigned columns = 0, step_column = G_MAXUINT;
    bool is_gromacs = false;
    for (Slice cell; (cell = next_cell(&line)).length > 0; columns++) {
        if (!g_ascii_isalpha(cell.at[0]) || slice_end(cell)[-1] == ':')
            return;
        if (slice_equal(cell, slice_of("Step")))
            step_column = columns;
        is_gromacs |= step_column == 0 && columns == 1 && slice_is(cell, "Time");
    }
    if (columns == 0 || (step_column > columns && !table->awaits_heading))
        return;
    *table = (ProgressTable){columns, MIN(step_column, columns),
                             .is_gromacs = is_gromacs && columns <= 3 && !table->awaits_heading};
}

static bool read_row(const ProgressTable *table, const char *line, double *step)
{
    unsigned column = 0;
    for (Slice cell; (cell = next_cell(&line)).length > 0; column++) {
        if (column == table->columns || !is_number(cell))
            return false;
        if (column != table->step_column)
            continue;
        if (cell.length > 15 || strspn(cell.at, G_CSET_DIGITS) != cell.length)
            return false;
        *step = g_ascii_strtod(cell.at, NULL);
    }
    return column == table->columns;
}

bool progress_table_read(ProgressTable *table, const char *line, Sighting *sighting)
{
    double step = 1;
    if (table->columns > 0 && read_row(table, line, &step)) {
        sighting->format = table->is_gromacs ? FORMAT_GROMACS : FORMAT_LAMMPS;
        sighting->count = step;
        sighting->end = END_SHOWN;
        sighting->is_increment = table->step_column == table->columns;
        return true;
    }
    if (g_str_has_prefix(line, "Per MPI rank memory") ||
        g_str_has_prefix(line, "Memory usage per processor"))
        *table = (ProgressTable){.awaits_heading = true};
    else if (g_str_has_prefix(line, "Loop time of"))
        *table = (ProgressTable){0};
    else if (table->awaits_heading || strstr(line, "Step"))
        read_heading(table, line);
    return false;
}
