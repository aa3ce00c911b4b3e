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

/* Up to eight digits and a point at once: `bytes` has the last of them in its highest byte, and
 * each is XORed with '0'. Returns the count of decimals, or -1 if there is anything else. */
static inline int number_scan_word(guint64 bytes, guint64 *digits)
{
    int decimals = 0;
    guint64 others = ((bytes + 0x7676767676767676) | bytes) & 0x8080808080808080;
    if (others) {
        unsigned place = (unsigned)__builtin_ctzll(others) - 7;
        if (others & (others - 1) || place == 56 || (guint8)(bytes >> place) != ('.' ^ '0'))
            return -1;
        /* The digits before the point move up into its place. */
        bytes ^= (bytes ^ bytes << 8) & ((others << 1) - 1);
        decimals = (int)(56 - place) / 8;
    }
    /* Each product joins neighbours: into pairs, then fours, then all eight. */
    bytes = (bytes * (10 << 8 | 1) >> 8) & 0x00ff00ff00ff00ff;
    bytes = (bytes * (100 << 16 | 1) >> 16) & 0x0000ffff0000ffff;
    *digits = bytes * (10000ULL << 32 | 1) >> 32;
    return decimals;
}

/* Text of four to eight bytes in that form. Its first four and its last four may overlap. */
static inline guint64 number_load_word(Slice text)
{
    guint32 first, last;
    memcpy(&first, text.at, sizeof first);
    memcpy(&last, slice_end(text) - sizeof last, sizeof last);
    return (guint64)(GUINT32_FROM_LE(first) ^ 0x30303030) << (64 - 8 * text.length) |
           (guint64)(GUINT32_FROM_LE(last) ^ 0x30303030) << 32;
}

/* The same as number_scan_word, for text of any length. */
static inline int number_scan_bytes(Slice text, guint64 *digits)
{
    int decimals = 0;
    *digits = 0;
    for (const char *at = text.at, *end = slice_end(text); at < end; at++) {
        guint64 digit = (guint64)(guchar)*at - '0';
        if (G_LIKELY(digit < 10))
            *digits = *digits * 10 + digit;
        else if (*at == '.' && decimals == 0 && at + 1 < end)
            decimals = (int)(end - at) - 1;
        else
            return -1;
    }
    return decimals;
}

/* The quick way for what programs write: digits with at most one point, and nothing else. It
 * declines what may be ambiguous unless the decimal mark is '.', and sets one that is unknown. */
__attribute__((always_inline)) static inline bool number_parse_plain(Slice text, char *decimal_mark,
                                                                     double *value)
{
    guint64 digits;
    int decimals = -1;
    if (text.length >= 4 && text.length <= 8)
        decimals = number_scan_word(number_load_word(text), &digits);
    else if (text.length >= 1 && text.length <= 15)
        decimals = number_scan_bytes(text, &digits);
    if (decimals == 0) {
        *value = (double)(gint64)digits;
        return true;
    }
    if (decimals < 0)
        return false;
    if (G_UNLIKELY(*decimal_mark != '.')) {
        if (decimals == 3)
            return false;
        *decimal_mark = *decimal_mark ?: '.';
    }
    *value = (double)(gint64)digits / NUMBER_POWERS_OF_TEN[decimals];
    return true;
}
