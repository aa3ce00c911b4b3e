/* Power domains: which GPUs and CPUs one sensor covers. A total adds each domain once, and a cap is
 * set on a domain. Most GPUs are a domain of their own; the two dies of an MI250X are one. */
#pragma once

#include "device/gpus.h"
#include "device/meter.h"

/* The GPU that has the power sensor, energy counter and power cap that cover `gpu`. That is `gpu`
 * itself unless another holds them. */
Gpu *domain_sensor_gpu(const Gpu *gpu);

/* A metric of the GPU's last reading. Power, the counter and the cap are those of its domain. */
double domain_value(const Gpu *gpu, Metric metric);

/* Whether one sensor covers both. A GPU shares a domain with itself. */
bool domain_is_same(const Gpu *one, const Gpu *other);

/* The GPUs in `list` and the rest of their domains, by index. The list does not own them. */
GPtrArray *domain_complete(const GPtrArray *list);

/* What a GPU's sensor covers, from the least to the most. */
typedef enum {
    DOMAIN_GPU,
    DOMAIN_PARTITIONS, /* all the MIG instances or partitions of a card */
    DOMAIN_DIES,       /* both GPUs of a card */
    DOMAIN_SOCKET,     /* the GPU and the CPU beside it */
    DOMAIN_KIND_COUNT,
} DomainKind;

extern const struct DomainInfo {
    const char *covers; /* for `energy_covers` */
    const char *remark; /* beside a figure; "" for a plain GPU */
} DOMAINS[DOMAIN_KIND_COUNT];

DomainKind domain_kind(const Gpu *gpu);

/* Whether the energy of this host meter has that of the GPU's domain in it, as far as is known. */
bool domain_is_in_meter(const Gpu *gpu, const Meters *meters, const Meter *meter);

/* How many GPUs each Grace module holds; 0 if it cannot be told which module `gpu` is on. */
unsigned domain_gpus_per_module(const Gpu *gpu, const Meters *meters);
