#include "logs/gzip_encoder.h"

#define ZLIB_CONST
#include <zlib.h>

/* RFC 1952: deflate, with no name and no time, from Unix. */
static const char HEADER[10] = {0x1f, (char)0x8b, Z_DEFLATED, [9] = 3};

/* An empty last block, the checksum and the length. */
enum { TRAILER_SIZE = 10 };

struct GzipEncoder {
    z_stream stream;
    bool in_member;
    guint32 crc;
    GString *piece;
    char replaced[TRAILER_SIZE];
};

GzipEncoder *gzip_encoder_new(void)
{
    const int default_memory_level = 8;
    GzipEncoder *encoder = g_new0(GzipEncoder, 1);
    encoder->piece = g_string_new("");
    if (deflateInit2(&encoder->stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, -MAX_WBITS,
                     default_memory_level, Z_DEFAULT_STRATEGY) != Z_OK)
        g_error("zlib is out of memory");
    return encoder;
}

void gzip_encoder_free(GzipEncoder *encoder)
{
    deflateEnd(&encoder->stream);
    g_string_free(encoder->piece, TRUE);
    g_free(encoder);
}

void gzip_encoder_restart(GzipEncoder *encoder)
{
    deflateReset(&encoder->stream);
    encoder->in_member = false;
    encoder->crc = 0;
}

/* The flush ends the data on a whole byte. */
static void append_deflated(GString *piece, z_stream *stream, Slice text)
{
    stream->next_in = (const Bytef *)text.at;
    stream->avail_in = (uInt)text.length;
    do {
        Bytef block[4096];
        stream->next_out = block;
        stream->avail_out = sizeof block;
        deflate(stream, Z_SYNC_FLUSH);
        g_string_append_len(piece, (char *)block, stream->next_out - block);
    } while (stream->avail_out == 0);
}

GzipPiece gzip_encoder_add(GzipEncoder *encoder, Slice text)
{
    GString *piece = encoder->piece;
    Slice replaced = {encoder->replaced, encoder->in_member ? TRAILER_SIZE : 0};
    memcpy(encoder->replaced, piece->str + piece->len - replaced.length, replaced.length);
    g_string_truncate(piece, 0);
    if (!encoder->in_member)
        g_string_append_len(piece, HEADER, sizeof HEADER);
    encoder->in_member = true;
    append_deflated(piece, &encoder->stream, text);

    encoder->crc = (guint32)crc32(encoder->crc, (const Bytef *)text.at, (uInt)text.length);
    const guint32 totals[] = {GUINT32_TO_LE(encoder->crc),
                              GUINT32_TO_LE((guint32)encoder->stream.total_in)};
    g_string_append_len(piece, "\3\0", 2);
    g_string_append_len(piece, (const char *)totals, sizeof totals);
    return (GzipPiece){slice_of_string(piece), replaced};
}
