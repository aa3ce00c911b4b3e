/* The host's energy meters: RAPL, Cray's pm_counters and ACPI's power meters. */
#pragma once

#include "device/reading.h"

typedef enum {
    METER_PART,    /* inside another meter, or a copy of one: core, uncore, Cray's cpu */
    METER_PACKAGE, /* a CPU socket */
    METER_DRAM,
    METER_RAIL,     /* the cores or the I/O of a Grace CPU */
    METER_MODULE,   /* a Grace CPU with its memory and its GPUs */
    METER_PLATFORM, /* RAPL's psys: the packages and an unknown amount more */
    METER_MACHINE,  /* everything, GPUs included */
} MeterScope;

/* The ways to measure the host, best first. No meter of a group contains another. */
typedef enum {
    METERS_CRAY,
    METERS_GPU_MODULES, /* it has no Meter: the GPUs' driver measures their modules */
    METERS_MODULES,
    METERS_GRACE,
    METERS_RAPL,
    METERS_ACPI,
    METERS_PSYS,
    METERS_NONE,
} MeterGroup;

typedef struct {
    char *name; /* "rapl package-0", "cray node", "acpi machine" */
    MeterScope scope;
    MeterGroup group;
    int socket;    /* of one of Grace's meters */
    bool is_power; /* it gives a mean power, and has no counter */
    SensorLag lag;
    /* From the last meters_read. A meter has one of the two; the other is unknown. */
    double energy_j;     /* since it was opened, with wraps undone; unknown if that read failed */
    double power_w;      /* unknown if the reading is impossible too */
    unsigned resets;     /* how often the counter went back, each time losing one step of the sum */
    double impossible_w; /* what it read when it was opened, if that was impossible; else unknown */
} Meter;

/* No one machine draws more. An ACPI meter that fails reads 2^32 - 1 mW, or 4.29 MW. */
#define METER_MOST_W 30000.0

/* Sensors differ in their calibration, so a meter may fall short of its parts by this share. */
#define METER_CALIBRATION_SHARE 0.05

/* Opens a file for reading, perhaps with more privilege than we have; or gives -1 and errno. */
typedef int (*MeterOpener)(const char *path, void *data);

typedef struct {
    GPtrArray *all;                  /* of Meter; only those that can be read */
    const char *covers[METERS_NONE]; /* what each group covers, in words; NULL if it is empty */
    bool incomplete[METERS_NONE];    /* a meter that belongs in the group cannot be read */
    unsigned module_count;           /* Grace modules, whether or not their meters can be read */
    GArray *module_gpus;             /* of PciGpu: NVIDIA's on the bus, if there are modules */
    char *problem;                   /* why a meter that exists cannot be read, or NULL */
    char *fix;
    MeterOpener open;
    void *open_data;
} Meters;

/* Never fails: a machine without meters has an empty list. `sysroot` is "" for the real machine. */
Meters *meters_open(const char *sysroot, MeterOpener open, void *open_data);
Meters *meters_none(void);
void meters_free(Meters *meters);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Meters, meters_free)

/* The best group that the machine has, and none of whose meters gave an impossible reading. */
MeterGroup meters_best_group(const Meters *meters);

/* Whether a group's energy has the GPUs' in it. */
bool meters_include_gpus(MeterGroup group);

#define METERS_MODULE_COVERS "module (GPU, CPU and memory)"

/* Between reads that are further apart than this, a counter could wrap unseen. */
#define METER_LONGEST_STEP_S 60.0

void meters_read(Meters *meters);
