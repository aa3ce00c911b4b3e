#include "commands/study/sacct.h"

#include "base/units.h"

double sacct_elapsed_s(const char *text)
{
    static const double UNITS_S[] = {1, 60, 3600, 86400};
    g_auto(GStrv) parts = g_strsplit_set(text, "-:", 5);
    guint count = g_strv_length(parts);
    if (count != 1 && count != 3 && count != 4)
        return NAN;
    double seconds = 0;
    for (guint i = 0; i < count; i++) {
        guint64 part;
        if (!g_ascii_string_to_unsigned(parts[i], 10, 0, G_MAXINT, &part, NULL))
            return NAN;
        seconds += (double)part * UNITS_S[count - 1 - i];
    }
    return seconds;
}

bool sacct_is_unfinished(Slice state)
{
    /* A state may be cut short, or go on as in "CANCELLED by 1000". */
    static const char *const STARTS[] = {"BOOT_FAIL", "CANCELLED", "DEADLINE",  "FAILED",
                                         "NODE_FAIL", "OUT_OF_ME", "PENDING",   "PREEMPTED",
                                         "REQUEUED",  "RUNNING",   "SUSPENDED", "REVOKED"};
    for (size_t i = 0; i < G_N_ELEMENTS(STARTS); i++)
        if (slice_starts_with(state, STARTS[i]))
            return true;
    return false;
}

bool sacct_is_cut(Slice cell)
{
    return cell.length > 1 && slice_end(cell)[-1] == '+' && slice_end(cell)[-2] != '+';
}

char *sacct_expand_path(const char *pattern, const SacctJob *job)
{
    GString *path = g_string_new("");
    for (const char *at = pattern; *at; at++) {
        if (g_str_has_prefix(at, "%A_%a")) {
            g_string_append(path, job->id);
            at += strlen("%A_%a") - 1;
        } else if (*at == '%' && (at[1] == 'j' || at[1] == 'x')) {
            g_string_append(path, *++at == 'j' ? job->id : job->name);
        } else {
            g_string_append_c(path, *at);
        }
    }
    return g_string_free(path, FALSE);
}
