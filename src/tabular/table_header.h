/* Finds columns by name, whatever their letter case, spacing and punctuation, and with or without
 * a unit as in "Rack 1 (kW)" and "rack_1_kw". */
#pragma once

#include "base/slice.h"
#include "base/units.h"

typedef enum {
    SHEET_TEXT,
    SHEET_WHOLE, /* so "1,410" and "1.410" have thousands marks */
    SHEET_NUMBER,
    SHEET_TIME,
} SheetKind;

typedef struct {
    const char *names; /* with bars between them, the preferred one first */
    SheetKind kind;
    bool optional;
} SheetColumn;

typedef struct {
    int cell;      /* -1 if there is none */
    bool is_twice; /* another cell fits as well */
    Label unit;    /* "" if the heading has none */
} SheetPlace;

SheetPlace sheet_header_find(const SheetColumn *column, const Slice *headings, size_t count);

/* Gives the place the unit in a cell such as "kW" or "[kW]", if it is one that is known. */
void sheet_header_take_unit(Slice cell, SheetPlace *place);
