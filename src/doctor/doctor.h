/* What works on this machine, what does not, and the cure. */
#pragma once

#include "device/gpus.h"
#include "device/meter.h"
#include "render/json.h"

typedef enum {
    VERDICT_OK,
    VERDICT_ABSENT,  /* not there, which is no fault */
    VERDICT_LIMITED, /* works in part */
    VERDICT_BROKEN,
} Verdict;

typedef struct {
    char *subject;
    Verdict verdict;
    char *detail;
    char *cure; /* or NULL */
} Finding;

/* A list of Finding. It watches the GPUs in `list` for a second or two, to check their counters. */
GPtrArray *doctor_examine(const Gpus *gpus, const GPtrArray *list, Meters *meters,
                          const char *sysroot);

bool doctor_is_healthy(const GPtrArray *findings);

void doctor_print(const GPtrArray *findings, FILE *out);
json_t *doctor_json(const GPtrArray *findings);
