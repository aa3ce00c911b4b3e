/* Summaries as JSON. One that has no values is null. */
#pragma once

#include "optimize/stats.h"
#include "render/json.h"

json_t *stats_view_spread(const Spread *spread);
json_t *stats_view_estimate(Estimate estimate);
