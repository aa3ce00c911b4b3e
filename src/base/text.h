/* Text that other people wrote, such as process names and log cells. */
#pragma once

#include <glib.h>

/* Valid UTF-8 on one line: control characters become escapes such as \x1b, so that a terminal
 * shows them and does not obey them. The characters in `also`, if any, are escaped too. */
char *text_printable(const char *text, const char *also);

/* Words with spaces between, quoted as for a shell where they must be. NULL if there are none. */
char *text_shell_words(char *const *words);
