#include "doctor/doctor.h"
#include "render/table.h"

static const struct {
    const char *name;
    Style style;
} VERDICTS[] = {
    [VERDICT_OK] = {"ok", STYLE_GOOD},
    [VERDICT_ABSENT] = {"absent", STYLE_PLAIN},
    [VERDICT_LIMITED] = {"limited", STYLE_WARN},
    [VERDICT_BROKEN] = {"broken", STYLE_BAD},
};

void doctor_print(const GPtrArray *findings, FILE *out)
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
        if (!finding->cure)
            continue;
        table_add(table, " ");
        table_add(table, " ");
        table_add(table, "%s", finding->cure);
    }
    table_print(table, out);
}

json_t *doctor_json(const GPtrArray *findings)
{
    json_t *checks = json_array();
    for (guint i = 0; i < findings->len; i++) {
        const Finding *finding = findings->pdata[i];
        json_array_append_new(checks, json_pack("{ss ss so so}", "subject", finding->subject,
                                                "verdict", VERDICTS[finding->verdict].name,
                                                "detail", json_text(finding->detail), "cure",
                                                json_text(finding->cure)));
    }
    return json_pack("{sb so}", "healthy", doctor_is_healthy(findings), "checks", checks);
}
