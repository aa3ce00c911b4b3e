/* The NVIDIA GPUs in a file from 'gpugauge doctor --record', as settings. */
#pragma once

#include "base/error.h"
#include "render/json.h"

/* It is an error if the file has no NVIDIA GPU that answered. */
json_t *recorded_load(const char *path, GError **error);

/* Of those GPUs. Beyond the last, they repeat. */
unsigned recorded_gpu_count(const json_t *record);
const json_t *recorded_gpu(const json_t *record, unsigned index);

unsigned recorded_pci_id(const json_t *gpu);

/* Adds a setting for each thing that the record shows. The list takes the strings. */
void recorded_add_settings(const json_t *record, const json_t *gpu, GPtrArray *settings);
