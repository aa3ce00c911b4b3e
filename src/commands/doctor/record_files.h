/* The files of /sys that a record holds, as surveys. Each call is named by the file's path. Only
 * listed names are read, so no serial number is. */
#pragma once

#include "commands/doctor/record_survey.h"
#include "device/gpus.h"

/* Of an AMD or Intel GPU, from /sys/class/drm/cardN. */
GPtrArray *record_card_files(const Gpu *gpu, const char *sysroot);

/* Of the host's meters, from /sys. */
GPtrArray *record_meter_files(const char *sysroot);
