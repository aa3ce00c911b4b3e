/* Small changes to markup that follow its own indentation and line ends. Pure. An element is named
 * by the offset of its opening tag, which no change inside or after it moves. */
#pragma once

#include "commands/govern/boinc/markup.h"

typedef struct {
    GString *text;
    const char *line_end;
    char step[17]; /* one level of indentation */
} Draft;

/* Learns the style from the element at `root`. The text stays the caller's. */
Draft draft_of(GString *text, size_t root);

Element draft_element(const Draft *draft, size_t place);
size_t draft_place(const Draft *draft, const Element *element);

/* Adds a last child, and gives its place. With a NULL `value` it is ready for children. */
size_t draft_add(Draft *draft, size_t parent, const char *name, const char *value);

/* `old` is a part of the text. */
void draft_replace(GString *text, Slice old, Slice new);

/* Removes an element, and its lines if it has them to itself. */
void draft_remove(GString *text, Slice whole);
