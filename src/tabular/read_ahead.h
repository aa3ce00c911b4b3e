/* Reads the next piece of a file on another thread, while the piece before it is being used. */
#pragma once

#include <glib.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/types.h>

/* Returns the count of bytes, or -1 on an error. */
typedef ssize_t ReadPiece(void *source, char *into, size_t room, GError **error);

/* Zero-initialise it, and do not move it. */
typedef struct {
    bool is_started;        /* and its result has not been taken */
    bool is_under_way;      /* and has not been waited for */
    atomic_bool is_awaited; /* so the function should return soon */
    ReadPiece *read;
    void *source;
    char *into;
    size_t room;
    ssize_t got;
    GError *error;
    GThread *thread; /* NULL if none could be started; then a read is done at once */
    GAsyncQueue *requests, *replies;
} ReadAhead;

/* Neither the source nor the room may be touched until the read has been waited for. */
void read_ahead_start(ReadAhead *ahead, ReadPiece *read, void *source, char *into, size_t room);

/* Does nothing if no read is under way. */
void read_ahead_wait(ReadAhead *ahead);

/* Waits, and returns what the read did. */
ssize_t read_ahead_take(ReadAhead *ahead, GError **error);

void read_ahead_clear(ReadAhead *ahead);
