/* Rows of the store and records of the shared database, which are JSON objects. */
#pragma once

#include "base/units.h"
#include "render/json.h"

/* NULL and NAN stand for a member that is missing or null. */
const char *row_text(const json_t *row, const char *key);
double row_number(const json_t *row, const char *key);

/* A new object with these members of `row`. */
json_t *row_pick(const json_t *row, const char *const *keys);

/* What names a run of a benchmark on a machine: from "gpu" to "param". */
extern const char *const ROW_CASE_KEYS[];

/* What tells a result from every other, also from one of the same case. */
extern const char *const ROW_RESULT_KEYS[];

/* A new object of strings in the order in which the shared database matches them, without empty
 * values. Numbers, which old records have, become text. */
json_t *row_param(json_t *arguments);

/* "-size: 32, -block: 8" */
char *row_param_text(const json_t *row);

/* "polybench / atax / -size: 32, -block: 8" */
char *row_label(const json_t *row);

/* Whether it is 24 hex digits. */
bool row_is_id(const char *text);
Label row_new_id(void);

/* Whether it names a trace's folder that is no longer there. */
bool row_has_lost_folder(const json_t *row);

/* A trace's folder if it may be removed, else NULL. A store may have come from anywhere, so that is
 * only one with a name such as we give. */
const char *row_own_folder(const json_t *row);
