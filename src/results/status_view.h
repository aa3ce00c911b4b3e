/* The present state of a list of GPUs. */
#pragma once

#include "device/gpus.h"
#include "render/json.h"

void status_view_print(const Gpus *gpus, const GPtrArray *list, FILE *out);
json_t *status_view_json(const Gpus *gpus, const GPtrArray *list);

/* {"index", "uuid", "name"}, for others to add to. */
json_t *status_view_identity(const Gpu *gpu);

/* "NVIDIA driver 590.48, CUDA 13.1" */
char *status_view_driver(const Vendor *vendor);

/* Says on stderr why there is no GPU, or why a vendor's are missing, and what to do. */
void status_view_explain(const Gpus *gpus);
