/* Completed results as tables. */
#pragma once

#include "render/json.h"
#include "render/table.h"

/* `name` is "profiles", "kernels", "traces" or "simulations"; or NULL for all but the kernels.
 * False if there is no row. */
bool results_view_print(const json_t *results, const char *name, TableFormat format, FILE *out);

/* The cycles of each simulation on a line, and nothing else. */
void results_view_print_cycles(const json_t *results, FILE *out);
