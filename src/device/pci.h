/* What the PCI bus says of a GPU without its driver. None of this wakes a device. */
#pragma once

#include <glib.h>
#include <stdbool.h>

enum { PCI_VENDOR_AMD = 0x1002, PCI_VENDOR_NVIDIA = 0x10de, PCI_VENDOR_INTEL = 0x8086 };

typedef struct {
    char address[32];
    unsigned device_id;
    char driver[32]; /* "" if none is bound */
} PciGpu;

/* A vendor's display and accelerator devices, as PciGpu, in order of address. */
GArray *pci_list_gpus(const char *sysroot, unsigned vendor_id);

/* The product's name from the system's pci.ids, or NULL. */
char *pci_device_name(unsigned vendor_id, unsigned device_id);

/* Whether the open file power/runtime_status shows sleep. Without that file (-1), it is awake. */
bool pci_is_asleep(int runtime_status_fd);
