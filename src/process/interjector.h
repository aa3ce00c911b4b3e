/* Writes a job's output, and puts lines of ours where they break none of the job's.
 *
 * A line of ours waits for the job to end one. A bar ends none, so on a terminal ours goes in above
 * the bar when that is next drawn or rests. In a file or pipe, after some seconds, it goes between
 * two drawings on a line of its own. It runs in the carrier, so it allocates nothing. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Where the job's output has left the cursor. */
typedef struct {
    bool has_text;      /* since the last newline */
    bool has_returned;  /* the last byte took it back to the start of that text, or upwards */
    unsigned width;     /* characters since the last carriage return or newline */
    unsigned escape;    /* bytes of an unfinished escape sequence */
    unsigned parameter; /* of that */
    unsigned depth;     /* how far the job last went up, while it draws on several lines */
    unsigned row;       /* newlines since then */
} Cursor;

typedef struct {
    int fd;
    bool is_terminal; /* one that obeys cursor codes */
    Cursor cursor;
    char waiting[16384];
    size_t waiting_length;
    double waiting_since_s, written_s;
} Interjector;

/* Passes on bytes of the job's. False with errno set if some could not be written. */
bool interjector_write(Interjector *self, const char *bytes, size_t length, double now_s);

/* Takes the next byte of our lines. */
void interjector_add(Interjector *self, char byte, double now_s);

/* Writes our lines if the job has paused where they fit. Call it while `waiting_length`. */
void interjector_poll(Interjector *self, double now_s);

/* Ends the job's line, if it has not, and writes ours. */
void interjector_flush(Interjector *self);
