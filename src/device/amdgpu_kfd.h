/* ROCm's view of an AMD GPU, through the kernel's compute driver. */
#pragma once

#include "device/reading.h"

typedef struct {
    unsigned gpu_id; /* 0 if the compute driver does not know the GPU */
    int ordinal;     /* its number in ROCR_VISIBLE_DEVICES */
} KfdGpu;

KfdGpu amdgpu_kfd_find(const char *sysroot, const char *pci_address);

/* Adds the processes that compute on the GPU. Memory that fdinfo also gave is not added twice. */
void amdgpu_kfd_read(const char *sysroot, KfdGpu gpu, Reading *reading);
