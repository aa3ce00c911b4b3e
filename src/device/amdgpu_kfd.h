/* ROCm's view of an AMD GPU, through the kernel's compute driver. */
#pragma once

#include "device/reading.h"

typedef struct {
    unsigned gpu_id; /* 0 if the compute driver does not know the GPU */
    int ordinal;     /* its number in ROCR_VISIBLE_DEVICES */
    double units;    /* its compute units; 0 if that is not known */
} KfdGpu;

KfdGpu amdgpu_kfd_find(const char *sysroot, const char *pci_address);

/* Adds the processes that compute on the GPU. Memory that fdinfo also gave is not added twice.
 * `with_util` gives them the share of the compute units that they occupy at this moment. */
void amdgpu_kfd_read(const char *sysroot, KfdGpu gpu, bool with_util, Reading *reading);
