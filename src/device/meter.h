/* The host's energy meters: RAPL, Cray's pm_counters and ACPI's power meter. */
#pragma once

#include "device/reading.h"

typedef enum {
    METER_PART,    /* inside another meter, or a copy of one: core, uncore, Cray's cpu */
    METER_PACKAGE, /* a CPU socket */
    METER_DRAM,
    METER_PLATFORM, /* RAPL's psys: the packages and an unknown amount more */
    METER_MACHINE,  /* everything, GPUs included */
} MeterScope;

typedef struct {
    char *name; /* "rapl package-0", "cray node", "acpi machine" */
    MeterScope scope;
    bool counted; /* the host's energy is the sum of these; none of them contains another */
    SensorLag lag;
    /* From the last meters_read. A meter has one of the two; the other is unknown. */
    double energy_j; /* since it was opened, with wraps undone; unknown if that read failed */
    double power_w;
    unsigned resets; /* how often the counter went back, each time losing one step of the sum */
} Meter;

/* Opens a file for reading, perhaps with more privilege than we have; or gives -1 and errno. */
typedef int (*MeterOpener)(const char *path, void *data);

typedef struct {
    GPtrArray *all;     /* of Meter; only those that can be read */
    const char *covers; /* what the counted ones cover, in words; NULL if there are none */
    bool includes_gpus; /* the counted ones may contain the GPUs' energy */
    bool incomplete;    /* a meter that belongs in the sum cannot be read */
    char *problem;      /* why a meter that exists cannot be read, or NULL */
    char *fix;
    MeterOpener open;
    void *open_data;
} Meters;

/* Never fails: a machine without meters has an empty list. `sysroot` is "" for the real machine. */
Meters *meters_open(const char *sysroot, MeterOpener open, void *open_data);
Meters *meters_none(void);
void meters_free(Meters *meters);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Meters, meters_free)

/* Between reads that are further apart than this, a counter could wrap unseen. */
#define METER_LONGEST_STEP_S 60.0

void meters_read(Meters *meters);
