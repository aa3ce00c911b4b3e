/* gpugauge's readings beside those of nvidia-smi. */
#pragma once

#include "render/json.h"

/* Runs nvidia-smi once, between two readings of a list of Gpu. Gives how that went: "ok", "absent",
 * "failed" or "hung". `objects` has an object for each GPU, and those that nvidia-smi listed get
 * "nvidia_smi". Call signals_capture first. */
const char *record_compare_smi(const GPtrArray *gpus, json_t *objects);
