#include "base/slice.h"
#include "commands/nodes/scontrol_input.h"

#define LINE_LIMIT (1 << 20)

typedef enum {
    NAME,
    CORES_PER_SOCKET,
    CPUS,
    FEATURES,
    GRES,
    GRES_USED,
    MEMORY,
    SOCKETS,
    STATE,
    PARTITIONS,
    TRES,
    TRES_USED,
    /* From here on values are free text, in which anything can look like a key. */
    REASON,
    COMMENT,
    EXTRA,
    FIELDS,
} Field;

static const char *const KEYS[FIELDS] = {
    "NodeName",   "CoresPerSocket", "CPUTot", "AvailableFeatures", "Gres",    "GresUsed",
    "RealMemory", "Sockets",        "State",  "Partitions",        "CfgTRES", "AllocTRES",
    "Reason",     "Comment",        "Extra"};

typedef struct {
    char *values[FIELDS]; /* NULL until seen */
    GStringChunk *text;
    size_t line;   /* where it began; 0 before the first record */
    size_t margin; /* of the first record, for a listing that was indented as a whole */
    bool in_free_text;
} Pending;

static void pending_clear(Pending *pending)
{
    g_string_chunk_free(pending->text);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Pending, pending_clear)

static Field find_field(const char *key, size_t length)
{
    Field field = 0;
    while (field < FIELDS &&
           (*key != *KEYS[field] || strncmp(key, KEYS[field], length) != 0 || KEYS[field][length]))
        field++;
    return field;
}

static void take_fields(Pending *pending, const char *line)
{
    while (!pending->in_free_text && *(line += strspn(line, " \t\n"))) {
        const char *end = line + strcspn(line, " \t\n");
        const char *equals = memchr(line, '=', (size_t)(end - line));
        Field field = equals ? find_field(line, (size_t)(equals - line)) : FIELDS;
        pending->in_free_text = field >= REASON && field < FIELDS;
        if (field < REASON && !pending->values[field])
            pending->values[field] =
                g_string_chunk_insert_len(pending->text, equals + 1, end - equals - 1);
        line = end;
    }
}

static double number(const char *text)
{
    guint64 value;
    return text && g_ascii_string_to_unsigned(text, 10, 0, G_MAXINT64, &value, NULL) ? (double)value
                                                                                     : NAN;
}

static bool finish_record(ScontrolInput *input, Pending *pending, GError **error)
{
    char **values = pending->values;
    if (!pending->line)
        return true;
    /* Every version prints both. Without its Gres, a GPU node would pass for a CPU node. */
    if (!values[GRES] || !values[STATE])
        return error_fail(error,
                          "%s:%zu: node '%s' has no %s; save the whole output of "
                          "'scontrol show nodes'",
                          input->name, pending->line, values[NAME],
                          KEYS[values[GRES] ? STATE : GRES]);
    for (char *at = values[STATE]; *at; at++)
        *at = g_ascii_tolower(*at);
    NodeRecord record = {
        .name = values[NAME],
        .state = values[STATE],
        .gres = values[GRES],
        .features = values[FEATURES] ?: "",
        .partitions = values[PARTITIONS] ?: "",
        .gres_used = values[GRES_USED],
        .tres = values[TRES],
        .tres_used = values[TRES_USED],
        .cpus = number(values[CPUS]),
        .cores = number(values[SOCKETS]) * number(values[CORES_PER_SOCKET]),
        .memory_mib = number(values[MEMORY]),
    };
    if (!scontrol_take_record(input, &record, error))
        return false;
    g_string_chunk_clear(pending->text);
    *pending = (Pending){.text = pending->text, .margin = pending->margin};
    return true;
}

/* The later lines of a comment come as they were typed, so "NodeName=" alone proves nothing. */
static bool starts_record(const Pending *pending, const char *line, size_t indent)
{
    return g_str_has_prefix(line + indent, "NodeName=") &&
           (!pending->in_free_text ||
            (indent <= pending->margin && strstr(line, "CoresPerSocket=")));
}

static bool take_line(ScontrolInput *input, Pending *pending, const char *line, GError **error)
{
    static const char BYTE_ORDER_MARK[] = "\xef\xbb\xbf";
    if (g_str_has_prefix(line, BYTE_ORDER_MARK))
        line += strlen(BYTE_ORDER_MARK);
    size_t indent = strspn(line, " \t");
    if (starts_record(pending, line, indent)) {
        if (!pending->line)
            pending->margin = indent;
        if (!finish_record(input, pending, error))
            return false;
        pending->line = input->line;
    }
    if (pending->line)
        take_fields(pending, line);
    return true;
}

/* JSON may be one huge line, so it must be recognised before a line is read. What is passed over,
 * blanks and a byte order mark, stays at the start of `line`. */
static bool take_opening_brace(FILE *in, char *line, size_t *length)
{
    int c;
    while ((c = getc(in)) > 0 && strchr(" \t\xef\xbb\xbf", c) && *length < LINE_LIMIT / 2)
        line[(*length)++] = (char)c;
    if (c != '{')
        ungetc(c, in);
    return c == '{';
}

bool scontrol_parse(FILE *in, const char *name, NodeSink sink, void *context, GError **error)
{
    ScontrolInput input = {in, name, .line = 1, .sink = sink, .context = context};
    g_auto(Pending) pending = {.text = g_string_chunk_new(1024)};
    g_autofree char *line = g_malloc(LINE_LIMIT);
    for (;; input.line++) {
        size_t taken = 0;
        if (!pending.line && take_opening_brace(in, line, &taken) &&
            !scontrol_parse_json(&input, error))
            return false;
        if (!fgets(line + taken, (int)(LINE_LIMIT - taken), in))
            break;
        if (!strchr(line, '\n') && !feof(in))
            return error_fail(error,
                              "%s:%zu: the line is over 1 MiB or is not text; save it as UTF-8",
                              name, input.line);
        for (char *rest = line; rest;)
            if (!take_line(&input, &pending, strsep(&rest, "\r"), error))
                return false;
    }
    if (ferror(in))
        return error_errno(error, "cannot read %s", name);
    return finish_record(&input, &pending, error) &&
           (input.records > 0 ||
            error_fail(error, "%s: no node found; expected the output of 'scontrol show nodes'",
                       name));
}
