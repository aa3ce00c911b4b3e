/* A table for people. Cells are added left to right, and a full row starts the next one.
 * Control characters in a cell are shown, not obeyed. */
#pragma once

#include "base/units.h"
#include "render/style.h"

typedef enum {
    COLUMN_LEFT = 0,
    COLUMN_RIGHT = 1,
    COLUMN_OPTIONAL = 2, /* left out when every cell is empty or "-" */
} ColumnFlags;

typedef struct {
    const char *title; /* NULL in every column: the table has no heading */
    ColumnFlags flags;
} Column;

typedef struct Table Table;

/* `columns` must outlive the table. */
Table *table_new(const Column *columns, size_t count);
void table_free(Table *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Table, table_free)

void table_add(Table *table, const char *format, ...) G_GNUC_PRINTF(2, 3);
void table_add_label(Table *table, Label label);

/* Styles the cell that was added last. */
void table_style(Table *table, Style style);

/* Prints nothing if there are no rows. */
void table_print(const Table *table, FILE *out);
