/* Finds a column by its heading. Letter case, spacing and punctuation do not matter, and nor does a
 * unit at the end, as in "Rack 1 (kW)" and "rack_1_kw". */
#pragma once

#include "base/slice.h"
#include "base/units.h"

typedef struct {
    int cell;      /* -1 if there is none */
    bool is_twice; /* another cell fits as well */
    Label unit;    /* "" if the heading has none */
} ColumnPosition;

/* `names` have bars between them, the preferred one first. */
ColumnPosition table_heading_find(const char *names, bool may_have_unit, const Slice *headings,
                                  size_t count);

bool table_heading_is(const char *names, const char *heading);

/* Gives the place the unit in a cell such as "kW" or "[kW]", if it is one that is known. */
void table_heading_take_unit(Slice cell, ColumnPosition *place);
