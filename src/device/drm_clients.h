/* The processes that hold a GPU through the kernel's DRM interface, from /proc/PID/fdinfo. Only
 * root sees those of other users. */
#pragma once

#include "device/drm_card.h"
#include "device/drm_load.h"

typedef struct DrmClients DrmClients;

/* One of these serves all the GPUs of a machine, from any thread. */
DrmClients *drm_clients_new(const char *sysroot);
void drm_clients_free(DrmClients *clients);

/* Whether no process of the machine is hidden from us, so that a sum over clients is the whole. */
bool drm_clients_are_all_seen(const DrmClients *clients);

/* The DrmClient of a card, each once. */
GArray *drm_clients_read(DrmClients *clients, const DrmCard *card);

/* Lists and counts their processes in the reading. `load` gives their utilisation; it may be NULL.
 */
void drm_clients_list(const GArray *found, const DrmLoad *load, bool in_host_memory,
                      Reading *reading);
