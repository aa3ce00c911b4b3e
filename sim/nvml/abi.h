/* NVML's binary interface. It shares nothing with the declarations that gpugauge itself uses, so
 * that a mistake on either side shows. DRIVER is the major version of the driver being built. */
#pragma once

#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))

/* Exports `name` as a second name of `target`. */
#define ALIAS(name, target) EXPORT extern __typeof__(target) name __attribute__((alias(#target)))

#define STRUCT_VERSION(type, number) ((uint32_t)sizeof(type) | (number) << 24)

typedef enum {
    SUCCESS = 0,
    UNINITIALIZED = 1,
    INVALID_ARGUMENT = 2,
    NOT_SUPPORTED = 3,
    NO_PERMISSION = 4,
    NOT_FOUND = 6,
    INSUFFICIENT_SIZE = 7,
    DRIVER_NOT_LOADED = 9,
    TIMEOUT = 10,
    GPU_IS_LOST = 15,
    DRIVER_MISMATCH = 18,
    WRONG_STRUCT_VERSION = 25,
    DEPRECATED = 26,
    UNKNOWN_ERROR = 999,
} Status;

enum { CLOCK_GRAPHICS, CLOCK_SM, CLOCK_MEMORY, CLOCK_VIDEO };

typedef struct {
    char short_bus_id[16];
    uint32_t domain, bus, device, device_id, subsystem_id;
    char bus_id[32];
} PciInfo;

typedef struct {
    uint64_t total, free, used;
} Memory;

typedef struct {
    uint32_t version;
    uint64_t total, reserved, free, used;
} MemoryV2;

typedef struct {
    uint32_t gpu_pct, memory_pct;
} Utilization;

typedef struct {
    uint32_t version, sensor;
    int32_t celsius;
} Temperature;

typedef struct {
    uint32_t version, scope, limit_mw;
} PowerLimit;

typedef struct {
    uint32_t id, scope;
    int64_t unix_us, latency_us;
    uint32_t type;
    Status status;
    union {
        uint32_t u32;
        uint64_t u64;
    } value;
} Field;

/* Each generation of the process lists writes the first 16, 24 or 32 bytes of this. */
typedef struct {
    uint32_t pid;
    uint64_t used_bytes;
    uint32_t gpu_instance, compute_instance;
    uint64_t protected_bytes;
} ProcessEntry;

typedef struct {
    uint32_t pid;
    uint64_t unix_us;
    uint32_t sm_pct, memory_pct, encoder_pct, decoder_pct;
} ProcessSample;

typedef struct {
    uint32_t version, supported;
} GpmSupport;

typedef struct {
    uint32_t id;
    Status status;
    double value;
    const char *short_name, *long_name, *unit;
} GpmMetric;

typedef struct {
    uint32_t version, count;
    const void *earlier, *later;
    GpmMetric metrics[];
} GpmQuery;

typedef struct {
    uint32_t version, type, state;
    int32_t mhz, min_mhz, max_mhz;
} ClockOffset;

/* The first version of the call that waits writes only the first 24 bytes. */
typedef struct {
    const void *device;
    uint64_t type, data;
    uint32_t gpu_instance, compute_instance;
} Event;

typedef struct {
    uint32_t code, licensed;
    char license[128], product[128];
    uint32_t enabled;
    struct {
        uint32_t year;
        uint16_t month, day, hour, minute, second;
        uint8_t status;
    } expiry;
} LicensedFeature;

typedef struct {
    uint32_t supported, count;
    LicensedFeature features[3];
} LicensedFeatures;

typedef struct {
    uint32_t multiprocessors, copy_engines, decoders, encoders, jpeg_engines, flow_engines;
    uint32_t gpu_slices, compute_slices;
    uint64_t memory_mib;
} Attributes;

_Static_assert(STRUCT_VERSION(ClockOffset, 1) == 0x01000018, "layout");
_Static_assert(sizeof(Event) == 32 && sizeof(LicensedFeatures) == 860, "layout");
_Static_assert(sizeof(Attributes) == 40, "layout");
_Static_assert(sizeof(GpmMetric) == 40 && sizeof(GpmQuery) == 24, "layout");
_Static_assert(sizeof(PciInfo) == 68 && sizeof(Memory) == 24 && sizeof(Field) == 40, "layout");
_Static_assert(sizeof(ProcessEntry) == 32 && sizeof(ProcessSample) == 32, "layout");
_Static_assert(STRUCT_VERSION(MemoryV2, 2) == 0x02000028, "layout");
_Static_assert(STRUCT_VERSION(Temperature, 1) == 0x0100000C, "layout");
_Static_assert(STRUCT_VERSION(PowerLimit, 2) == 0x0200000C, "layout");
