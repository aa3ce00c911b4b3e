#include "base/text.h"

#include <stdbool.h>
#include <string.h>

static bool reorders_text(gunichar c)
{
    return (c >= 0x202a && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
}

char *text_printable(const char *text, const char *also)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    GString *out = g_string_sized_new(strlen(valid));
    for (const char *at = valid; *at; at = g_utf8_next_char(at)) {
        gunichar c = g_utf8_get_char(at);
        if (reorders_text(c))
            g_string_append_printf(out, "\\u%04x", c);
        else if (g_unichar_iscntrl(c) || (also && c < 0x80 && strchr(also, (int)c)))
            g_string_append_printf(out, "\\x%02x", c);
        else
            g_string_append_unichar(out, c);
    }
    return g_string_free(out, FALSE);
}

char *text_shell_words(char *const *words)
{
    static const char PLAIN[] = G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "%+,-./:=@_{}";
    if (!words || !*words)
        return NULL;
    GString *text = g_string_new(NULL);
    for (; *words; words++) {
        /* bash would expand {a,b} and {1..3}. */
        bool expands = strchr(*words, '{') && (strchr(*words, ',') || strstr(*words, ".."));
        bool plain = **words && !(*words)[strspn(*words, PLAIN)] && !expands;
        g_autofree char *quoted = plain ? NULL : g_shell_quote(*words);
        g_string_append_printf(text, "%s%s", text->len ? " " : "", quoted ?: *words);
    }
    return g_string_free(text, FALSE);
}
