#include "results/words.h"

#include "base/clock.h"
#include "store/spelling.h"

static const char *comma(const GString *text)
{
    return text->len ? ", " : "";
}

char *report_point_name(const Point *point, bool with_params)
{
    GString *text = g_string_new(NULL);
    if (known(point->clock_mhz))
        g_string_append_printf(text, "%g MHz", point->clock_mhz);
    if (known(point->power_cap_w))
        g_string_append_printf(text, "%scap %g W", comma(text), point->power_cap_w);
    if (known(point->mem_clock_mhz))
        g_string_append_printf(text, "%smemory %g MHz", comma(text), point->mem_clock_mhz);
    g_autofree char *params = with_params ? text_shell_words(point->params) : NULL;
    if (params)
        g_string_append_printf(text, "%s%s", comma(text), params);
    if (text->len == 0)
        g_string_append(text, "as found");
    return g_string_free(text, FALSE);
}

char *report_gpu_names(const StoredExperiment *experiment)
{
    const GpuRecord *gpus = experiment->used_gpus;
    size_t count = experiment->used_gpu_count;
    GString *text = g_string_new(NULL);
    for (size_t first = 0, end = 0; first < count; first = end) {
        const char *name = gpus[first].name;
        while (end < count && g_strcmp0(gpus[end].name, name) == 0)
            end++;
        g_string_append(text, comma(text));
        if (end - first > 1)
            g_string_append_printf(text, "%zu x ", end - first);
        g_string_append(text, name ?: "unnamed GPU");
    }
    return g_string_free(text, text->len == 0);
}

Label report_progress_label(const StoredExperiment *experiment)
{
    double done = (double)experiment->runs_done, planned = experiment->record.planned_runs;
    return known(planned) ? units_label("%.0f of %.0f", done, planned) : units_label("%.0f", done);
}

Label difference_label(Estimate difference_pct)
{
    Significance significance = findings_significance(difference_pct);
    Label mean = units_fixed(difference_pct.mean, 1, "%");
    if (significance == SIGNIFICANCE_UNTESTED)
        return mean;
    return units_label("%s (%.1f to %.1f)",
                       significance == SIGNIFICANCE_NONE ? "no difference" : mean.text,
                       difference_pct.low, difference_pct.high);
}

Label limit_label(double max_slowdown_pct)
{
    return isinf(max_slowdown_pct) ? units_label("none") : units_label("%g%%", max_slowdown_pct);
}

Label report_minute_label(double unix_s)
{
    if (!(fabs(unix_s) < 1e11))
        return units_label("-");
    return units_label("%.16s", clock_local_label(unix_s).text);
}
