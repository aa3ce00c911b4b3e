#include "job/progress_text.h"

enum { LONGEST_LINE = 65536, MOST_ROWS = 9999 };

/* A line that is drawn with several writes is complete after this long. Where bars are nested, one
 * below a newline has no known row until the cursor has gone back up, so it is given longer. */
static const double PAUSE_S = 0.01, NESTED_PAUSE_S = 0.5;

void progress_text_init(ProgressText *text, ShownLineReader read, void *data)
{
    *text = (ProgressText){read, data, .bytes = g_string_new("")};
}

void progress_text_clear(ProgressText *text)
{
    g_string_free(text->bytes, TRUE);
}

static void show(ProgressText *text, bool is_open)
{
    GString *bytes = text->bytes;
    /* The reader may have stopped inside a character that was not yet whole. */
    while (text->line.read_from > 0 && (bytes->str[text->line.read_from] & 0xc0) == 0x80)
        text->line.read_from++;
    if (text->lacks_start || text->line.read_from >= bytes->len)
        return;
    /* A copy, since a character that is cut now may yet be completed. */
    g_autofree char *mended = NULL;
    for (const char *bad = bytes->str; !g_utf8_validate(bad, -1, &bad); bad++) {
        mended = mended ?: g_strdup(bytes->str);
        mended[bad - bytes->str] = '?';
    }
    text->line.text = (Slice){mended ?: bytes->str, bytes->len};
    text->line.is_open = is_open || text->is_cut;
    text->line.read_from = text->read(&text->line, text->data);
}

static void end_line(ProgressText *text, bool next_is_redrawn)
{
    show(text, false);
    text->has_rows |= text->line.row > 0;
    bool is_redrawn = next_is_redrawn && (text->bytes->len > 0 || text->line.is_redrawn);
    g_string_truncate(text->bytes, 0);
    text->line = (ShownLine){.is_redrawn = is_redrawn};
    text->has_news = text->is_cut = text->lacks_start = false;
}

static void add_printable(ProgressText *text, const char *bytes, size_t length, double at_s)
{
    if (text->line.row > 0)
        end_line(text, true);
    size_t room = LONGEST_LINE - text->bytes->len;
    g_string_append_len(text->bytes, bytes, (gssize)MIN(length, room));
    text->is_cut |= length > room;
    text->line.at_s = at_s;
    text->has_news = true;
}

static void add_to_sequence(ProgressText *text, char byte)
{
    if (g_ascii_isdigit(byte))
        text->parameter = MIN(10 * text->parameter + (byte - '0'), MOST_ROWS);
    if (byte < '@')
        return;
    text->state = TEXT_PLAIN;
    if (byte == 'A' && text->bytes->len > 0)
        text->line.row = MIN(text->line.row + MAX(text->parameter, 1), MOST_ROWS);
    else if (strchr("BDEFGHfu", byte))
        end_line(text, true);
}

static void add_to_escape(ProgressText *text, char byte)
{
    if (text->state == TEXT_SEQUENCE) {
        add_to_sequence(text, byte);
    } else if (text->state == TEXT_ESCAPE && (byte == '[' || byte == ']')) {
        text->state = byte == '[' ? TEXT_SEQUENCE : TEXT_TITLE;
        text->parameter = 0;
    } else if (text->state == TEXT_ESCAPE && byte >= '0') {
        text->state = TEXT_PLAIN;
    }
}

static void add_control(ProgressText *text, char byte)
{
    if (byte == '\0')
        return;
    text->state = byte == '\033' ? TEXT_ESCAPE : TEXT_PLAIN;
    if (byte == '\n' || byte == '\r' || byte == '\b')
        end_line(text, byte != '\n');
}

static bool is_control(char byte)
{
    return (unsigned char)byte < ' ' && byte != '\t';
}

void progress_text_add(ProgressText *text, Slice bytes, double at_s)
{
    for (const char *at = bytes.at, *end = slice_end(bytes); at < end;) {
        const char *start = at++;
        if (is_control(*start)) {
            add_control(text, *start);
        } else if (text->state != TEXT_PLAIN) {
            add_to_escape(text, *start);
        } else {
            while (at < end && !is_control(*at))
                at++;
            add_printable(text, start, at - start, at_s);
        }
    }
}

void progress_text_skip(ProgressText *text)
{
    text->lacks_start = true;
    text->state = TEXT_PLAIN;
}

void progress_text_settle(ProgressText *text, double now_s)
{
    bool may_go_up = text->has_rows && text->line.row == 0 && !text->line.is_redrawn;
    if (!text->has_news || now_s < text->line.at_s + (may_go_up ? NESTED_PAUSE_S : PAUSE_S))
        return;
    text->has_news = false;
    show(text, text->line.row == 0);
}
