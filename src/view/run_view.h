/* The result of repeats of one job. */
#pragma once

#include "measure/series.h"
#include "render/json.h"

/* Each is unknown if it was not given. */
typedef struct {
    double price_per_kwh;
    double carbon_g_per_kwh;
} Tariff;

void run_view_print(const Series *series, char **argv, Tariff tariff, FILE *out);
json_t *run_view_json(const Series *series, char **argv, Tariff tariff);

/* What the total energy is the energy of, in words. */
Label run_view_coverage(const Series *series);
