#include "commands/collect/remote/xml.h"

#include <stdbool.h>

enum { MOST_DEPTH = 16, MOST_TAGS = 200000 };

static json_t *innermost(json_t *open)
{
    return json_array_get(open, json_array_size(open) - 1);
}

static void begin(G_GNUC_UNUSED GMarkupParseContext *context, const char *name,
                  G_GNUC_UNUSED const char **attributes, G_GNUC_UNUSED const char **values,
                  void *open, GError **error)
{
    json_t *parent = innermost(open), *element = json_pack("{ssss}", "<", name, "", "");
    if (!json_object_get(parent, name))
        json_object_set_new(parent, name, json_array());
    json_array_append(json_object_get(parent, name), element);
    json_array_append_new(open, element);
    if (!element || json_array_size(open) > MOST_DEPTH)
        g_set_error_literal(error, G_MARKUP_ERROR, G_MARKUP_ERROR_PARSE, "unlike S3's");
}

static void end(G_GNUC_UNUSED GMarkupParseContext *context, G_GNUC_UNUSED const char *name,
                void *open, G_GNUC_UNUSED GError **error)
{
    /* The root stays, as the result. */
    if (json_array_size(open) > 1)
        json_array_remove(open, json_array_size(open) - 1);
}

static void take_text(G_GNUC_UNUSED GMarkupParseContext *context, const char *text, gsize length,
                      void *open, G_GNUC_UNUSED GError **error)
{
    json_object_set_new(innermost(open), "", json_stringn(text, length));
}

static size_t count_tags(const GString *text)
{
    size_t count = 0;
    for (size_t i = 0; i < text->len; i++)
        count += text->str[i] == '<';
    return count;
}

json_t *xml_parse(const GString *text)
{
    static const GMarkupParser PARSER = {
        .start_element = begin, .end_element = end, .text = take_text};
    if (count_tags(text) > MOST_TAGS)
        return NULL;
    g_autoptr(json_t) open = json_array();
    g_autoptr(GMarkupParseContext) context =
        g_markup_parse_context_new(&PARSER, G_MARKUP_TREAT_CDATA_AS_TEXT, open, NULL);
    bool is_whole = g_markup_parse_context_parse(context, text->str, text->len, NULL) &&
                    g_markup_parse_context_end_parse(context, NULL);
    return is_whole ? json_incref(json_array_get(open, 0)) : NULL;
}

const char *xml_text(const json_t *element, const char *name)
{
    const json_t *child = json_array_get(json_object_get(element, name), 0);
    return json_string_value(json_object_get(child, ""));
}
