#include "job/user_metric.h"

#include <string.h>

static void figure_free(void *data)
{
    Figure *figure = data;
    g_free(figure->name);
    g_free(figure->rejected);
    g_regex_unref(figure->pattern);
    g_free(figure);
}

static bool add_figure(Figures *figures, const char *spec, GError **error)
{
    const char *equals = strchr(spec, '=');
    if (!equals || equals == spec || !equals[1] || !g_utf8_validate(spec, -1, NULL))
        return error_usage(
            error, "--metric: '%s' is not NAME=REGEX, such as 'images=([0-9]+) images'", spec);
    g_autofree char *name = g_strndup(spec, equals - spec);
    for (guint i = 0; i < figures->all->len; i++)
        if (g_str_equal(((const Figure *)figures->all->pdata[i])->name, name))
            return error_usage(error, "--metric: the name '%s' is given twice", name);
    g_autoptr(GError) cause = NULL;
    GRegex *pattern = g_regex_new(equals + 1, 0, 0, &cause);
    if (!pattern)
        return error_usage(error, "--metric %s: %s", name, cause->message);
    Figure *figure = g_new(Figure, 1);
    *figure = (Figure){g_steal_pointer(&name), pattern, NAN, NULL};
    g_ptr_array_add(figures->all, figure);
    return true;
}

Figures *figures_new(char **specs, GError **error)
{
    g_autoptr(Figures) figures = g_new(Figures, 1);
    figures->all = g_ptr_array_new_with_free_func(figure_free);
    g_mutex_init(&figures->lock);
    for (; specs && *specs; specs++)
        if (!add_figure(figures, *specs, error))
            return NULL;
    return g_steal_pointer(&figures);
}

void figures_free(Figures *figures)
{
    g_ptr_array_unref(figures->all);
    g_mutex_clear(&figures->lock);
    g_free(figures);
}

void figures_forget(Figures *figures)
{
    for (guint i = 0; i < figures->all->len; i++) {
        Figure *figure = figures->all->pdata[i];
        figure->value = NAN;
        g_clear_pointer(&figure->rejected, g_free);
    }
}

/* Programs print "12,345.6" for people. Commas are dropped only where they mark thousands. */
static double parse_figure(const char *text)
{
    if (!strchr(text, ',') ||
        !g_regex_match_simple("^\\s*[-+]?[1-9]\\d{0,2}(,\\d{3})+(\\.\\d*)?\\s*$", text, 0, 0))
        return units_parse_number(text);
    g_auto(GStrv) groups = g_strsplit(text, ",", -1);
    g_autofree char *plain = g_strjoinv("", groups);
    return units_parse_number(plain);
}

/* Among alternatives, the first group that took part in the match. */
static char *fetch_figure(const GMatchInfo *match)
{
    for (int group = 1, start; group < g_match_info_get_match_count(match); group++)
        if (g_match_info_fetch_pos(match, group, &start, NULL) && start >= 0)
            return g_match_info_fetch(match, group);
    return g_match_info_fetch(match, 0);
}

double figure_of_match(const GMatchInfo *match)
{
    g_autofree char *text = fetch_figure(match);
    return parse_figure(text);
}

void figures_read_line(const char *line, void *data)
{
    Figures *figures = data;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&figures->lock);
    for (guint i = 0; i < figures->all->len; i++) {
        Figure *figure = figures->all->pdata[i];
        g_autoptr(GMatchInfo) match = NULL;
        if (!g_regex_match(figure->pattern, line, 0, &match))
            continue;
        g_autofree char *text = fetch_figure(match);
        figure->value = parse_figure(text);
        g_free(figure->rejected);
        figure->rejected = known(figure->value) ? NULL : g_steal_pointer(&text);
    }
}
