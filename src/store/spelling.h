/* How lists, outcomes and marks are written, in the store and in reports alike. */
#pragma once

#include "base/text.h"
#include "store/record.h"

/* The reverse of text_shell_words. Never NULL. */
char **split_shell_words(const char *text);

/* "ok", "failed", "timeout" or "not_held". Any other name reads as a failure. */
const char *outcome_name(Outcome outcome);
Outcome outcome_named(const char *name);

/* Names with spaces between; "" for none. Names that are not known are passed over. */
char *marks_to_text(unsigned marks);
unsigned marks_from_text(const char *text);
