/* The tables of LAMMPS and GROMACS, whose rows are only numbers under a heading. */
#pragma once

#include "job/progress_sighting.h"

/* Begin with zeros. */
typedef struct {
    unsigned columns;     /* 0 outside a table */
    unsigned step_column; /* `columns` if there is none, and so rows are counted */
    bool awaits_heading, is_gromacs;
} ProgressTable;

/* Takes each whole line, without a launcher's label. For a row, it sets the format and count. */
bool progress_table_read(ProgressTable *table, const char *line, Sighting *sighting);
