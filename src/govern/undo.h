/* What `restore` does for this user's governors. */
#pragma once

#include "render/json.h"

/* Resumes their tasks and puts back the original shares. It adds a note for each, as
 * {"gpu": what it is about, "action", "detail"}. */
void undo_governors(json_t *notes);
