/* Sends one row of the store, for upload.c alone. */
#pragma once

#include "commands/collect/shared.h"
#include "commands/collect/workplace.h"

bool upload_profile(Shared *shared, const Workplace *workplace, const json_t *row, GError **error);
bool upload_trace(Shared *shared, const Workplace *workplace, const json_t *row, GError **error);
bool upload_simulation(Shared *shared, const Workplace *workplace, const json_t *row,
                       GError **error);

/* A filter for the row, which no longer matches once it has been replaced. */
json_t *upload_row_filter(const json_t *row);
