/* Takes samples of GPUs and writes them to a log. */
#pragma once

#include "logs/log_format.h"
#include "logs/log_writer.h"
#include "sample/energy.h"

#include <stdio.h>

typedef struct {
    const GPtrArray *gpus; /* of Gpu */
    LogWriter *writer;
    Notify notify;
    FILE *progress; /* gets a line per GPU at every tenth sample; may be NULL */
    double interval_s, first_tick_s;
    Cpu cpu;
    EnergyTally *energy; /* per GPU */
    EnergyTally *logged; /* the same, as it stood at the GPU's last row */
    GpuState *states;    /* per GPU, as last announced */
    LogTick tick;
    GString *lines;
    guint64 samples;
} Recorder;

/* `fields` are the further columns. */
Recorder *recorder_new(const GPtrArray *gpus, const char *path, double interval_s, MetricSet fields,
                       FILE *progress, Notify notify, GError **error);
void recorder_free(Recorder *recorder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Recorder, recorder_free)

/* One row for each GPU that has answered. Announces a GPU that is lost, sleeps or comes back. */
bool recorder_sample(Recorder *recorder, GError **error);

#define RECORDER_GLANCE_S 0.1

/* A sample for energy alone, of the GPUs whose counter is not proven: of all such, or of those that
 * have a counter to prove. False if there are none. */
bool recorder_glance(Recorder *recorder, bool for_counter_only);
