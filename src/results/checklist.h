/* What a check of this machine found, and the fix. */
#pragma once

#include "render/json.h"

#include <stdbool.h>

typedef enum {
    VERDICT_OK,
    VERDICT_ABSENT,  /* not there, which is no fault */
    VERDICT_LIMITED, /* works in part */
    VERDICT_BROKEN,
} Verdict;

/* An empty list. */
GPtrArray *checklist_new(void);

/* `fix` may be NULL. */
void checklist_add(GPtrArray *findings, const char *subject, Verdict verdict, const char *fix,
                   const char *format, ...) G_GNUC_PRINTF(5, 6);

/* The broken ones on one line: "GPU 0: this, that; GPU 3: another". */
char *checklist_faults(const GPtrArray *findings);

/* Prints them, and returns whether none is broken. */
bool checklist_print(const GPtrArray *findings, bool as_json, FILE *out);
