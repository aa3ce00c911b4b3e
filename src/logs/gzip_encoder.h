/* Compresses a growing file so that it is a complete gzip file after every write.
 *
 * A member for each write would do that too, but would hardly shrink a few rows. So one member goes
 * on: each piece ends in a trailer, and the next piece is written over it. */
#pragma once

#include "base/slice.h"

typedef struct GzipEncoder GzipEncoder;

GzipEncoder *gzip_encoder_new(void);
void gzip_encoder_free(GzipEncoder *encoder);

/* Makes the next piece begin a new member, which replaces nothing. */
void gzip_encoder_restart(GzipEncoder *encoder);

typedef struct {
    Slice bytes;
    Slice replaced; /* the end of the piece before, in whose place `bytes` begin */
} GzipPiece;

/* The piece lasts until the next call. */
GzipPiece gzip_encoder_add(GzipEncoder *encoder, Slice text);
