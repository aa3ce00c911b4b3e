#include "guardian/amdgpu_clocks.h"

#include "base/sysfile.h"

#include <string.h>

/* Navi lists three lines at most, and its middle one is the present clock, not a level. */
enum { FEWEST_LEVELS = 4 };

static char **split_lines(const char *bytes, size_t length)
{
    g_autofree char *text = g_malloc0(length + 1);
    for (size_t i = 0; i < length; i++)
        text[i] = bytes[i] ? g_ascii_tolower(bytes[i]) : '\n';
    return g_strsplit(text, "\n", -1);
}

/* The number at `*text` if "mhz" follows it; `*text` then moves past that. */
static double take_mhz(const char **text)
{
    char *end;
    double mhz = sysfile_parse_number(*text, &end);
    if (end == *text || !g_str_has_prefix(end, "mhz"))
        return NAN;
    *text = end + strlen("mhz");
    return mhz;
}

bool amdgpu_clocks_parse_range(const char *bytes, size_t length, KnobState *state)
{
    g_auto(GStrv) lines = split_lines(bytes, length);
    double ends[2] = {NAN, NAN}, floor_mhz = NAN;
    const char *section = "";
    for (char **line = lines; *line; line++) {
        const char *rest = strchr(g_strstrip(*line), ':');
        if (!rest)
            continue;
        if (!*++rest)
            section = *line;
        else if (g_str_equal(section, "od_range:") && g_str_has_prefix(*line, "sclk:"))
            floor_mhz = take_mhz(&rest);
        else if (g_str_equal(section, "od_sclk:") || g_str_equal(section, "gfxclk:")) {
            double mhz = take_mhz(&rest);
            if (strstr(rest, "mv") || !strchr("012", **line))
                return false;
            /* An MI200 on Linux 6.1 lists its present clock between the two, unless it is at one.
             */
            ends[**line != '0'] = mhz;
        }
    }
    if (!(ends[0] <= ends[1]))
        return false;
    state->now.low = ends[0];
    state->now.high = state->top = state->most = ends[1];
    state->least = fmin(floor_mhz, ends[0]) + 1;
    state->readable = state->ceiling_only = true;
    return true;
}

bool amdgpu_clocks_parse_levels(const char *bytes, size_t length, KnobState *state)
{
    g_auto(GStrv) lines = split_lines(bytes, length);
    state->count = 0;
    for (char **line = lines; *line && state->count < KNOB_MOST_STEPS; line++) {
        char *colon;
        guint64 level = g_ascii_strtoull(*line, &colon, 10);
        const char *rest = colon + 1;
        if (colon > *line && *colon == ':' && level == state->count)
            state->steps[state->count++] = take_mhz(&rest);
    }
    for (unsigned i = 1; i < state->count; i++)
        if (!(state->steps[i] > state->steps[i - 1]))
            return false;
    if (state->count < FEWEST_LEVELS)
        return false;
    state->least = state->steps[0];
    state->top = state->most = state->steps[state->count - 1];
    return true;
}
