/* How lists, outcomes and marks are written, in the store and in reports alike. */
#pragma once

#include "base/text.h"
#include "store/record.h"

/* The reverse of text_shell_words. Never NULL. */
char **spelling_to_words(const char *text);

/* "ok", "failed", "timeout" or "not_held". Any other name reads as a failure. */
const char *spelling_of_outcome(Outcome outcome);
Outcome spelling_to_outcome(const char *name);

/* Names with spaces between; "" for none. Names that are not known are passed over. */
char *spelling_of_marks(unsigned marks);
unsigned spelling_to_marks(const char *text);
