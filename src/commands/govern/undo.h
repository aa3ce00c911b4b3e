/* What `restore` does for this user's governors. */
#pragma once

#include "render/json.h"

#include <stdbool.h>

/* Resumes their tasks and puts back the original shares. It adds a note for each, as
 * {"gpu": what it is about, "action", "detail"}. */
void undo_governors(json_t *notes);

/* Whether one that no longer runs has left changes. */
bool undo_is_owed(void);

/* In place of undo_governors, where only some GPUs are restored: a note if that is so. */
void undo_note_owed(json_t *notes);
