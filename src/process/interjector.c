#include "process/interjector.h"

#include "base/io.h"

#include <glib.h>
#include <string.h>
#include <sys/ioctl.h>

/* While nothing waits, the end of a large write is enough to know where the cursor is. */
enum { FOLLOWED_BYTES = 4096, MOST_ROWS = 200 };

static const double PAUSE_S = 0.02, REST_S = 1, PATIENCE_S = 5;

static void follow_escape(Cursor *cursor, char byte)
{
    bool is_first = cursor->escape++ == 1;
    if (g_ascii_isdigit(byte))
        cursor->parameter = MIN(10 * cursor->parameter + (byte - '0'), MOST_ROWS);
    if (is_first ? byte == '[' : byte < '@')
        return;
    cursor->escape = 0;
    if (is_first || byte != 'A')
        return;
    unsigned above = cursor->row > 0 ? 0 : cursor->depth;
    cursor->depth = MIN(above + MAX(cursor->parameter, 1), MOST_ROWS);
    cursor->row = 0;
    cursor->has_text = cursor->has_returned = true;
}

static void follow(Cursor *cursor, char byte)
{
    cursor->width = byte == '\n' || byte == '\r' ? 0 : cursor->width;
    if (byte == '\033') {
        cursor->escape = 1;
        cursor->parameter = 0;
    } else if (byte == '\n') {
        cursor->escape = 0;
        cursor->has_text = cursor->has_returned = false;
        cursor->row = MIN(cursor->row + 1, MOST_ROWS + 1);
        cursor->depth = cursor->row > cursor->depth ? 0 : cursor->depth;
    } else if (cursor->escape) {
        follow_escape(cursor, byte);
    } else if (byte == '\r') {
        cursor->has_returned = cursor->has_text;
    } else if (byte != '\b') {
        cursor->width += (byte & 0xc0) != 0x80;
        cursor->has_text = true;
        cursor->has_returned = false;
    }
}

static bool is_between_lines(const Cursor *cursor)
{
    return !cursor->has_text && !cursor->escape && cursor->depth == 0;
}

/* Whether the job is about to draw its bar, or its several bars, again from the top. */
static bool is_before_drawing(const Cursor *cursor, char next)
{
    if (!cursor->has_returned || cursor->escape || next == '\033' || next == '\r')
        return false;
    return cursor->depth > 0 ? cursor->row == 0 : next != '\n';
}

static size_t whole_length(const Interjector *self)
{
    const char *last = memrchr(self->waiting, '\n', self->waiting_length);
    return last ? last + 1 - self->waiting : 0;
}

static void write_text(const Interjector *self, const char *text)
{
    io_write(self->fd, text, strlen(text));
}

static void write_waiting(Interjector *self, size_t length)
{
    io_write(self->fd, self->waiting, length);
    self->waiting_length -= length;
    memmove(self->waiting, self->waiting + length, self->waiting_length);
}

static void repeat(const Interjector *self, const char *text, size_t count)
{
    while (count-- > 0)
        write_text(self, text);
}

static unsigned terminal_width(const Interjector *self)
{
    struct winsize size = {0};
    ioctl(self->fd, TIOCGWINSZ, &size);
    return size.ws_col ?: 80;
}

/* Scrolls as far as the bars need, pushes them down by inserting lines, and follows them with the
 * cursor. */
static void write_above_bars(Interjector *self)
{
    for (const char *end; (end = memchr(self->waiting, '\n', self->waiting_length));) {
        size_t length = end - self->waiting;
        size_t columns = g_utf8_strlen(self->waiting, (gssize)length);
        size_t rows = 1 + (MAX(columns, 1) - 1) / terminal_width(self);
        repeat(self, "\033D", self->cursor.depth + rows);
        repeat(self, "\033[A", self->cursor.depth + rows);
        write_text(self, "\0337");
        repeat(self, "\033[L", rows);
        write_text(self, "\r");
        write_waiting(self, length + 1);
        write_text(self, "\0338");
        repeat(self, "\033[B", rows);
    }
}

static bool is_due(const Interjector *self, char next, double now_s)
{
    const Cursor *cursor = &self->cursor;
    /* A newline and then a carriage return may be the way down to a nested bar. */
    if (is_between_lines(cursor))
        return !self->is_terminal || (next != '\r' && next != '\n');
    if (self->is_terminal)
        return is_before_drawing(cursor, next);
    if (!cursor->has_text)
        return !cursor->escape;
    return (next == '\r' || next == '\b') && now_s > self->waiting_since_s + PATIENCE_S;
}

static void interject(Interjector *self)
{
    if (self->is_terminal && !is_between_lines(&self->cursor)) {
        write_above_bars(self);
        return;
    }
    interjector_flush(self);
}

bool interjector_write(Interjector *self, const char *bytes, size_t length, double now_s)
{
    size_t at = 0, written = 0;
    self->written_s = now_s;
    if (whole_length(self) > 0) {
        while (at < length && !is_due(self, bytes[at], now_s))
            follow(&self->cursor, bytes[at++]);
        if ((written = io_write(self->fd, bytes, at)) < at)
            return false;
        if (at < length)
            interject(self);
    }
    for (at = MAX(at, length - MIN(length, FOLLOWED_BYTES)); at < length; at++)
        follow(&self->cursor, bytes[at]);
    return io_write(self->fd, bytes + written, length - written) == length - written;
}

void interjector_add(Interjector *self, char byte, double now_s)
{
    if (self->waiting_length == sizeof self->waiting)
        interjector_flush(self);
    if (self->waiting_length == 0)
        self->waiting_since_s = now_s;
    self->waiting[self->waiting_length++] = byte;
}

void interjector_poll(Interjector *self, double now_s)
{
    const Cursor *cursor = &self->cursor;
    if (now_s < self->written_s + PAUSE_S || cursor->escape)
        return;
    bool is_on_top =
        (cursor->depth == 0 || cursor->row == 0) && cursor->width <= terminal_width(self);
    if (!cursor->has_text)
        write_waiting(self, whole_length(self));
    else if (self->is_terminal && is_on_top && now_s > self->written_s + REST_S)
        write_above_bars(self);
}

void interjector_flush(Interjector *self)
{
    if (self->cursor.has_text)
        repeat(self, "\n", 1 + (self->is_terminal && !self->cursor.row ? self->cursor.depth : 0));
    self->cursor = (Cursor){0};
    write_waiting(self, whole_length(self) ?: self->waiting_length);
}
