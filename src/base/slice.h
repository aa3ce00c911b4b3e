/* A piece of someone else's text. It has no NUL at its end, and may hold one inside. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <string.h>

typedef struct {
    const char *at;
    size_t length;
} Slice;

#define SLICE_EMPTY ((Slice){"", 0})

static inline Slice slice_of(const char *text)
{
    return (Slice){text, strlen(text)};
}

static inline Slice slice_of_string(const GString *text)
{
    return (Slice){text->str, text->len};
}

static inline const char *slice_end(Slice slice)
{
    return slice.at + slice.length;
}

static inline bool slice_is_blank(char c)
{
    return c == ' ' || c == '\t';
}

/* The text from `from` up to `to`, without blanks at either end. */
static inline Slice slice_trimmed(const char *from, const char *to)
{
    while (from < to && slice_is_blank(*from))
        from++;
    while (from < to && slice_is_blank(to[-1]))
        to--;
    return (Slice){from, (size_t)(to - from)};
}

static inline bool slice_equal(Slice a, Slice b)
{
    return a.length == b.length && (a.length == 0 || memcmp(a.at, b.at, a.length) == 0);
}

/* These two ignore letter case. */
static inline bool slice_starts_with(Slice slice, const char *word)
{
    size_t i = 0;
    while (word[i] && i < slice.length && g_ascii_tolower(slice.at[i]) == g_ascii_tolower(word[i]))
        i++;
    return word[i] == '\0';
}

static inline bool slice_is(Slice slice, const char *word)
{
    return slice.length == strlen(word) &&
           (memcmp(slice.at, word, slice.length) == 0 || slice_starts_with(slice, word));
}

/* Whether it is one of `words`, which end in NULL. */
static inline bool slice_is_any(Slice slice, const char *const *words)
{
    while (*words && !slice_is(slice, *words))
        words++;
    return *words != NULL;
}
