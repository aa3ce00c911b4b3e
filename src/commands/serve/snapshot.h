/* All that one page of metrics says. Plain values: no device behind them. */
#pragma once

#include "device/reading.h"
#include "process/process_home.h"

/* A process on a GPU. Text that is not known is "". */
typedef struct {
    GpuProcess process;
    ProcessHome home;
    char user[64];
} Occupant;

typedef struct {
    char id[UUID_SIZE + 16]; /* never empty, and no other card's */
    int index;
    const char *vendor, *name, *driver; /* the last may be NULL */
    const char *pci_address;
    GpuState state;
    double value[METRIC_COUNT]; /* unknown if stale or not chosen */
    GpuInstance instances[MAX_MIG_INSTANCES];
    unsigned instance_count;
    GArray *occupants; /* of Occupant, or NULL if they are not known */
    double energy_j;   /* since the program began */
    bool energy_partial, energy_on_counter;
} Card;

typedef struct {
    const char *name;
    double energy_j, power_w;
} HostMeter;

typedef struct {
    const char *vendor;
    bool works;
} DriverState;

typedef struct {
    double unix_s;
    const char *host;
    GArray *cards;   /* of Card */
    GArray *drivers; /* of DriverState */
    GArray *meters;  /* of HostMeter */
    const char *host_covers;
    double host_energy_j;
    bool host_partial;
} Snapshot;

static inline const Card *snapshot_card(const Snapshot *snapshot, guint i)
{
    return &g_array_index(snapshot->cards, Card, i);
}
