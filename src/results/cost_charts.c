#include "results/cost_charts.h"

#include "render/chart.h"

typedef struct {
    const char *name;
    double size, from; /* it is used for values from this one up */
} Unit;

static const Unit TIME_UNITS[] = {
    {"ns", 1e-9, 0},  {"µs", 1e-6, 1e-6}, {"ms", 1e-3, 1e-3},  {"s", 1, 1},
    {"min", 60, 600}, {"h", 3600, 18000}, {NULL, 0, INFINITY},
};
static const Unit ENERGY_UNITS[] = {
    {"µJ", 1e-6, 0},  {"mJ", 1e-3, 1e-3}, {"J", 1, 1},         {"kJ", 1e3, 2e3},
    {"MJ", 1e6, 2e6}, {"GJ", 1e9, 2e9},   {NULL, 0, INFINITY},
};

static const Unit *unit_for(const Unit *units, double largest)
{
    while (units[1].name && largest >= units[1].from)
        units++;
    return units;
}

static Ranged in_unit(Estimate estimate, const Unit *unit)
{
    return (Ranged){estimate.mean / unit->size, estimate.low / unit->size,
                    estimate.high / unit->size};
}

static void append_figure(GString *tip, const char *title, Estimate estimate, const Unit *unit)
{
    Ranged value = in_unit(estimate, unit);
    if (known(value.at))
        g_string_append_printf(tip, "; %s %s %s", title, units_significant(value.at).text,
                               unit->name);
    if (known(value.low))
        g_string_append_printf(tip, " (%s to %s)", units_significant(value.low).text,
                               units_significant(value.high).text);
}

typedef struct {
    const Unit *time, *energy;
    bool by_name, has_energy, has_intervals;
} Layout;

static Layout lay_out(const CostCharts *charts)
{
    Layout layout = {.by_name = charts->count == 1};
    double longest_s = 0, most_j = 0;
    for (size_t i = 0; i < charts->count; i++) {
        const CostPoint *point = &charts->points[i];
        longest_s = max_known(longest_s, point->time_s.mean);
        most_j = max_known(most_j, point->energy_j.mean);
        layout.by_name |= !known(point->setting) && !point->is_reference;
        layout.has_energy |= known(point->energy_j.mean);
        layout.has_intervals |= known(point->time_s.low) || known(point->energy_j.low);
    }
    layout.time = unit_for(TIME_UNITS, longest_s);
    layout.energy = unit_for(ENERGY_UNITS, most_j);
    return layout;
}

/* The longest time to draw energy against. Many points that are far slower than the front would
 * squeeze it into a line, and the other two charts have them all. */
static double longest_shown_s(const CostCharts *charts)
{
    const size_t crowd = 24;
    double from_s = INFINITY, to_s = 0, longest_s = 0;
    for (const CostPoint *point = charts->points; point < charts->points + charts->count; point++) {
        longest_s = max_known(longest_s, point->time_s.mean);
        if (point->on_front || point->is_reference || point->is_chosen) {
            from_s = min_known(from_s, point->time_s.mean);
            to_s = max_known(to_s, point->time_s.mean);
        }
    }
    double cut_s = to_s + fmax(to_s - from_s, to_s / 10);
    bool is_squeezed = from_s <= to_s && longest_s - from_s > 2 * (cut_s - from_s);
    return charts->count > crowd && is_squeezed ? cut_s : INFINITY;
}

void cost_charts_draw(FILE *out, const CostCharts *charts)
{
    Layout layout = lay_out(charts);
    g_autoptr(GPtrArray) tips = g_ptr_array_new_with_free_func(g_free);
    g_autofree Dot *dots = g_new(Dot, charts->count);
    for (size_t i = 0; i < charts->count; i++) {
        const CostPoint *point = &charts->points[i];
        GString *tip = g_string_new(point->name);
        append_figure(tip, "Time", point->time_s, layout.time);
        append_figure(tip, "Energy", point->energy_j, layout.energy);
        g_ptr_array_add(tips, g_string_free(tip, FALSE));
        dots[i] = (Dot){{point->setting, NAN, NAN},
                        in_unit(point->time_s, layout.time),
                        point->name,
                        tips->pdata[i],
                        true,
                        point->is_reference,
                        point->is_chosen};
    }
    const char *per = charts->per ?: "";
    Label time = units_label("Time%s", per), energy = units_label("Energy%s", per);
    g_autofree char *axis = g_strdup_printf(*charts->setting_unit ? "%s (%s)" : "%s%s",
                                            charts->setting_title, charts->setting_unit);
    DotChart chart = {
        .title = time.text,
        .x_title = axis,
        .x_unit = "",
        .y_unit = layout.time->name,
        .is_half = layout.has_energy,
        .by_name = layout.by_name,
        .line_name = layout.has_intervals ? "Mean, 95% interval" : "Measured",
        .reference_name = charts->reference_name,
        .chosen_name = charts->chosen_name,
        .dots = dots,
        .count = charts->count,
    };
    chart_dots(out, &chart);

    for (size_t i = 0; i < charts->count; i++)
        dots[i].y = in_unit(charts->points[i].energy_j, layout.energy);
    chart.title = energy.text;
    chart.y_unit = layout.energy->name;
    chart_dots(out, &chart);

    double cut_s = longest_shown_s(charts);
    guint hidden = 0;
    for (size_t i = 0; i < charts->count; i++) {
        dots[i].x = in_unit(charts->points[i].time_s, layout.time);
        dots[i].on_line = charts->points[i].on_front;
        if (charts->points[i].time_s.mean > cut_s && known(dots[i].y.at)) {
            dots[i].y.at = NAN;
            hidden++;
        }
    }
    g_autofree char *title = g_strdup_printf("%s (%u slower %s not shown)", time.text, hidden,
                                             hidden == 1 ? "one is" : "ones are");
    chart.title = "Energy against time";
    chart.x_title = hidden ? title : time.text;
    chart.x_unit = layout.time->name;
    chart.is_half = chart.by_name = false;
    chart.labelled = true;
    chart.line_name = "Pareto front: no other is better in both";
    chart.off_line_name = "Off the front";
    if (charts->count > 1)
        chart_dots(out, &chart);
}
