#include "job/user_metric.h"

#include <string.h>

static void metric_free(void *data)
{
    UserMetric *metric = data;
    g_free(metric->name);
    g_free(metric->rejected);
    g_regex_unref(metric->pattern);
    g_free(metric);
}

static bool add_metric(UserMetrics *metrics, const char *spec, GError **error)
{
    const char *equals = strchr(spec, '=');
    if (!equals || equals == spec || !equals[1] || !g_utf8_validate(spec, -1, NULL))
        return error_usage(
            error, "--metric: '%s' is not NAME=REGEX, such as 'images=([0-9]+) images'", spec);
    g_autofree char *name = g_strndup(spec, equals - spec);
    for (guint i = 0; i < metrics->all->len; i++)
        if (g_str_equal(((const UserMetric *)metrics->all->pdata[i])->name, name))
            return error_usage(error, "--metric: the name '%s' is given twice", name);
    g_autoptr(GError) cause = NULL;
    GRegex *pattern = g_regex_new(equals + 1, G_REGEX_OPTIMIZE, 0, &cause);
    if (!pattern)
        return error_usage(error, "--metric %s: %s", name, cause->message);
    UserMetric *metric = g_new(UserMetric, 1);
    *metric = (UserMetric){g_steal_pointer(&name), pattern, NAN, NULL, false};
    g_ptr_array_add(metrics->all, metric);
    return true;
}

UserMetrics *user_metrics_new(char **specs, GError **error)
{
    g_autoptr(UserMetrics) metrics = g_new(UserMetrics, 1);
    metrics->all = g_ptr_array_new_with_free_func(metric_free);
    g_mutex_init(&metrics->lock);
    for (; specs && *specs; specs++)
        if (!add_metric(metrics, *specs, error))
            return NULL;
    return g_steal_pointer(&metrics);
}

void user_metrics_free(UserMetrics *metrics)
{
    g_ptr_array_unref(metrics->all);
    g_mutex_clear(&metrics->lock);
    g_free(metrics);
}

void user_metrics_forget(UserMetrics *metrics)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&metrics->lock);
    for (guint i = 0; i < metrics->all->len; i++) {
        UserMetric *metric = metrics->all->pdata[i];
        metric->value = NAN;
        metric->overrun = false;
        g_clear_pointer(&metric->rejected, g_free);
    }
}

/* Programs print "12,345.6" for people. Commas are dropped only where they mark thousands. */
static double parse_value(const char *text)
{
    if (!strchr(text, ',') ||
        !g_regex_match_simple("^\\s*[-+]?[1-9]\\d{0,2}(,\\d{3})+(\\.\\d*)?\\s*$", text, 0, 0))
        return units_parse_number(text);
    g_auto(GStrv) groups = g_strsplit(text, ",", -1);
    g_autofree char *plain = g_strjoinv("", groups);
    return units_parse_number(plain);
}

/* Among alternatives, the first group that took part in the match. */
static char *fetch_value(const GMatchInfo *match)
{
    for (int group = 1, start; group < g_match_info_get_match_count(match); group++)
        if (g_match_info_fetch_pos(match, group, &start, NULL) && start >= 0)
            return g_match_info_fetch(match, group);
    return g_match_info_fetch(match, 0);
}

double user_metric_of_match(const GMatchInfo *match)
{
    g_autofree char *text = fetch_value(match);
    return parse_value(text);
}

/* False once a line has matched. */
static bool try_line(const char *line, void *data)
{
    UserMetric *metric = data;
    g_autoptr(GMatchInfo) match = NULL;
    if (!g_regex_match(metric->pattern, line, 0, &match))
        return true;
    g_autofree char *text = fetch_value(match);
    metric->value = parse_value(text);
    metric->overrun = false;
    g_free(metric->rejected);
    metric->rejected = known(metric->value) ? NULL : g_steal_pointer(&text);
    return false;
}

/* Only the last match counts, so the search starts from the end. */
void user_metrics_read(UserMetrics *metrics, const Lines *lines)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&metrics->lock);
    for (guint i = 0; i < metrics->all->len; i++) {
        UserMetric *metric = metrics->all->pdata[i];
        metric->overrun |= lines->follows_loss;
        lines_visit_backwards(lines, try_line, metric);
    }
}

double user_metrics_value(UserMetrics *metrics, guint index)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&metrics->lock);
    const UserMetric *metric = metrics->all->pdata[index];
    return metric->overrun ? NAN : metric->value;
}
