/* What /proc says of the processes on the GPUs. A command line is read on a worker, since that
 * waits for as long as its process is stuck in a driver; so is a user's name, which may come from
 * afar. */
#pragma once

#include "commands/top/host_view.h"
#include "device/gpus.h"

typedef struct ProcessInfo ProcessInfo;

ProcessInfo *process_info_new(const char *sysroot);
void process_info_free(ProcessInfo *process_info);

/* Follows the processes in the readings of a list of Gpu, and forgets all others. */
void process_info_take(ProcessInfo *process_info, const GPtrArray *gpus);

/* Adds them to the view's processes. */
void process_info_show(const ProcessInfo *process_info, const GPtrArray *gpus, HostView *view);
