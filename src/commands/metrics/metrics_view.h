/* The metric table itself: what can be read, in which unit, and from where. */
#pragma once

#include "render/json.h"
#include "render/table.h"

void metrics_view_print(TableFormat format, FILE *out);
json_t *metrics_view_json(void);
