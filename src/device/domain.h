/* Power domains: which GPUs one sensor covers. A total adds each domain once, and a cap is set on a
 * domain. Most GPUs are a domain of their own; the two dies of an MI250X are one. */
#pragma once

#include "device/gpus.h"

/* The GPU that has the power sensor, energy counter and power cap that cover `gpu`. That is `gpu`
 * itself unless another holds them. */
Gpu *domain_sensor_gpu(const Gpu *gpu);

/* Whether one sensor covers both. A GPU shares a domain with itself. */
bool domain_is_same(const Gpu *one, const Gpu *other);

/* The GPUs in `list` and the rest of their domains, by index. The list does not own them. */
GPtrArray *domain_complete(const GPtrArray *list);
