/* How busy a card's clients keep its engines, from the change in their counts. */
#pragma once

#include "device/drm_fdinfo.h"

typedef struct DrmLoad DrmLoad;

DrmLoad *drm_load_new(void);
void drm_load_free(DrmLoad *load);

/* Takes all the DrmClient of one card. A call that follows another too closely changes nothing. */
void drm_load_update(DrmLoad *load, const GArray *clients, double at_s);

/* Each gives the percentage of the time of the busiest engine between the last two updates: for
 * one process, for all, and of the video engines alone. A client counts from its second update. */
double drm_load_of_process(const DrmLoad *load, pid_t pid);
double drm_load_of_card(const DrmLoad *load);
double drm_load_of_video(const DrmLoad *load);
