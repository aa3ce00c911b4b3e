/* A study as an HTML page. */
#include "commands/study/study_view.h"

#include "commands/study/study.h"
#include "render/html.h"
#include "render/table.h"
#include "results/cost_charts.h"

static const char *const SCOPES[STUDY_SCOPE_COUNT] = {"Racks", "GPUs"};

#define ROW(study, i) (&g_array_index((study)->rows, StudyRow, i))

static void add_conclusion(const Study *study, FILE *out)
{
    const StudyChoice *choice = study_headline(study, STUDY_RACKS);
    g_autofree char *sentence = study_conclusion(study);
    html_lead(out, sentence ?: "There are not two clock limits to compare.");
    if (!choice)
        return;
    Label cost = known(choice->saved_cost_per_year)
                     ? units_label("worth %.0f at %g a kWh", choice->saved_cost_per_year,
                                   study->request->price_per_kwh)
                     : units_label("%s", "");
    const Tile tiles[] = {
        {"Best clock limit", units_fixed(choice->row->clock_mhz, 0, "MHz"),
         units_label("against %.0f MHz", study->reference->clock_mhz)},
        {"Rack energy saved", units_fixed(choice->row->cost[STUDY_RACKS].saved_pct, 1, "%"),
         units_label("for the same work")},
        {"Slowdown", units_fixed(choice->row->slowdown_pct, 1, "%"),
         units_label("of at most %g%%", choice->max_slowdown_pct)},
        {"Saved in a year", units_fixed(choice->saved_kwh_per_year, 0, "kWh"), cost},
    };
    html_tiles(out, tiles, G_N_ELEMENTS(tiles));
}

static void add_warnings(const Study *study, FILE *out)
{
    g_autofree char *left_out = study_left_out(study);
    if (left_out)
        html_say(out, STYLE_BAD, left_out);
    if (study->notes->len)
        html_say(out, STYLE_WARN, "There are warnings about the inputs: see Method.");
}

/* A figure per unit of work gets its interval from that of the jobs' rates. */
static Estimate per_work(double value, Estimate rate)
{
    bool has_interval = rate.low > 0;
    return (Estimate){value, has_interval ? value * rate.mean / rate.high : NAN,
                      has_interval ? value * rate.mean / rate.low : NAN};
}

static void add_charts(const Study *study, StudyScope scope, FILE *out)
{
    const StudyChoice *choice = study_headline(study, scope);
    g_autofree CostPoint *points = g_new(CostPoint, study->rows->len);
    g_autofree Label *names = g_new(Label, study->rows->len);
    for (guint i = 0; i < study->rows->len; i++) {
        const StudyRow *row = ROW(study, i);
        Estimate rate = row->metrics[study->request->work_metric];
        names[i] = units_fixed(row->clock_mhz, 0, "MHz");
        points[i] = (CostPoint){names[i].text,
                                row->clock_mhz,
                                per_work(1 / row->work_per_s, rate),
                                per_work(row->cost[scope].energy_per_work_j, rate),
                                row->cost[scope].on_front,
                                row == study->reference,
                                choice && row == choice->row};
    }
    g_autofree char *per = g_strconcat(" per ", study->request->work_unit, NULL);
    Label chosen = units_label("Best within %g%%", choice ? choice->max_slowdown_pct : 0);
    html_section(out, SCOPES[scope]);
    cost_charts_draw(out, &(CostCharts){"Clock limit", "MHz", per, "Highest limit", chosen.text,
                                        points, study->rows->len});
}

static void add_choices(const Study *study, FILE *out)
{
    static const Column COLUMNS[] = {
        {"FOR", COLUMN_LEFT},
        {"WITHIN", COLUMN_RIGHT},
        {"BEST", COLUMN_RIGHT},
        {"SLOWDOWN", COLUMN_RIGHT},
        {"SAVED", COLUMN_RIGHT},
        {"IN A YEAR", COLUMN_RIGHT},
        {"WORTH", COLUMN_RIGHT | COLUMN_OPTIONAL},
    };
    g_autoptr(Table) table = table_new(COLUMNS, G_N_ELEMENTS(COLUMNS));
    for (guint i = 0; i < study->choices->len; i++) {
        const StudyChoice *choice = &g_array_index(study->choices, StudyChoice, i);
        table_add(table, "%s", SCOPES[choice->scope]);
        table_add_label(table, isinf(choice->max_slowdown_pct)
                                   ? units_label("any")
                                   : units_label("%g%%", choice->max_slowdown_pct));
        table_add_label(table, units_fixed(choice->row->clock_mhz, 0, "MHz"));
        table_add_label(table, units_fixed(choice->row->slowdown_pct, 1, "%"));
        table_add_label(table, units_fixed(choice->row->cost[choice->scope].saved_pct, 1, "%"));
        table_add_label(table, units_fixed(choice->saved_kwh_per_year, 0, "kWh"));
        table_add_label(table, units_fixed(choice->saved_cost_per_year, 2, ""));
    }
    table_write(table, TABLE_HTML, out);
}

static void add_rows(const Study *study, FILE *out)
{
    static const Column COLUMNS[] = {
        {"CLOCK", COLUMN_RIGHT},      {"WINDOW", COLUMN_RIGHT},   {"SLOWDOWN", COLUMN_RIGHT},
        {"RACK POWER", COLUMN_RIGHT}, {"PER WORK", COLUMN_RIGHT}, {"SAVED", COLUMN_RIGHT},
        {"GPU POWER", COLUMN_RIGHT},  {"PER WORK", COLUMN_RIGHT}, {"SAVED", COLUMN_RIGHT},
    };
    g_autoptr(Table) table = table_new(COLUMNS, G_N_ELEMENTS(COLUMNS));
    for (guint i = 0; i < study->rows->len; i++) {
        const StudyRow *row = ROW(study, i);
        table_add_label(table, units_fixed(row->clock_mhz, 0, "MHz"));
        table_add_label(table, units_fixed(row->window.to_s - row->window.from_s, 0, "s"));
        table_add_label(table, units_fixed(row->slowdown_pct, 1, "%"));
        for (StudyScope scope = 0; scope < STUDY_SCOPE_COUNT; scope++) {
            table_add_label(table, units_fixed(row->cost[scope].power_w / 1e3, 2, "kW"));
            table_add_label(table, units_energy(row->cost[scope].energy_per_work_j));
            table_add_label(table, units_fixed(row->cost[scope].saved_pct, 1, "%"));
        }
    }
    table_write(table, TABLE_HTML, out);
}

static void add_method(const Study *study, FILE *out)
{
    const StudyRequest *request = study->request;
    html_section(out, "Method");
    html_say(
        out, STYLE_PLAIN,
        "Energy per unit of work is mean power over total throughput, in the window in which all "
        "the jobs of a clock limit ran. The 95% intervals in the charts are from the scatter of "
        "those jobs' rates alone, since each limit has one window. A year's saving is on the work "
        "that the highest limit does in a year without a pause.");
    for (guint i = 0; i < study->notes->len; i++) {
        g_autofree char *note = study_notes_text(study->notes, i);
        html_say(out, STYLE_WARN, note);
    }
    for (guint i = 0; i < study->failures->len; i++) {
        const StudyFailure *failure = &g_array_index(study->failures, StudyFailure, i);
        g_autofree char *text =
            g_strdup_printf("%.0f MHz is left out: %s", failure->clock_mhz, failure->message);
        html_say(out, STYLE_BAD, text);
    }
    const StudyRow *row = study->reference;
    Label size =
        row ? units_label("%u jobs on %g nodes with %g GPUs", row->jobs, row->nodes, row->gpus)
            : (Label){""};
    g_autofree char *meters = g_strjoinv(", ", request->meter.columns);
    const Fact facts[] = {
        {"At each limit", row ? size.text : NULL},
        {"Work", request->metric_names[request->work_metric]},
        {"Job list", request->job_path},
        {"Meter log", request->meter_path},
        {"Meters", meters},
        {"gpugauge", GPUGAUGE_VERSION},
    };
    html_section(out, "Machine");
    html_facts(out, facts, G_N_ELEMENTS(facts));
}

bool study_page_save(const Study *study, const char *path, GError **error)
{
    Span whole = {NAN, NAN};
    for (guint i = 0; i < study->rows->len; i++)
        whole = (Span){min_known(whole.from_s, ROW(study, i)->window.from_s),
                       max_known(whole.to_s, ROW(study, i)->window.to_s)};
    GTimeZone *zone = study->request->meter.hints.zone;
    g_autofree char *period = study->rows->len
                                  ? g_strconcat(zone_label(zone, whole.from_s).text, " to ",
                                                zone_label(zone, whole.to_s).text, NULL)
                                  : NULL;
    g_autoptr(Html) html = html_new("Energy of a facility against the GPU clock", NULL, period);
    add_conclusion(study, html->out);
    add_warnings(study, html->out);
    for (StudyScope scope = 0; study->reference && scope < STUDY_SCOPE_COUNT; scope++)
        add_charts(study, scope, html->out);
    html_section(html->out, "Figures");
    add_choices(study, html->out);
    add_rows(study, html->out);
    add_method(study, html->out);
    return html_save(html, path, error);
}
