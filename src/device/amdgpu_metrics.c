#include "device/amdgpu_metrics.h"

#include "base/units.h"
#include "device/throttle.h"

/* Offsets in bytes; 0 where the layout lacks the field. A size of 0 is not checked. */
typedef struct {
    uint8_t format, revision;
    uint16_t size, energy, energy_width, throttle, hotspot;
} Layout;

/* Only throttle flags that mean the same on every chip are listed. */
static const Layout LAYOUTS[] = {
    {1, 0, 80, 36, 4, 0, 0},    {1, 1, 96, 24, 8, 0, 0},   {1, 2, 104, 24, 8, 0, 0},
    {1, 3, 120, 24, 8, 112, 6}, {1, 4, 288, 24, 8, 0, 0},  {1, 5, 360, 88, 8, 0, 0},
    {1, 6, 0, 16, 8, 0, 0},     {2, 2, 128, 0, 0, 120, 0}, {2, 3, 0, 0, 0, 120, 0},
    {2, 4, 0, 0, 0, 120, 0},
};

static const uint64_t POWER_FLAGS = 0xffff, CURRENT_FLAGS = 0xffffULL << 16,
                      HEAT_FLAGS = 0xffffffULL << 32, HOTSPOT_FLAG = 1ULL << 36;
enum { HOT_C = 90 };

/* False for a field that is missing, or all ones, which means that the chip leaves it unfilled. */
static bool field(const uint8_t *bytes, size_t size, size_t offset, size_t width, uint64_t *value)
{
    if (offset == 0 || width == 0 || offset + width > size)
        return false;
    *value = 0;
    for (size_t i = width; i-- > 0;)
        *value = *value << 8 | bytes[offset + i];
    return *value != UINT64_MAX >> (64 - 8 * width);
}

static double throttle_of(const uint8_t *bytes, size_t size, const Layout *layout)
{
    uint64_t flags, hotspot_c;
    if (!field(bytes, size, layout->throttle, 8, &flags))
        return NAN;
    /* Navi 3 and 4 raise the hotspot flag nearly always, even when cold. */
    if (field(bytes, size, layout->hotspot, 2, &hotspot_c) && hotspot_c < HOT_C)
        flags &= ~HOTSPOT_FLAG;
    return (flags & POWER_FLAGS ? THROTTLE_POWER_CAP : 0) |
           (flags & CURRENT_FLAGS ? THROTTLE_CURRENT : 0) |
           (flags & HEAT_FLAGS ? THROTTLE_THERMAL : 0);
}

AmdgpuMetrics amdgpu_metrics_parse(const uint8_t *bytes, size_t length)
{
    AmdgpuMetrics metrics = {NAN, NAN};
    if (length < 4)
        return metrics;
    size_t size = bytes[0] | (size_t)bytes[1] << 8;
    for (size_t i = 0; i < G_N_ELEMENTS(LAYOUTS) && size <= length; i++) {
        const Layout *layout = &LAYOUTS[i];
        if (bytes[2] != layout->format || bytes[3] != layout->revision ||
            (layout->size && layout->size != size))
            continue;
        uint64_t count;
        if (field(bytes, size, layout->energy, layout->energy_width, &count) && count > 0)
            metrics.energy_j = (double)count / 65536;
        metrics.throttle = throttle_of(bytes, size, layout);
    }
    return metrics;
}
