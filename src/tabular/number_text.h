/* Numbers as people and spreadsheets save them: "91.35", "91,35", "1 234,5", "9.1E+01", "12 W". */
#pragma once

#include "base/slice.h"

typedef struct {
    double value;
    double resolution; /* what its last digit is worth: 1e5 for "1.7676E+09" */
    Slice unit;        /* whatever follows the number */
    char proves;       /* the decimal mark that this spelling implies, or 0 */
    char ambiguous;    /* the mark in "1,234" or "1.234", which reads in two ways, or 0 */
} Number;

/* False unless the text begins with a finite number. `decimal_mark` is '.', ',' or 0 if unknown,
 * and only decides ambiguous spellings; their mark groups thousands unless it is that one. */
bool number_parse(Slice text, char decimal_mark, Number *number);

/* Whether the text is a way of saying "no value": empty, "-", "n/a", "[Not Supported]", "#REF!". */
bool number_is_missing(Slice text);

extern const double NUMBER_POWERS_OF_TEN[16];

/* The quick way for what programs write: digits with at most one point, and nothing else. It
 * declines what may be ambiguous unless the decimal mark is '.', and sets one that is unknown. */
static inline bool number_parse_plain(Slice text, char *decimal_mark, double *value)
{
    if (text.length == 0 || text.length > 15)
        return false;
    const char *at = text.at, *end = slice_end(text);
    gint64 digits = 0;
    for (; at < end && (unsigned)(*at - '0') < 10; at++)
        digits = digits * 10 + (*at - '0');
    if (at == end) {
        *value = (double)digits;
        return true;
    }
    size_t decimals = (size_t)(end - at) - 1;
    if (*at != '.' || decimals == 0 || (*decimal_mark != '.' && decimals == 3))
        return false;
    for (at++; at < end && (unsigned)(*at - '0') < 10; at++)
        digits = digits * 10 + (*at - '0');
    *value = (double)digits / NUMBER_POWERS_OF_TEN[decimals];
    if (at == end && !*decimal_mark)
        *decimal_mark = '.';
    return at == end;
}
