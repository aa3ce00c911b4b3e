/* A graphics card in /sys/class/drm, whatever its driver. Nothing here wakes one. */
#pragma once

#include "device/reading.h"

typedef struct {
    char *path; /* .../class/drm/cardN/device */
    char pci_address[32];
    unsigned number; /* that N */
    unsigned device_id;
    char driver[32];  /* "" if none is bound */
    GPtrArray *nodes; /* its names in /dev/dri; empty if they are not known */
} DrmCard;

/* A vendor's cards, as DrmCard, in order of address. The list owns them. */
GPtrArray *drm_card_list(const char *sysroot, unsigned vendor_id);

/* The card at this PCI address in such a list, or NULL. */
const DrmCard *drm_card_find(const GPtrArray *cards, const char *pci_address);

/* The sensors that have this name in a card's folder, or else its first. They need not exist. */
char *drm_card_hwmon(const char *folder, const char *name);

/* Opens KIND<N>_input for the sensor that has this label, or gives -1. NULL takes the first. */
int drm_card_open_sensor(const char *hwmon, const char *kind, const char *label);

/* The module's own version, which only a vendor's package has, or else the kernel's. */
char *drm_card_driver_version(const DrmCard *card, const char *sysroot);

bool drm_card_is_present(const DrmCard *card);
void drm_card_set_vanished(Reading *reading);
