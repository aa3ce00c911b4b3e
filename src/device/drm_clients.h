/* The processes that hold a GPU through the kernel's DRM interface, from /proc/PID/fdinfo. Only
 * root sees those of other users. */
#pragma once

#include "device/reading.h"

typedef struct DrmClients DrmClients;

/* One of these serves all the GPUs of a machine, from any thread. */
DrmClients *drm_clients_new(const char *sysroot);
void drm_clients_free(DrmClients *clients);

/* Adds the processes of the GPU at `pci_address` to the reading, with their video memory.
 * `nodes` has its names in /dev/dri, or is empty if they are not known. */
void drm_clients_read(DrmClients *clients, const char *pci_address, GPtrArray *nodes,
                      Reading *reading);
