/* A scanner for BOINC's near-XML, which may hold a bare & or <, and bytes of any encoding. It is
 * pure, takes time in proportion to the bytes at each level, and never recurses. */
#pragma once

#include "base/slice.h"

typedef struct {
    Slice name;
    Slice inner; /* between its tags */
    Slice whole; /* with them */
    bool bare;   /* as in <flag/> */
} Element;

/* Takes the next element from the front of `rest`, passing over text and comments. When it gives
 * false, `rest` is empty, or starts at a tag that has no partner. */
bool markup_next(Slice *rest, Element *element);

bool markup_is(const Element *element, const char *name);

/* The first element of this name at the top level of `text`. `found` may be NULL. */
bool markup_find(Slice text, const char *name, Element *found);

/* Without the white space, comments and declarations at its front. */
Slice markup_skip_filler(Slice text);

/* The first run of text in an element's `inner`, without white space at its ends. */
Slice markup_value(Slice inner);

/* That value as a number, or NAN. */
double markup_number(Slice inner);

/* The text in `inner` with its escapes undone, as printable UTF-8. */
char *markup_text(Slice inner);

/* The same two for a child of `parent`: NAN and "" if there is none. */
double markup_child_number(Slice parent, const char *name);
char *markup_child_text(Slice parent, const char *name);

Slice markup_trim(Slice text);
bool markup_contains(Slice text, const char *part);
