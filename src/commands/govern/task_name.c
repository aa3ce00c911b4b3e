#include "commands/govern/task_name.h"

#include <string.h>

enum { MOST_DF = 10000 };

/* The next number that has two decimals, in hundredths; or -1. */
static gint64 next_frequency(const char **at)
{
    for (const char *text = *at; *text; text++) {
        size_t digits = strspn(text, G_CSET_DIGITS);
        const char *dot = text + digits;
        if (digits > 0 && digits < 10 && *dot == '.' && strspn(dot + 1, G_CSET_DIGITS) >= 2) {
            *at = dot + 3;
            return 100 * g_ascii_strtoll(text, NULL, 10) + (10 * (dot[1] - '0') + (dot[2] - '0'));
        }
        text += digits ? digits - 1 : 0;
    }
    return -1;
}

int task_name_df(const char *name, const char *tag)
{
    const char *at = name;
    gint64 first = next_frequency(&at), second = next_frequency(&at);
    bool is_valid = first >= 0 && second >= first && second - first < MOST_DF;
    return is_valid && strstr(name, tag) ? (int)(second - first) : TASK_NAME_NO_DF;
}

Label task_name_df_label(int df)
{
    if (df == TASK_NAME_NO_DF)
        return units_label("na");
    return df < 100 ? units_label(".%02d", df) : units_label("%d.%02d", df / 100, df % 100);
}

Label task_name_series(const char *name)
{
    const char *mark = strstr(name, "__"), *series = mark ? mark + 2 : "";
    return units_label("%.*s", (int)MIN(strcspn(series, "_"), 32), series);
}

typedef enum { SEARCH_O2MDF, SEARCH_O3AS, SEARCH_OTHER } Search;

/* O3AS was O3ASE1, O3AS1 and O3AS1a. Later searches, such as O3ASHF1, have other sizes. */
static Search search_of(const char *series)
{
    if (g_str_has_prefix(series, "O2MDF"))
        return SEARCH_O2MDF;
    if (g_str_equal(series, "O3AS") || g_str_has_prefix(series, "O3AS1") ||
        g_str_has_prefix(series, "O3ASE"))
        return SEARCH_O3AS;
    return SEARCH_OTHER;
}

static double published_mib(Search search, int df)
{
    static const struct {
        int up_to_df;
        double gib[SEARCH_OTHER];
    } SIZES[] = {{15, {0.45, 1.1}}, {30, {0.8, 1.1}}, {35, {1.35, 1.35}}, {50, {1.45, 1.45}},
                 {60, {2.2, 2.2}},  {70, {2.4, 2.4}}, {90, {2.5, 2.5}},   {100, {2.6, 2.6}}};
    if (search == SEARCH_OTHER || df < 0)
        return NAN;
    for (size_t i = 0; i < G_N_ELEMENTS(SIZES); i++)
        if (df <= SIZES[i].up_to_df)
            return SIZES[i].gib[search] * 1024;
    return NAN;
}

double task_name_guess_mib(const char *series, int df, double stated_mib)
{
    /* A row of taskXDF.cfg that is still as it was shipped speaks only of its own search. */
    bool is_as_shipped = is_below(fabs(stated_mib - published_mib(SEARCH_O2MDF, df)), 1) ||
                         is_below(fabs(stated_mib - published_mib(SEARCH_O3AS, df)), 1);
    return known(stated_mib) && !is_as_shipped ? stated_mib : published_mib(search_of(series), df);
}
