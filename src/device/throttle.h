/* Why a GPU's clock is below its highest, for every vendor. */
#pragma once

#include <glib.h>

/* The first nine have NVML's values, which nvidia-smi also prints. */
typedef enum {
    THROTTLE_IDLE = 0x1,
    THROTTLE_APP_CLOCKS = 0x2,
    THROTTLE_POWER_CAP = 0x4,
    THROTTLE_HW_SLOWDOWN = 0x8,
    THROTTLE_SYNC_BOOST = 0x10,
    THROTTLE_THERMAL = 0x20,
    THROTTLE_HW_THERMAL = 0x40,
    THROTTLE_POWER_BRAKE = 0x80,
    THROTTLE_DISPLAY = 0x100,
    THROTTLE_CURRENT = 0x200,
} Throttle;

enum {
    THROTTLE_NVML = 0x1ff,
    THROTTLE_HEAT = THROTTLE_THERMAL | THROTTLE_HW_THERMAL,
    /* The reasons that hold back a GPU which has work to do, as against settings and idleness. */
    THROTTLE_SLOWING = THROTTLE_HEAT | THROTTLE_POWER_CAP | THROTTLE_HW_SLOWDOWN |
                       THROTTLE_POWER_BRAKE | THROTTLE_CURRENT,
};

#define THROTTLE_REASON_COUNT 10

/* The name of reason 1 << bit, as logs and JSON spell it. */
extern const char *const THROTTLE_NAMES[THROTTLE_REASON_COUNT];

/* Appends the names with `separator` between them, or "none". */
void throttle_append(GString *out, unsigned mask, const char *separator);
