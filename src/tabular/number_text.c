#include "tabular/number_text.h"

#include <math.h>

const double NUMBER_POWERS_OF_TEN[16] = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                         1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};

enum { MOST_GROUPS = 8, MOST_EXPONENT = 99 };

/* The digits of a number, in the groups into which its marks cut them. */
typedef struct {
    double digits;
    int groups;
    int length[MOST_GROUPS];
    char mark[MOST_GROUPS]; /* before each group but the first; ' ' for any that only groups */
    bool leading_zero;
} Digits;

/* The length of the plain, no-break or thin space at `at`, or 0. */
static size_t space_length(const char *at, const char *end)
{
    static const Slice SPACES[] = {
        {" ", 1}, {"\xc2\xa0", 2}, {"\xe2\x80\xaf", 3}, {"\xe2\x80\x89", 3}};
    for (size_t i = 0; i < G_N_ELEMENTS(SPACES); i++)
        if ((size_t)(end - at) >= SPACES[i].length && *at == *SPACES[i].at &&
            slice_equal((Slice){at, SPACES[i].length}, SPACES[i]))
            return SPACES[i].length;
    return 0;
}

static const char *scan_digits(const char *at, const char *end, Digits *out)
{
    *out = (Digits){.leading_zero = at < end && *at == '0'};
    for (;;) {
        for (; at < end && g_ascii_isdigit(*at); at++, out->length[out->groups]++)
            out->digits = out->digits * 10 + (*at - '0');
        if (++out->groups == MOST_GROUPS || at == end)
            return at;
        bool may_be_decimal = *at == '.' || *at == ',';
        size_t width = may_be_decimal || *at == '\'' ? 1 : space_length(at, end);
        if (width == 0 || at + width == end || !g_ascii_isdigit(at[width]))
            return at;
        out->mark[out->groups] = may_be_decimal ? *at : ' ';
        at += width;
    }
}

/* Whether the first `groups` groups make a whole number, as in "12" and "1,234,567". */
static bool is_whole(const Digits *digits, int groups)
{
    if (groups > 1 && (digits->length[0] == 0 || digits->length[0] > 3 || digits->leading_zero))
        return false;
    for (int i = 1; i < groups; i++)
        if (digits->length[i] != 3 || digits->mark[i] != digits->mark[1])
            return false;
    return true;
}

/* How many of the digits are decimals, or -1 if the marks make no sense. */
static int count_decimals(const Digits *digits, char decimal_mark, Number *number)
{
    int last = digits->groups - 1;
    char mark = digits->mark[last];
    if (last == 0)
        return digits->length[0] > 0 ? 0 : -1;
    bool whole = is_whole(digits, last + 1);
    bool fraction = mark != ' ' && is_whole(digits, last) && (last == 1 || digits->mark[1] != mark);
    if (whole && fraction) {
        number->ambiguous = mark;
        return mark == decimal_mark ? 3 : 0;
    }
    if (fraction) {
        number->proves = mark;
        return digits->length[last];
    }
    if (mark != ' ')
        number->proves = mark == '.' ? ',' : '.';
    return whole ? 0 : -1;
}

/* Returns `at` itself if no exponent begins there. */
static const char *scan_exponent(const char *at, const char *end, int *exponent)
{
    if (end - at < 2 || (*at != 'e' && *at != 'E'))
        return at;
    const char *first = at + 1 + (at[1] == '+' || at[1] == '-'), *next = first;
    for (; next < end && g_ascii_isdigit(*next) && *exponent <= MOST_EXPONENT; next++)
        *exponent = *exponent * 10 + (*next - '0');
    *exponent *= at[1] == '-' ? -1 : 1;
    return next > first ? next : at;
}

static double power_of_ten(int exponent)
{
    bool listed = exponent < (int)G_N_ELEMENTS(NUMBER_POWERS_OF_TEN);
    return listed ? NUMBER_POWERS_OF_TEN[exponent] : pow(10, exponent);
}

bool number_parse(Slice text, char decimal_mark, Number *number)
{
    const char *at = text.at, *end = slice_end(text);
    bool negative = at < end && *at == '-';
    at += negative || (at < end && *at == '+');
    Digits digits;
    const char *mantissa_end = scan_digits(at, end, &digits);
    int exponent = 0;
    at = scan_exponent(mantissa_end, end, &exponent);

    *number = (Number){.unit = slice_trimmed(at + space_length(at, end), end)};
    /* A mantissa has no thousands separators. */
    bool scientific = at > mantissa_end;
    int decimals = count_decimals(&digits, scientific ? digits.mark[1] : decimal_mark, number);
    if (decimals < 0)
        return false;
    if (scientific)
        number->ambiguous = 0;
    exponent -= decimals;
    double scale = power_of_ten(ABS(exponent));
    number->value = exponent < 0 ? digits.digits / scale : digits.digits * scale;
    number->value *= negative && number->value > 0 ? -1 : 1;
    number->resolution = exponent < 0 ? 1 / scale : scale;
    return isfinite(number->value);
}

bool number_is_missing(Slice text)
{
    static const char *const WORDS[] = {"-",    "n/a",  "na",   "nan",          "-nan",
                                        "null", "none", "--",   "\xe2\x80\x93", "\xe2\x80\x94",
                                        "#n/a", "?",    "err!", "unknown",      NULL};
    if (text.length == 0)
        return true;
    char first = text.at[0], last = slice_end(text)[-1];
    if (first >= '0' && first <= '9')
        return false;
    return (first == '[' && last == ']') || (first == '#' && (last == '!' || last == '?')) ||
           slice_is_any(text, WORDS);
}
