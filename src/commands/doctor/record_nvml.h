/* NVML's calls for a record, each as the driver answers it. None changes a setting. */
#pragma once

#include "commands/doctor/record_survey.h"
#include "commands/doctor/record_trace.h"

/* Loads and starts the library, and gives the entries of the calls that concern no GPU. NULL if
 * there is no library. */
json_t *record_nvml_start(void);

/* Given those entries, ends the use of the library, unless a call is still stuck in it. */
void record_nvml_stop(json_t *entries);

/* The calls for an NVIDIA GPU, as a survey. */
GPtrArray *record_nvml_calls(const Gpu *gpu);

/* Reads that GPU's counter and each of its power sensors, once its survey has run. */
void record_nvml_read_energy(const GPtrArray *calls, EnergyRow *row);
