#include "commands/nodes/site_rules_terms.h"

#include <string.h>

#define BLANKS " \t"

enum { LONGEST_LINE_KIB = 64 };

typedef enum { TEXT, COUNT, HOST_SIZE, GPU_SIZE, NOTHING } ValueKind;

static const struct {
    const char *key;
    ValueKind value;
} TERMS[] = {
    [IF_NAME] = {"name", TEXT},
    [IF_PARTITION] = {"partition", TEXT},
    [IF_FEATURE] = {"feature", TEXT},
    [IF_STATE] = {"state", TEXT},
    [IF_GPU] = {"gpu", TEXT},
    [IF_CPUS] = {"cpus", COUNT},
    [IF_CORES] = {"cores", COUNT},
    [IF_MEMORY] = {"memory", HOST_SIZE},
    [SET_SYSTEM] = {"system", TEXT},
    [SET_HARDWARE] = {"hardware", TEXT},
    [SET_CORES] = {"cores", COUNT},
    [SET_GPU] = {"gpu", TEXT},
    [SET_GPU_MEMORY] = {"gpu-memory", GPU_SIZE},
    [SET_HIDE] = {"hide", NOTHING},
};

static const char *const EXAMPLES[] = {
    [TEXT] = "a value, in quotes if it has blanks",
    [COUNT] = "a whole number",
    [HOST_SIZE] = "a size such as 375GB or 384000MB",
    [GPU_SIZE] = "a size such as 40GB",
};

static bool take(const char **at, const char *mark)
{
    *at += strspn(*at, BLANKS);
    if (!g_str_has_prefix(*at, mark))
        return false;
    *at += strlen(mark);
    return true;
}

static bool at_end(const char **at)
{
    return take(at, "") && (**at == '\0' || **at == '#');
}

/* NULL if there is none, or if its quotes are not closed. */
static char *take_word(const char **at, GStringChunk *text)
{
    const char *start = *at += strspn(*at, BLANKS), *end = start;
    if (*start == '"' || *start == '\'') {
        if (!(end = strchr(start + 1, *start)))
            return NULL;
        start++;
        *at = end + 1;
    } else {
        while (*end && !strchr(BLANKS ",=#", *end) && !g_str_has_prefix(end, "->"))
            end++;
        *at = end;
    }
    return end > start ? g_string_chunk_insert_len(text, start, end - start) : NULL;
}

static bool is_one_of(const char *unit, const char *const *units)
{
    g_autofree char *lower = g_ascii_strdown(unit, -1);
    return g_strv_contains(units, lower);
}

static bool read_number(TermValue *value, ValueKind kind, const char **at, GStringChunk *text)
{
    static const char *const GB[] = {"g", "gb", "gib", NULL}, *const MB[] = {"m", "mb", "mib",
                                                                             NULL};
    char *end;
    value->number = (double)g_ascii_strtoull(value->text, &end, 10);
    const char *unit = end, *ahead = *at, *next = take_word(&ahead, text) ?: "";
    if (!*unit && (is_one_of(next, GB) || is_one_of(next, MB))) {
        unit = next;
        *at = ahead;
    }
    value->in_gb = is_one_of(unit, GB);
    /* A leading zero is the sign of a thousands separator, as in "2,000,000". */
    return *value->text >= '1' && *value->text <= '9' &&
           (!*unit || (kind != COUNT && value->in_gb) ||
            (kind == HOST_SIZE && is_one_of(unit, MB)));
}

static bool take_values(Term *term, const char **at, GStringChunk *text, GError **error)
{
    ValueKind kind = TERMS[term->kind].value;
    if (kind == NOTHING)
        return true;
    bool valid = take(at, "=");
    do {
        TermValue value = {.text = take_word(at, text)};
        valid = valid && value.text && (kind == TEXT || read_number(&value, kind, at, text));
        if (!valid)
            return error_fail(error, "'%s' needs '=' and %s", TERMS[term->kind].key,
                              EXAMPLES[kind]);
        g_array_append_val(term->values, value);
    } while (term->kind < SET_SYSTEM && take(at, ","));
    return true;
}

static bool take_term(GArray *rule, bool setting, const char **at, GStringChunk *text,
                      GError **error)
{
    const char *start = *at;
    char *key = take_word(at, text);
    if (!key)
        return error_fail(error, "cannot read '%s'; a rule is like 'gpu=a100 -> gpu-memory=40GB'",
                          start);
    g_autofree char *plain = g_strdelimit(g_ascii_strdown(key, -1), "_", '-');
    g_autoptr(GString) choices = g_string_new(NULL);
    for (TermKind kind = setting ? SET_SYSTEM : IF_NAME; kind <= (setting ? SET_HIDE : IF_MEMORY);
         kind++) {
        if (g_str_equal(plain, TERMS[kind].key)) {
            Term term = {kind, g_array_new(FALSE, FALSE, sizeof(TermValue))};
            g_array_append_val(rule, term);
            return take_values(&term, at, text, error);
        }
        g_string_append_printf(choices, "%s%s", choices->len ? ", " : "", TERMS[kind].key);
    }
    return error_fail(error, "'%s' is not a %s '->'; use %s", key,
                      setting ? "setting, which comes after" : "condition, which comes before",
                      choices->str);
}

static void clear_term(void *term)
{
    g_array_unref(((Term *)term)->values);
}

static bool take_rule(SiteRules *rules, const char *at, GError **error)
{
    if (at_end(&at))
        return true;
    GArray *rule = g_array_new(FALSE, FALSE, sizeof(Term));
    g_array_set_clear_func(rule, clear_term);
    g_ptr_array_add(rules->rules, rule);
    take(&at, "*");
    while (!take(&at, "->") && !at_end(&at))
        if (!take_term(rule, false, &at, rules->text, error))
            return false;
    if (at_end(&at))
        return error_fail(error, "the rule sets nothing; end it like '-> system=NAME'");
    while (!at_end(&at)) {
        if (!take_term(rule, true, &at, rules->text, error))
            return false;
        take(&at, ",");
    }
    return true;
}

static bool take_line(SiteRules *rules, const char *line, GError **error)
{
    if (strlen(line) > LONGEST_LINE_KIB << 10)
        return error_fail(error, "the line is longer than the limit of %d KiB; split the rule",
                          LONGEST_LINE_KIB);
    /* This makes plain blanks of the no-break ones that come with pasted text. Its time grows with
     * the square of the length. */
    g_autofree char *normal = g_utf8_normalize(line, -1, G_NORMALIZE_NFKC);
    const char *at = normal;
    take(&at, "\xef\xbb\xbf");
    return take_rule(rules, at, error);
}

SiteRules *site_rules_parse(const char *text, size_t length, const char *name, GError **error)
{
    g_autoptr(SiteRules) rules = g_new(SiteRules, 1);
    rules->rules = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    rules->text = g_string_chunk_new(1024);
    const char *invalid;
    if (!g_utf8_validate(text, (gssize)length, &invalid)) {
        size_t line = 1;
        for (const char *at = text; at < invalid; at++)
            line += *at == '\n';
        error_set(error, ERROR_FAILED, "%s:%zu: this is not UTF-8; save it as that", name, line);
        return NULL;
    }
    g_autofree char *copy = g_strndup(text, length);
    /* As \R, which would have the rest of the text checked for UTF-8 again at every line. */
    g_auto(GStrv) lines =
        g_regex_split_simple("\r\n|[\n-\r]|\xc2\x85|\xe2\x80[\xa8\xa9]", copy, G_REGEX_RAW, 0);
    for (char **line = lines; *line; line++) {
        if (!take_line(rules, *line, error)) {
            g_prefix_error(error, "%s:%td: ", name, line - lines + 1);
            return NULL;
        }
    }
    return g_steal_pointer(&rules);
}

void site_rules_free(SiteRules *rules)
{
    g_ptr_array_unref(rules->rules);
    g_string_chunk_free(rules->text);
    g_free(rules);
}
