#include "results/checklist.h"

#include "render/table.h"

typedef struct {
    char *subject;
    Verdict verdict;
    char *detail;
    char *fix; /* or NULL */
} Finding;

static const struct {
    const char *name;
    Style style;
} VERDICTS[] = {
    [VERDICT_OK] = {"ok", STYLE_GOOD},
    [VERDICT_ABSENT] = {"absent", STYLE_PLAIN},
    [VERDICT_LIMITED] = {"limited", STYLE_WARN},
    [VERDICT_BROKEN] = {"broken", STYLE_BAD},
};

static void finding_free(void *data)
{
    Finding *finding = data;
    g_free(finding->subject);
    g_free(finding->detail);
    g_free(finding->fix);
    g_free(finding);
}

GPtrArray *checklist_new(void)
{
    return g_ptr_array_new_with_free_func(finding_free);
}

void checklist_add(GPtrArray *findings, const char *subject, Verdict verdict, const char *fix,
                   const char *format, ...)
{
    va_list args;
    va_start(args, format);
    Finding *finding = g_new(Finding, 1);
    *finding = (Finding){g_strdup(subject), verdict, g_strdup_vprintf(format, args), g_strdup(fix)};
    va_end(args);
    g_ptr_array_add(findings, finding);
}

static bool is_healthy(const GPtrArray *findings)
{
    for (guint i = 0; i < findings->len; i++)
        if (((const Finding *)findings->pdata[i])->verdict == VERDICT_BROKEN)
            return false;
    return true;
}

char *checklist_faults(const GPtrArray *findings)
{
    GString *line = g_string_new("");
    const char *subject = "";
    for (guint i = 0; i < findings->len; i++) {
        const Finding *finding = findings->pdata[i];
        if (finding->verdict != VERDICT_BROKEN)
            continue;
        if (g_str_equal(subject, finding->subject))
            g_string_append(line, ", ");
        else
            g_string_append_printf(line, "%s%s: ", line->len ? "; " : "", finding->subject);
        g_string_append(line, finding->detail);
        subject = finding->subject;
    }
    return g_string_free(line, FALSE);
}

static void print_text(const GPtrArray *findings, FILE *out)
{
    static const Column COLUMNS[] = {{NULL, COLUMN_LEFT}, {NULL, COLUMN_LEFT}, {NULL, COLUMN_LEFT}};
    g_autoptr(Table) table = table_new(COLUMNS, G_N_ELEMENTS(COLUMNS));
    const char *subject = "";
    for (guint i = 0; i < findings->len; i++) {
        const Finding *finding = findings->pdata[i];
        table_add(table, "%s", g_str_equal(subject, finding->subject) ? "" : finding->subject);
        table_add(table, "%s", VERDICTS[finding->verdict].name);
        table_style(table, VERDICTS[finding->verdict].style);
        table_add(table, "%s", finding->detail);
        subject = finding->subject;
        if (!finding->fix)
            continue;
        table_add(table, " ");
        table_add(table, " ");
        table_add(table, "%s", finding->fix);
    }
    table_print(table, out);
}

static json_t *as_json_object(const GPtrArray *findings)
{
    json_t *checks = json_array();
    for (guint i = 0; i < findings->len; i++) {
        const Finding *finding = findings->pdata[i];
        json_array_append_new(checks, json_pack("{ss ss so so}", "subject", finding->subject,
                                                "verdict", VERDICTS[finding->verdict].name,
                                                "detail", json_text(finding->detail), "cure",
                                                json_text(finding->fix)));
    }
    return json_pack("{sb so}", "healthy", is_healthy(findings), "checks", checks);
}

bool checklist_print(const GPtrArray *findings, bool as_json, FILE *out)
{
    if (as_json)
        json_print(as_json_object(findings), out);
    else
        print_text(findings, out);
    return is_healthy(findings);
}
