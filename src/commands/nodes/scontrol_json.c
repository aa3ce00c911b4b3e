/* A whole document would take gigabytes as a tree. So the outer object and its list of nodes are
 * walked here, and Jansson parses one value at a time. */
#include "commands/nodes/scontrol_input.h"
#include "render/json.h"

#include <string.h>

enum { MOST_VALUE_BYTES = 1 << 20 };

typedef struct {
    ScontrolInput *input;
    size_t bytes;
} Feeding;

static int take_byte(ScontrolInput *input)
{
    int c = getc_unlocked(input->in);
    input->line += c == '\n';
    return c;
}

/* A byte at a time, so that Jansson takes nothing from beyond the value. */
static size_t feed(void *buffer, G_GNUC_UNUSED size_t size, void *data)
{
    Feeding *feeding = data;
    int c = ++feeding->bytes > MOST_VALUE_BYTES ? EOF : take_byte(feeding->input);
    *(char *)buffer = (char)c;
    return c != EOF;
}

static int peek(ScontrolInput *input)
{
    int c;
    do
        c = take_byte(input);
    while (c != EOF && g_ascii_isspace(c));
    return ungetc(c, input->in);
}

static bool take_mark(ScontrolInput *input, char mark)
{
    return peek(input) == mark && take_byte(input) == mark;
}

static bool fail(const ScontrolInput *input, const char *cause, GError **error)
{
    return error_fail(error, "%s:%zu: %s; save the whole output of 'scontrol --json show nodes'",
                      input->name, input->line, cause);
}

static bool expect(ScontrolInput *input, char mark, GError **error)
{
    return take_mark(input, mark) || fail(input, units_label("'%c' expected", mark).text, error);
}

static json_t *take_value(ScontrolInput *input, GError **error)
{
    /* Jansson finds the end of a number or a bare word by reading past it. None is needed here. */
    if (g_ascii_isalnum(peek(input)) || peek(input) == '-') {
        while (peek(input) > 0 && !strchr(",]}", peek(input)))
            take_byte(input);
        return json_null();
    }
    json_error_t cause;
    Feeding feeding = {input, 0};
    json_t *value =
        json_load_callback(feed, &feeding, JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, &cause);
    if (!value)
        fail(input,
             feeding.bytes > MOST_VALUE_BYTES ? "a node or value is larger than the limit of 1 MiB"
                                              : cause.text,
             error);
    return value;
}

/* Later versions wrap some numbers as {"set": true, "number": 4}. */
static double number(const json_t *node, const char *key)
{
    const json_t *value = json_object_get(node, key);
    if (json_is_true(json_object_get(value, "set")))
        value = json_object_get(value, "number");
    double amount = json_is_number(value) ? json_number_value(value)
                                          : units_parse_number(json_string_value(value) ?: "");
    return amount >= 0 && amount <= 0x1p63 ? amount : NAN;
}

/* Lists were strings before they became arrays. */
static void append_words(GString *list, const json_t *value, const char *separator)
{
    if (json_string_length(value) > 0)
        g_string_append(g_string_append(list, list->len ? separator : ""),
                        json_string_value(value));
    for (size_t i = 0; i < json_array_size(value); i++)
        append_words(list, json_array_get(value, i), separator);
}

static char *list_text(const json_t *node, const char *key)
{
    GString *list = g_string_new(NULL);
    append_words(list, json_object_get(node, key), ",");
    return g_string_free(list, FALSE);
}

static const char *text(const json_t *node, const char *key)
{
    const json_t *value = json_object_get(node, key);
    return json_is_null(value) ? "" : json_string_value(value);
}

static bool take_node(ScontrolInput *input, GError **error)
{
    g_autoptr(json_t) node = take_value(input, error);
    if (!node)
        return false;
    if (!text(node, "name") || !text(node, "gres"))
        return fail(input, "a node has no \"name\" or no \"gres\"", error);
    g_autofree char *features = list_text(node, "features");
    g_autofree char *partitions = list_text(node, "partitions");
    g_autoptr(GString) state = g_string_new(NULL);
    append_words(state, json_object_get(node, "state"), "+");
    append_words(state, json_object_get(node, "state_flags"), "+");
    NodeRecord record = {
        .name = text(node, "name"),
        .state = g_string_ascii_down(state)->str,
        .gres = text(node, "gres"),
        .features = features,
        .partitions = partitions,
        .gres_used = text(node, "gres_used"),
        .tres = text(node, "tres"),
        .tres_used = text(node, "tres_used"),
        .cpus = number(node, "cpus"),
        .cores = number(node, "sockets") * number(node, "cores"),
        .memory_mib = number(node, "real_memory"),
    };
    return scontrol_take_record(input, &record, error);
}

static bool take_nodes(ScontrolInput *input, GError **error)
{
    if (!expect(input, '[', error))
        return false;
    while (peek(input) != ']') {
        if (!take_node(input, error))
            return false;
        if (!take_mark(input, ','))
            break;
    }
    return expect(input, ']', error);
}

static bool take_member(ScontrolInput *input, GError **error)
{
    g_autoptr(json_t) name = take_value(input, error);
    if (!name || !expect(input, ':', error))
        return false;
    const char *key = json_string_value(name) ?: "";
    if (g_str_equal(key, "nodes"))
        return take_nodes(input, error);
    if (g_str_equal(key, "sinfo"))
        return fail(input, "this is sinfo's summary, which does not describe each node", error);
    g_autoptr(json_t) value = take_value(input, error);
    const json_t *first = json_array_get(value, 0);
    if (first && g_str_equal(key, "errors"))
        return error_fail(error, "%s: Slurm reported an error, so nodes may be missing: %s",
                          input->name, text(first, "error") ?: "no cause given");
    return value != NULL;
}

bool scontrol_parse_json(ScontrolInput *input, GError **error)
{
    while (peek(input) != '}') {
        if (!take_member(input, error))
            return false;
        if (!take_mark(input, ','))
            break;
    }
    return expect(input, '}', error);
}
