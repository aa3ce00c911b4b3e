/* ROCm's view of an AMD GPU, through the kernel's compute driver. */
#pragma once

#include "device/drm_card.h"

/* One device of ROCm's: a card, or a partition of one. */
typedef struct {
    unsigned gpu_id;
    int ordinal;          /* its number in ROCR_VISIBLE_DEVICES; -1 if ROCm cannot open it */
    guint64 unique_id;    /* 0 if it has none */
    char render_node[24]; /* its name in /dev/dri */
    double units;         /* its compute units; 0 if that is not known */
} KfdNode;

/* The compute driver shows a process only the nodes that its cgroup may use. */
typedef struct {
    KfdNode nodes[MAX_PARTITIONS];
    unsigned count;      /* of the nodes that are shown; 0 if the driver does not know the card */
    unsigned partitions; /* shown or not; 1 for a card that is not split */
    bool fenced;         /* the cgroup keeps us from the card, or from some of its partitions */
} KfdGpu;

/* `cards` is the list of DrmCard that `card` is in. */
KfdGpu amdgpu_kfd_find(const char *sysroot, const GPtrArray *cards, const DrmCard *card);

/* Adds the processes that compute on any partition. Memory that fdinfo also gave is not added
 * twice. `with_util` gives them the share of the card's compute units that they now occupy. */
void amdgpu_kfd_read(const char *sysroot, const KfdGpu *gpu, bool with_util, Reading *reading);
