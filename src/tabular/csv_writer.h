/* Cells of a CSV line. Each function appends the cell and a comma; csv_end_row ends the line. */
#pragma once

#include <glib.h>

/* Unknown is an empty cell. */
void csv_put_number(GString *out, double value, int decimals);

/* The same text without the comma, for a part of a cell. `decimals` is at most 9. */
void csv_append_number(GString *out, double value, int decimals);

void csv_append_text(GString *out, const char *text);

/* Quoted where it must be. Text that a spreadsheet would run as a formula gets an apostrophe. */
void csv_put_text(GString *out, const char *text);

void csv_end_row(GString *out);
