#include "tabular/table_heading.h"

/* Units that are told from a name's last word. Some are here only so that they get refused. */
static const char *const UNITS[] = {"w",   "kw", "mw",  "watt", "watts", "wh",  "kwh",
                                    "mwh", "va", "kva", "j",    "kj",    "mhz", "ghz",
                                    "s",   "ms", "utc", "gmt",  NULL};

static bool is_word_char(char c)
{
    return g_ascii_isalnum(c) || (guchar)c >= 0x80;
}

/* Takes the name's next letter or digit, in lower case; 0 at its end. */
static char take_letter(Slice *name)
{
    while (name->length > 0) {
        char c = *name->at;
        size_t width = slice_starts_with(*name, "\xc2\xa0") ? 2 : 1; /* a no-break space */
        *name = (Slice){name->at + width, name->length - width};
        if (width == 1 && is_word_char(c))
            return g_ascii_tolower(c);
    }
    return 0;
}

static bool is_same_name(Slice a, Slice b)
{
    for (bool has_letter = false;; has_letter = true) {
        char letter = take_letter(&a);
        if (letter != take_letter(&b))
            return false;
        if (!letter)
            return has_letter;
    }
}

/* Returns the heading without its unit. */
static Slice split_unit(Slice heading, Slice *unit)
{
    const char *end = slice_end(heading), *at = end;
    bool is_bracketed = heading.length > 0 && (end[-1] == ')' || end[-1] == ']');
    while (at > heading.at &&
           (is_bracketed ? at[-1] != '(' && at[-1] != '[' : is_word_char(at[-1])))
        at--;
    *unit = slice_trimmed(at, end - is_bracketed);
    if (at > heading.at && (is_bracketed || slice_is_any(*unit, UNITS)))
        return slice_trimmed(heading.at, at - 1);
    *unit = slice_is_any(heading, UNITS) ? heading : SLICE_EMPTY;
    return heading;
}

static Label label_of(Slice text)
{
    return units_label("%.*s", (int)text.length, text.at);
}

ColumnPosition table_heading_find(const char *names, bool may_have_unit, const Slice *headings,
                                  size_t count)
{
    enum { EXACT, ALIKE, ALIKE_BUT_FOR_UNIT, FITS };
    g_auto(GStrv) each = g_strsplit(names, "|", -1);
    ColumnPosition place = {.cell = -1};
    for (char **name = each; *name && place.cell < 0; name++) {
        int best = FITS;
        for (size_t i = 0; i < count; i++) {
            Slice wanted = slice_of(*name), unit, bare = split_unit(headings[i], &unit);
            bare = may_have_unit ? bare : headings[i];
            int fit = slice_equal(headings[i], wanted)    ? EXACT
                      : is_same_name(headings[i], wanted) ? ALIKE
                      : is_same_name(bare, wanted)        ? ALIKE_BUT_FOR_UNIT
                                                          : FITS;
            place.is_twice |= fit == best && fit < FITS;
            if (fit < best)
                place = (ColumnPosition){(int)i, false, label_of(unit)};
            best = MIN(best, fit);
        }
    }
    return place;
}

bool table_heading_is(const char *names, const char *heading)
{
    Slice text = slice_of(heading);
    return table_heading_find(names, true, &text, 1).cell == 0;
}

void table_heading_take_unit(Slice cell, ColumnPosition *place)
{
    if (cell.length > 2 && (*cell.at == '(' || *cell.at == '['))
        cell = slice_trimmed(cell.at + 1, slice_end(cell) - 1);
    if (slice_is_any(cell, UNITS))
        place->unit = label_of(cell);
}
