#include "commands/govern/boinc/markup.h"

#include "base/text.h"
#include "base/units.h"

typedef enum { TAG_OPEN, TAG_CLOSE, TAG_BARE, TAG_UNENDED } TagKind;

typedef struct {
    TagKind kind;
    Slice name;
    const char *start, *end;
} Tag;

static const char CDATA_OPEN[] = "<![CDATA[", CDATA_CLOSE[] = "]]>";

static Slice between(const char *from, const char *to)
{
    return (Slice){from, (size_t)(to - from)};
}

static bool begins(const char *at, const char *end, const char *word)
{
    return (size_t)(end - at) >= strlen(word) && memcmp(at, word, strlen(word)) == 0;
}

/* Not memmem, whose sanitized form checks the whole of the text at every call. */
static const char *after(const char *at, const char *end, const char *word)
{
    for (; at < end; at++)
        if (*at == *word && begins(at, end, word))
            return at + strlen(word);
    return NULL;
}

/* The end of the comment or declaration at `at`: `at` itself if there is none, NULL if it has no
 * end. */
static const char *past_remark(const char *at, const char *end)
{
    if (begins(at, end, "<!--"))
        return after(at + 4, end, "-->");
    return begins(at, end, "<?xml") ? after(at, end, ">") : at;
}

static bool is_name_byte(char c)
{
    return g_ascii_isalnum(c) || c == '_' || c == '-' || c == '.' || c == ':';
}

/* False if the < at `at` is only text. */
static bool read_tag(const char *at, const char *end, Tag *tag)
{
    bool closes = begins(at, end, "</");
    const char *name = at + 1 + closes, *p = name;
    while (p < end && is_name_byte(*p))
        p++;
    *tag = (Tag){.name = between(name, p), .start = at};
    while (p < end && *p != '>' && *p != '<')
        p++;
    if (tag->name.length == 0 || p == end || *p == '<')
        return false;
    tag->kind = closes ? TAG_CLOSE : p[-1] == '/' ? TAG_BARE : TAG_OPEN;
    tag->end = p + 1;
    return true;
}

static bool next_tag(const char *at, const char *end, Tag *tag)
{
    while (at < end && (at = memchr(at, '<', end - at))) {
        const char *past =
            begins(at, end, CDATA_OPEN) ? after(at, end, CDATA_CLOSE) : past_remark(at, end);
        if (!past) {
            *tag = (Tag){TAG_UNENDED, SLICE_EMPTY, at, end};
            return true;
        }
        if (past == at && read_tag(at, end, tag))
            return true;
        at = MAX(past, at + 1);
    }
    return false;
}

/* BOINC nests no element in one of the same name, so a second opening means a lost closing. */
static bool find_closing(const Tag *open, const char *end, Tag *close)
{
    for (const char *at = open->end; next_tag(at, end, close); at = close->end)
        if (close->kind != TAG_BARE && slice_equal(close->name, open->name))
            return close->kind == TAG_CLOSE;
    return false;
}

bool markup_next(Slice *rest, Element *element)
{
    const char *end = slice_end(*rest);
    Tag open, close;
    if (!next_tag(rest->at, end, &open)) {
        *rest = between(end, end);
        return false;
    }
    if (open.kind == TAG_BARE) {
        close = (Tag){.start = open.end, .end = open.end};
    } else if (open.kind != TAG_OPEN || !find_closing(&open, end, &close)) {
        *rest = between(open.start, end);
        return false;
    }
    *element = (Element){open.name, between(open.end, close.start), between(open.start, close.end),
                         open.kind == TAG_BARE};
    *rest = between(close.end, end);
    return true;
}

bool markup_is(const Element *element, const char *name)
{
    return slice_equal(element->name, slice_of(name));
}

bool markup_find(Slice text, const char *name, Element *found)
{
    for (Element element; markup_next(&text, &element);) {
        if (markup_is(&element, name)) {
            if (found)
                *found = element;
            return true;
        }
    }
    return false;
}

Slice markup_trim(Slice text)
{
    const char *at = text.at, *end = slice_end(text);
    while (at < end && g_ascii_isspace(*at))
        at++;
    while (at < end && g_ascii_isspace(end[-1]))
        end--;
    return between(at, end);
}

bool markup_contains(Slice text, const char *part)
{
    return after(text.at, slice_end(text), part) != NULL;
}

Slice markup_skip_filler(Slice text)
{
    const char *at = text.at, *end = slice_end(text);
    while (at < end) {
        const char *past = g_ascii_isspace(*at) ? at + 1 : past_remark(at, end);
        if (!past || past == at)
            break;
        at = past;
    }
    return between(at, end);
}

Slice markup_value(Slice inner)
{
    Slice rest = markup_skip_filler(inner);
    const char *tag = memchr(rest.at, '<', rest.length);
    return markup_trim(tag ? between(rest.at, tag) : rest);
}

double markup_number(Slice inner)
{
    Slice value = markup_value(inner);
    char text[64] = "";
    if (value.length >= sizeof text || memchr(value.at, '\0', value.length))
        return NAN;
    memcpy(text, value.at, value.length);
    return units_parse_number(text);
}

/* Moves past one character or escape. The client escapes single bytes, not code points. */
static char take_byte(const char **at, const char *end)
{
    static const char *const NAMED[] = {"&&amp;", "<&lt;", ">&gt;", "\"&quot;", "'&apos;"};
    for (size_t i = 0; **at == '&' && i < G_N_ELEMENTS(NAMED); i++) {
        if (begins(*at, end, NAMED[i] + 1)) {
            *at += strlen(NAMED[i] + 1);
            return NAMED[i][0];
        }
    }
    if (begins(*at, end, "&#")) {
        const char *p = *at + 2;
        int code = 0;
        while (p < end && g_ascii_isdigit(*p) && code < 256)
            code = code * 10 + (*p++ - '0');
        if (code > 0 && code < 256 && begins(p, end, ";")) {
            *at = p + 1;
            return (char)code;
        }
    }
    return *(*at)++;
}

char *markup_text(Slice inner)
{
    g_autoptr(GString) text = g_string_new(NULL);
    Slice rest = markup_skip_filler(inner);
    if (begins(rest.at, slice_end(rest), CDATA_OPEN)) {
        const char *past = after(rest.at, slice_end(rest), CDATA_CLOSE);
        Slice raw = markup_trim(between(rest.at + strlen(CDATA_OPEN),
                                        past ? past - strlen(CDATA_CLOSE) : slice_end(rest)));
        g_string_append_len(text, raw.at, raw.length);
    } else {
        Slice value = markup_value(rest);
        for (const char *at = value.at; at < slice_end(value);)
            g_string_append_c(text, take_byte(&at, slice_end(value)));
    }
    return text_printable(text->str, NULL);
}

double markup_child_number(Slice parent, const char *name)
{
    Element child;
    return markup_find(parent, name, &child) ? markup_number(child.inner) : NAN;
}

char *markup_child_text(Slice parent, const char *name)
{
    Element child;
    return markup_find(parent, name, &child) ? markup_text(child.inner) : g_strdup("");
}
