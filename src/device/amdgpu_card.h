/* One AMD GPU's files in sysfs. */
#pragma once

#include "device/drm_card.h"

typedef enum {
    CARD_RUNTIME_STATUS,
    CARD_VRAM_USED,
    CARD_VRAM_TOTAL,
    CARD_GTT_USED,
    CARD_GTT_TOTAL,
    CARD_BUSY,
    CARD_MEM_BUSY,
    CARD_METRICS,
    CARD_SCLK_LEVELS,
    CARD_MCLK_LEVELS,
    CARD_POWER_INPUT,
    CARD_POWER_AVERAGE,
    CARD_POWER_CAP,
    CARD_SCLK,
    CARD_MCLK,
    CARD_FAN_RPM,
    CARD_FAN_PWM,
    CARD_VIDEO_BUSY,
    CARD_TEMP,
    CARD_MEM_TEMP,
    CARD_FILE_COUNT
} CardFile;

typedef struct {
    const DrmCard *drm;
    int fds[CARD_FILE_COUNT]; /* -1 for a file that it lacks */
    const Reading *reading;   /* the one under way */
    bool refused, vanished;   /* of the reading under way: what its errors showed */
} AmdgpuCard;

/* Opens the files, without reading a sensor. */
void amdgpu_card_open(AmdgpuCard *card);
void amdgpu_card_close(AmdgpuCard *card);

void amdgpu_card_identify(const AmdgpuCard *card, GpuInfo *info);

/* Reads all but the processes. */
void amdgpu_card_read(AmdgpuCard *card, MetricSet wanted, GpuInfo *info, Reading *reading);
