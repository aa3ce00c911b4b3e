/* Why a GPU's clock is below its highest, for every vendor. */
#pragma once

#include <glib.h>

/* Those in THROTTLE_NVML have NVML's values, which nvidia-smi also prints. The others' values may
 * change, so what gpugauge writes has the names. */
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
    THROTTLE_BOARD_LIMIT = 0x200,
    THROTTLE_RELIABILITY = 0x400,
    THROTTLE_CURRENT = 0x800,
} Throttle;

enum {
    THROTTLE_NVML = 0x7ff,
    THROTTLE_HEAT = THROTTLE_THERMAL | THROTTLE_HW_THERMAL,
    /* The reasons that hold back a GPU which has work to do, as against settings, idleness and
     * the board's and the chip's limits, at which a healthy card's boost ends. */
    THROTTLE_SLOWING = THROTTLE_HEAT | THROTTLE_POWER_CAP | THROTTLE_HW_SLOWDOWN |
                       THROTTLE_POWER_BRAKE | THROTTLE_CURRENT,
};

#define THROTTLE_REASON_COUNT 12

/* The name of reason 1 << bit, as logs and JSON spell it. */
extern const char *const THROTTLE_NAMES[THROTTLE_REASON_COUNT];

/* Appends the names with `separator` between them, or "none". */
void throttle_append(GString *out, unsigned mask, const char *separator);
