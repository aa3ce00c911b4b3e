/* What is printed of a record. */
#pragma once

#include "render/json.h"

#include <stdbool.h>

void record_print(const json_t *record, const char *path, bool as_json, FILE *out);
