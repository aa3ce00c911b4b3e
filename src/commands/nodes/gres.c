#include "commands/nodes/gres.h"

#include "base/units.h"

static bool is_nothing(Slice text)
{
    return text.length == 0 || slice_is(text, "(null)") || slice_is(text, "N/A");
}

/* Takes the text before the first `mark`, or all of it, off `rest`. */
static Slice take_until(Slice *rest, char mark)
{
    const char *end = slice_end(*rest), *found = memchr(rest->at, mark, rest->length);
    Slice taken = slice_trimmed(rest->at, found ?: end);
    *rest = slice_trimmed(found ? found + 1 : end, end);
    return taken;
}

static double parse_count(Slice text)
{
    static const char SCALES[] = "KMGTP";
    double count = 0;
    size_t digits = 0;
    for (; digits < text.length && g_ascii_isdigit(text.at[digits]); digits++)
        count = count * 10 + (text.at[digits] - '0');
    if (digits == 0 || digits > 20 || text.length > digits + 1)
        return NAN;
    if (digits == text.length)
        return count;
    const char *scale = strchr(SCALES, g_ascii_toupper(text.at[digits]));
    return scale ? ldexp(count, 10 * (int)(scale - SCALES + 1)) : NAN;
}

bool gres_next_item(const char **list, Slice *item)
{
    while (**list) {
        const char *end = *list;
        for (int depth = 0; *end && (*end != ',' || depth > 0); end++)
            depth += (*end == '(') - (*end == ')');
        *item = slice_trimmed(*list, end);
        *list = end + (*end == ',');
        if (!is_nothing(*item))
            return true;
    }
    return false;
}

bool gres_next(const char **list, Gres *gres)
{
    Slice rest;
    if (!gres_next_item(list, &rest))
        return false;
    *gres = (Gres){.type = SLICE_EMPTY, .detail = SLICE_EMPTY, .count = 1, .consumable = true};
    const char *open = memrchr(rest.at, '(', rest.length), *last = slice_end(rest) - 1;
    if (open && *last == ')') {
        gres->detail = slice_trimmed(open + 1, last);
        rest = slice_trimmed(rest.at, open);
    }
    gres->name = take_until(&rest, ':');
    while (rest.length > 0) {
        Slice field = take_until(&rest, ':');
        if (rest.length == 0 && known(parse_count(field)))
            gres->count = parse_count(field);
        else if (slice_is(field, "no_consume"))
            gres->consumable = false;
        else if (!is_nothing(field))
            gres->type = field;
    }
    return true;
}

double gres_in_tres(const char *tres, const char *name, const char *type)
{
    double typed = NAN;
    for (Slice value; gres_next_item(&tres, &value);) {
        Slice key = take_until(&value, '=');
        if (!slice_is(take_until(&key, '/'), "gres") || !slice_is(take_until(&key, ':'), name))
            continue;
        if (type ? key.length > 0 && slice_equal(key, slice_of(type)) : key.length == 0)
            return parse_count(value);
        if (!type)
            typed = (known(typed) ? typed : 0) + parse_count(value);
    }
    return typed;
}
