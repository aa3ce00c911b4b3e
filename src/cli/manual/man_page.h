/* A command's manual page, in roff. */
#pragma once

#include "cli/manual/topic.h"

/* `guide` is the name of the page in docs/ that tells more of it. */
GString *man_page(const Topic *topic, const char *guide);
