/* What gpugauge takes for granted of a machine, held against a record of it. */
#pragma once

#include "render/json.h"

/* A list of {"subject", "name", "assumption", "holds", "found"}. The last two are null where the
 * record cannot tell. */
json_t *record_check_assumptions(const json_t *record);

/* A phase's power, by the sensor that sees most of the time. */
double record_gpu_power_w(const json_t *phase);
