#include "render/html.h"

#include "base/replace.h"
#include "base/text.h"
#include "render/html_assets.h"

#include <stdlib.h>
#include <string.h>

/* In "--html *.log" the first log is no input, yet it must not be lost. */
static bool holds_something_else(const char *path)
{
    return !g_regex_match_simple("\\.html?\\z", path, G_REGEX_CASELESS | G_REGEX_RAW, 0) &&
           replace_finds(path, "(?!<)");
}

bool html_check_path(const char *path, const char *const *inputs, GError **error)
{
    if (!path)
        return true;
    for (; *inputs; inputs++)
        if (replace_is_same(path, g_str_equal(*inputs, "-") ? "/dev/stdin" : *inputs))
            return error_usage(error, "--html: %s holds the data itself; name another file", path);
    if (!replace_check(path, error))
        return false;
    return !holds_something_else(path) ||
           error_usage(error, "--html: %s exists and is not a page; name another file", path);
}

static void put_text(FILE *out, const char *text)
{
    g_autofree char *printable = text_printable(text, NULL);
    /* XML forbids U+FFFE and U+FFFF even when they are escaped. */
    for (char *at = printable; (at = strstr(at, "\xef\xbf")); at += 2)
        at[2] = (char)MIN((guchar)at[2], 0xbd);
    g_autofree char *escaped = g_markup_escape_text(printable, -1);
    fputs(escaped, out);
}

/* g_markup_printf_escaped would let through what is not UTF-8, and control characters. */
void html_printf(FILE *out, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    for (const char *at = format; *at; at++) {
        if (*at != '%')
            fputc(*at, out);
        else if (*++at == 's')
            put_text(out, va_arg(args, const char *));
        else if (*at == 'd')
            fprintf(out, "%d", va_arg(args, int));
        else if (*at == 'g')
            fprintf(out, "%.15g", round(va_arg(args, double) * 10) / 10);
        else
            g_assert_not_reached();
    }
    va_end(args);
}

static char *policy_hash(const char *text)
{
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA256);
    guint8 digest[32];
    g_checksum_update(sum, (const guchar *)text, -1);
    g_checksum_get_digest(sum, digest, &(gsize){sizeof digest});
    return g_base64_encode(digest, sizeof digest);
}

Html *html_new(const char *title, const char *subject, const char *byline)
{
    Html *html = g_new0(Html, 1);
    FILE *out = html->out = open_memstream(&html->bytes, &html->length);
    g_assert(out); /* it fails only without memory, as g_new0 does */
    g_autofree char *style = policy_hash(HTML_STYLE), *script = policy_hash(HTML_SCRIPT);
    fprintf(out,
            "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
            "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
            "style-src 'sha256-%s'; script-src 'sha256-%s'; img-src data:; base-uri 'none'; "
            "form-action 'none'\">\n"
            "<meta name=\"viewport\" content=\"width=device-width,initial-scale=1\">\n"
            "<link rel=\"icon\" href=\"data:,\">\n<style>%s</style>\n",
            style, script, HTML_STYLE);
    html_printf(out, "<title>%s%s%s</title></head><body><main><header><h1>%s</h1>", title,
                subject ? ": " : "", subject ?: "", title);
    if (subject)
        html_printf(out, "<code>%s</code>", subject);
    if (byline)
        html_printf(out, "<p>%s</p>", byline);
    fputs("</header>\n", out);
    return html;
}

void html_free(Html *html)
{
    fclose(html->out);
    free(html->bytes);
    g_free(html);
}

bool html_save(Html *html, const char *path, GError **error)
{
    fprintf(html->out,
            "<footer>Made by gpugauge " GPUGAUGE_VERSION "</footer></main>\n"
            "<script>%s</script></body></html>\n",
            HTML_SCRIPT);
    if (fflush(html->out) != 0 || ferror(html->out))
        return error_errno(error, "cannot make %s", path);
    return replace_file(path, html->bytes, html->length, error);
}

const char *html_class(Style style)
{
    static const char *const CLASSES[] = {
        [STYLE_PLAIN] = "",    [STYLE_BOLD] = "bold", [STYLE_GOOD] = "good",
        [STYLE_WARN] = "warn", [STYLE_BAD] = "bad",
    };
    return CLASSES[style];
}

void html_section(FILE *out, const char *title)
{
    fputc('\n', out);
    html_printf(out, "<h2>%s</h2>", title);
}

void html_lead(FILE *out, const char *text)
{
    html_printf(out, "<p class=\"lead\">%s</p>", text);
}

void html_say(FILE *out, Style style, const char *text)
{
    if (style == STYLE_BOLD)
        html_printf(out, "<h3>%s</h3>", text);
    else
        html_printf(out, "<p class=\"%s\">%s</p>", html_class(style), text);
    fputc('\n', out);
}

void html_tiles(FILE *out, const Tile *tiles, size_t count)
{
    fputs("<div class=\"tiles\">", out);
    for (const Tile *tile = tiles; tile < tiles + count; tile++)
        if (!g_str_equal(tile->value.text, "-"))
            html_printf(out, "<div><span>%s</span><b>%s</b><span>%s</span></div>", tile->title,
                        tile->value.text, tile->detail.text);
    fputs("</div>\n", out);
}

void html_facts(FILE *out, const Fact *facts, size_t count)
{
    fputs("<dl>", out);
    for (const Fact *fact = facts; fact < facts + count; fact++)
        if (fact->value && *fact->value)
            html_printf(out, "<dt>%s</dt><dd>%s</dd>", fact->name, fact->value);
    fputs("</dl>\n", out);
}
