/* Finds columns by name, whatever their letter case, spacing and punctuation, and with or without
 * a unit as in "Rack 1 (kW)" and "rack_1_kw". */
#pragma once

#include "base/slice.h"
#include "base/units.h"

typedef enum {
    CELL_TEXT,
    CELL_WHOLE, /* so "1,410" and "1.410" have thousands marks */
    CELL_NUMBER,
    CELL_TIME,
} CellKind;

typedef struct {
    const char *names; /* with bars between them, the preferred one first */
    CellKind kind;
    bool optional;
} TableField;

typedef struct {
    int cell;      /* -1 if there is none */
    bool is_twice; /* another cell fits as well */
    Label unit;    /* "" if the heading has none */
} ColumnPosition;

ColumnPosition find_column(const TableField *column, const Slice *headings, size_t count);

/* Gives the place the unit in a cell such as "kW" or "[kW]", if it is one that is known. */
void take_unit(Slice cell, ColumnPosition *place);
