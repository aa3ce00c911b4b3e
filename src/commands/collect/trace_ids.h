/* The files traceid/SUITE-TITLE.txt, whose lines are ready to paste under "trace-id:". */
#pragma once

#include "base/error.h"
#include "render/json.h"

/* "- ID # suite / title / -size: 32", with its line end. */
char *trace_ids_line(const json_t *row, const char *id);

/* Lists `id` once in the file of the row's benchmark, in place of `former_id` if that is not NULL.
 */
bool trace_ids_note(const json_t *row, const char *id, const char *former_id, GError **error);

/* Takes the lines of these ids, which are the keys of an object, out of every file. A file that is
 * left empty is removed. */
bool trace_ids_remove(const json_t *ids, GError **error);

/* The last id that is listed for the row's case, or NULL. */
char *trace_ids_find(const json_t *row);
