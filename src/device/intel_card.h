/* One Intel GPU's files in sysfs, under i915 or xe. */
#pragma once

#include "device/drm_card.h"
#include "device/rate.h"

enum { INTEL_REASON_COUNT = 12 };

typedef enum {
    INTEL_RUNTIME_STATUS,
    INTEL_CLOCK,
    INTEL_TOP_CLOCK,
    INTEL_THROTTLED,
    INTEL_MEM_TOTAL,
    INTEL_MEM_FREE,
    INTEL_FAN_RPM,
    INTEL_ENERGY,
    INTEL_PACKAGE_ENERGY,
    INTEL_TEMP,
    INTEL_MEM_TEMP,
    INTEL_FIRST_CAP,
    INTEL_FIRST_REASON = INTEL_FIRST_CAP + 4,
    INTEL_FILE_COUNT = INTEL_FIRST_REASON + INTEL_REASON_COUNT
} IntelFile;

typedef struct {
    const DrmCard *drm;
    int fds[INTEL_FILE_COUNT]; /* -1 for a file that it lacks */
    bool vanished;
    IntelFile counter; /* the one in use, or INTEL_FILE_COUNT until one has counted */
    Rate power;
} IntelCard;

/* Opens the files, without reading a sensor. */
void intel_card_open(IntelCard *card, const DrmCard *drm);
void intel_card_close(IntelCard *card);

void intel_card_identify(const IntelCard *card, GpuInfo *info);

/* Reads all that does not come from the processes. */
void intel_card_read(IntelCard *card, MetricSet wanted, GpuInfo *info, Reading *reading);
