#include "commands/govern/boinc/draft.h"

/* The blanks between the start of a line and `at`. False if anything else is there. */
static bool indent_before(const GString *text, const char *at, Slice *indent)
{
    const char *start = at;
    while (start > text->str && slice_is_blank(start[-1]))
        start--;
    *indent = (Slice){start, (size_t)(at - start)};
    return start > text->str && start[-1] == '\n';
}

static bool child_indent(const GString *text, Slice inner, Slice *indent)
{
    Element child;
    return markup_next(&inner, &child) && indent_before(text, child.whole.at, indent);
}

Draft draft_of(GString *text, size_t root)
{
    Draft draft = {text, markup_holds(slice_of_string(text), "\r\n") ? "\r\n" : "\n", "    "};
    Slice indent;
    if (child_indent(text, draft_element(&draft, root).inner, &indent))
        g_strlcpy(draft.step, indent.at, MIN(indent.length + 1, sizeof draft.step));
    return draft;
}

Element draft_element(const Draft *draft, size_t place)
{
    Slice rest = {draft->text->str + place, draft->text->len - place};
    Element element = {SLICE_EMPTY, {rest.at, 0}, {rest.at, 0}, true};
    markup_next(&rest, &element);
    return element;
}

size_t draft_place(const Draft *draft, const Element *element)
{
    return (size_t)(element->whole.at - draft->text->str);
}

size_t draft_add(Draft *draft, size_t parent, const char *name, const char *value)
{
    Slice inner = draft_element(draft, parent).inner, outer, own;
    g_autoptr(GString) indent = g_string_new(NULL);
    bool lines = indent_before(draft->text, slice_end(inner), &outer);
    if (lines && child_indent(draft->text, inner, &own))
        g_string_append_len(indent, own.at, own.length);
    else if (lines)
        g_string_append(g_string_append_len(indent, outer.at, outer.length), draft->step);
    const char *line_end = lines ? draft->line_end : "";
    g_autofree char *added = g_strconcat(indent->str, "<", name, ">", value ?: line_end,
                                         value ? "" : indent->str, "</", name, ">", line_end, NULL);
    size_t at = (size_t)((lines ? outer.at : slice_end(inner)) - draft->text->str);
    g_string_insert(draft->text, at, added);
    return at + indent->len;
}

void draft_replace(GString *text, Slice old, Slice new)
{
    gssize at = old.at - text->str;
    g_string_erase(text, at, old.length);
    g_string_insert_len(text, at, new.at, new.length);
}

void draft_remove(GString *text, Slice whole)
{
    Slice indent;
    const char *end = slice_end(whole), *line_end = end + (*end == '\r');
    if (indent_before(text, whole.at, &indent) && *line_end == '\n')
        whole = (Slice){indent.at, (size_t)(line_end + 1 - indent.at)};
    draft_replace(text, whole, SLICE_EMPTY);
}
