/* Parsed rules, between the parser and the code that applies them. */
#pragma once

#include "commands/nodes/site_rules.h"

typedef enum {
    IF_NAME,
    IF_PARTITION,
    IF_FEATURE,
    IF_STATE,
    IF_GPU,
    IF_CPUS,
    IF_CORES,
    IF_MEMORY,
    SET_SYSTEM,
    SET_HARDWARE,
    SET_CORES,
    SET_GPU,
    SET_GPU_MEMORY,
    SET_HIDE,
} TermKind;

typedef struct {
    const char *text;
    double number;
    bool in_gb; /* the number was followed by G, GB or GiB */
} TermValue;

typedef struct {
    TermKind kind;
    GArray *values; /* TermValue: a condition's alternatives, or a setting's one value */
} Term;

struct SiteRules {
    GPtrArray *rules; /* each a GArray of Term, conditions first */
    GStringChunk *text;
};
