/* What `doctor` and `restore` do about the changes that this user's governors left behind. */
#pragma once

#include "render/json.h"

#include <stdbool.h>

/* Adds a finding if a governor that no longer runs has left changes. */
void undo_check(GPtrArray *findings);

/* Resumes their tasks and puts back the original shares. It adds a note for each, as
 * {"gpu": what it is about, "action", "detail"}. The changes belong to no one GPU, so with
 * `only_some_gpus` it only adds a note that there are some. */
void undo_governors(json_t *notes, bool only_some_gpus);
