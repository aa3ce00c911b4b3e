#include "tabular/read_ahead.h"

#include <string.h>

static void *read_piece(void *data)
{
    ReadAhead *ahead = data;
    ahead->got = ahead->read(ahead->source, ahead->into, ahead->room, &ahead->error);
    return NULL;
}

void read_ahead_start(ReadAhead *ahead, ReadPiece *read, void *source, char *into, size_t room)
{
    *ahead = (ReadAhead){.is_started = true, .read = read, .source = source, .room = room};
    ahead->into = into;
    ahead->thread = g_thread_try_new("read-ahead", read_piece, ahead, NULL);
    if (!ahead->thread)
        read_piece(ahead);
}

void read_ahead_wait(ReadAhead *ahead)
{
    if (ahead->thread)
        g_thread_join(g_steal_pointer(&ahead->thread));
}

ssize_t read_ahead_take(ReadAhead *ahead, GError **error)
{
    read_ahead_wait(ahead);
    ahead->is_started = false;
    if (ahead->error)
        g_propagate_error(error, g_steal_pointer(&ahead->error));
    return ahead->got;
}

ReadAhead read_ahead_copy(const ReadAhead *ahead, char *into)
{
    if (ahead->is_started && ahead->got > 0)
        memcpy(into, ahead->into, (size_t)ahead->got);
    ReadAhead copy = *ahead;
    copy.into = into;
    copy.error = ahead->error ? g_error_copy(ahead->error) : NULL;
    return copy;
}
