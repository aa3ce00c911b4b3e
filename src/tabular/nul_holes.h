/* A log has runs of NUL bytes where a machine crashed before its data reached the disk, or where
 * the file was emptied under a writer that does not append. The text around them is sound. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define NUL_HOLES_LIMIT ((guint64)1 << 30)

/* Starts as all zeros. */
typedef struct {
    guint64 bytes; /* that were taken out */
    bool is_in_line;
} NulHoles;

/* Takes the holes out of the next piece of a file, and returns its new length. A line that a hole
 * cuts short is ended there, and keeps one NUL so that it cannot pass for a whole one. */
size_t nul_holes_close(NulHoles *holes, char *text, size_t length);
