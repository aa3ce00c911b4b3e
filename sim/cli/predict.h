/* What the predictions of a workload and of a scripted job share. */
#pragma once

#include "model/gpu.h"

#include <jansson.h>

/* A setting that is unknown stays as the GPU has it, except that no lock is left. */
typedef struct {
    double ceiling_mhz, cap_w;
} FixedSetting;

typedef struct {
    Operation operation;
    double speed;
} Running;

Config predict_config(SimGpu *gpu);

/* How the GPU runs with that load alone, or with none if it is NULL. */
Running predict_running(const Config *config, FixedSetting setting, bool has_context,
                        const Load *load);

/* The `baseline`, `clocks` and `caps` of such a GPU. `predict` adds the cost of each to `object`.
 */
typedef void (*Predict)(void *data, FixedSetting setting, json_t *object);
json_t *predict_settings(const Config *config, bool has_caps, Predict predict, void *data);
