/* Colour, only on a terminal and never under NO_COLOR. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdio.h>

typedef enum { STYLE_PLAIN, STYLE_BOLD, STYLE_GOOD, STYLE_WARN, STYLE_BAD } Style;

bool style_enabled(FILE *out);
const char *style_sequence(Style style);

/* Prints one line. Control characters in it are shown, not obeyed. */
void style_line(FILE *out, Style style, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Prints "gpugauge: ..." on stderr in the same way. */
void style_message(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* Offers each such line, with its end, to `take` first, until that is NULL again. */
typedef bool (*MessageTaker)(const char *line, void *data);
void style_divert_messages(MessageTaker take, void *data);
