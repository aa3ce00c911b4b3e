#include "device/amdgpu_metrics.h"

#include "base/units.h"
#include "device/throttle.h"

/* Offsets in bytes; 0 where the layout lacks the field. A size of 0 is not checked. */
typedef struct {
    uint8_t format, revision;
    uint16_t size, energy, energy_width, throttle, hotspot, clocks;
} Layout;

/* Only throttle flags that mean the same on every chip are listed. */
static const Layout LAYOUTS[] = {
    {1, 0, .size = 80, .energy = 36, .energy_width = 4},
    {1, 1, .size = 96, .energy = 24, .energy_width = 8},
    {1, 2, .size = 104, .energy = 24, .energy_width = 8},
    {1, 3, .size = 120, .energy = 24, .energy_width = 8, .throttle = 112, .hotspot = 6},
    {1, 4, .size = 288, .energy = 24, .energy_width = 8, .clocks = 240},
    {1, 5, .size = 360, .energy = 88, .energy_width = 8, .clocks = 312},
    {1, 6, .energy = 16, .energy_width = 8, .clocks = 264},
    {1, 7, .energy = 24, .energy_width = 8, .clocks = 296},
    {1, 8, .energy = 24, .energy_width = 8, .clocks = 296},
    {2, 2, .size = 128, .throttle = 120},
    {2, 3, .throttle = 120},
    {2, 4, .throttle = 120},
};

static const AmdgpuMetrics UNKNOWN = {NAN, NAN, NAN};

static const uint64_t POWER_FLAGS = 0xffff, CURRENT_FLAGS = 0xffffULL << 16,
                      HEAT_FLAGS = 0xffffffULL << 32, HOTSPOT_FLAG = 1ULL << 36;
enum { HOT_C = 90, CLOCK_COUNT = 8, CLOCK_WIDTH = 2 };

/* Revision 1.9 has a count of attributes after its header. Each is a 64-bit tag and then its
 * values, with no padding. The tag gives the values' type, the attribute's id and their number. */
enum { TABLE_REVISION = 9, TABLE_COUNT_AT = 4, TABLE_START = 8, TAG_WIDTH = 8, TYPE_COUNT = 8 };
enum { ID_ENERGY = 7, ID_CLOCKS = 33 };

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

static double energy_at(const uint8_t *bytes, size_t size, size_t offset, size_t width)
{
    uint64_t count;
    return field(bytes, size, offset, width, &count) && count > 0 ? (double)count / 65536 : NAN;
}

static double highest_at(const uint8_t *bytes, size_t size, size_t offset, size_t width,
                         size_t count)
{
    double highest = NAN;
    uint64_t value;
    for (size_t i = 0; offset && i < count; i++)
        if (field(bytes, size, offset + i * width, width, &value))
            highest = max_known(highest, (double)value);
    return highest;
}

static AmdgpuMetrics parse_table(const uint8_t *bytes, size_t size)
{
    AmdgpuMetrics metrics = UNKNOWN;
    uint64_t attributes, tag;
    if (!field(bytes, size, TABLE_COUNT_AT, 4, &attributes))
        return metrics;
    for (size_t at = TABLE_START; attributes > 0 && field(bytes, size, at, TAG_WIDTH, &tag);
         attributes--) {
        unsigned type = tag >> 20 & 0xf, id = tag >> 10 & 0x3ff, count = tag & 0x3ff;
        if (type >= TYPE_COUNT)
            break;
        size_t width = (size_t)1 << type / 2; /* the types are u8, s8, u16, s16 and so on */
        at += TAG_WIDTH;
        if (id == ID_ENERGY && count == 1)
            metrics.energy_j = energy_at(bytes, size, at, width);
        if (id == ID_CLOCKS)
            metrics.clock_mhz = highest_at(bytes, size, at, width, count);
        at += count * width;
    }
    return metrics;
}

AmdgpuMetrics amdgpu_metrics_parse(const uint8_t *bytes, size_t length)
{
    if (length < 4)
        return UNKNOWN;
    size_t size = bytes[0] | (size_t)bytes[1] << 8;
    if (size > length)
        return UNKNOWN;
    if (bytes[2] == 1 && bytes[3] == TABLE_REVISION)
        return parse_table(bytes, size);
    for (size_t i = 0; i < G_N_ELEMENTS(LAYOUTS); i++) {
        const Layout *layout = &LAYOUTS[i];
        if (bytes[2] == layout->format && bytes[3] == layout->revision &&
            (!layout->size || layout->size == size))
            return (AmdgpuMetrics){
                energy_at(bytes, size, layout->energy, layout->energy_width),
                throttle_of(bytes, size, layout),
                highest_at(bytes, size, layout->clocks, CLOCK_WIDTH, CLOCK_COUNT),
            };
    }
    return UNKNOWN;
}
