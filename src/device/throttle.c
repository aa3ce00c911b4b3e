#include "device/throttle.h"

#include "tabular/csv_writer.h"

const char *const THROTTLE_NAMES[THROTTLE_REASON_COUNT] = {
    "idle",       "app_clocks",  "power_cap", "hw_slowdown", "sync_boost",  "thermal",
    "hw_thermal", "power_brake", "display",   "board_limit", "reliability", "current",
};

void throttle_append(GString *out, unsigned mask, const char *separator)
{
    size_t start = out->len;
    for (int bit = 0; bit < THROTTLE_REASON_COUNT; bit++) {
        if (!(mask & 1U << bit))
            continue;
        if (out->len > start)
            csv_append_text(out, separator);
        csv_append_text(out, THROTTLE_NAMES[bit]);
    }
    if (out->len == start)
        csv_append_text(out, "none");
}
