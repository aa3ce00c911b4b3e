/* What a gres type or a feature says about a GPU, in any of the spellings that sites use. */
#pragma once

#include "base/slice.h"

typedef struct {
    const char *key;   /* "rtx2080ti" */
    const char *label; /* "RTX2080Ti" */
    int sizes_gb[3];   /* every size that goes by this name, rising; the rest are 0 */
} GpuModel;

typedef struct {
    const GpuModel *model; /* NULL unless every word is accounted for: "a40_8q" is no A40 */
    double memory_gb;      /* "80gb" in it; of the slice, for a MIG profile */
    double implied_gb;     /* the GPU's size, where the name gives it only through its CPU's */
    bool superchip;        /* a GPU and a CPU on one module, such as a GH200 */
    bool mig;
    bool says_gpu; /* it has a word such as "gpu" or "vram" */
    bool generic;  /* nothing but a size, a vendor, a family and the like: "tesla", "gpu-80gb" */
} GpuName;

GpuName gpu_models_read(Slice text);

/* A superchip is sold by its CPU's memory or by the sum of both, as "GH200 480GB" and "624GB". So
 * a size beside its name is the GPU's only if such a GPU is made in it. */
bool gpu_models_is_superchip_size(double memory_gb);

/* Cards are rebuilt with up to twice their memory. More than that is the host's, or a sum over
 * several cards. False without a model. */
bool gpu_models_is_far_too_large(const GpuModel *model, double memory_gb);

/* NAN unless there is a model and it comes in one size only. */
double gpu_models_only_size_gb(const GpuModel *model);

/* Whether it is made in that size, give or take what the driver keeps. False without a model. */
bool gpu_models_comes_in(const GpuModel *model, double memory_gb);
