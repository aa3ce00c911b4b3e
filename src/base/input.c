#include "base/input.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

enum { GZIP_ONLY = 16 }; /* added to the window's bits */

struct Input {
    char *name;
    int fd;
    off_t offset; /* of the next read; -1 for a pipe */
    bool at_end, is_gzip, in_member, is_cut_short;
    z_stream stream; /* its input is the unused part of `raw`, in a plain file too */
    Bytef raw[64 * 1024];
};

static ssize_t read_raw(Input *input, void *into, size_t room, GError **error)
{
    ssize_t got;
    do
        got = input->offset < 0 ? read(input->fd, into, room)
                                : pread(input->fd, into, room, input->offset);
    while (got < 0 && errno == EINTR);
    if (got < 0)
        error_set_errno(error, "cannot read %s", input->name);
    else if (input->offset >= 0)
        input->offset += got;
    return got;
}

/* Reads up to `size` bytes into `raw`, after the `kept` that are there. */
static bool refill(Input *input, size_t kept, size_t size, GError **error)
{
    ssize_t got = read_raw(input, input->raw + kept, size, error);
    if (got < 0)
        return false;
    input->stream.next_in = input->raw;
    input->stream.avail_in = (uInt)(kept + (size_t)got);
    /* A file ends where it was first seen to: monitor writes over the trailer of its gzip log. */
    input->at_end = got == 0 || (input->offset >= 0 && (size_t)got < size);
    return true;
}

Input *input_new(int fd, const char *name, GError **error)
{
    static const Bytef MAGIC[] = {0x1f, 0x8b};
    g_autoptr(Input) input = g_new0(Input, 1);
    input->name = g_strdup(name);
    input->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (input->fd < 0) {
        error_set_errno(error, "cannot open %s", name);
        return NULL;
    }
    input->offset = lseek(input->fd, 0, SEEK_CUR);
    for (size_t kept = 0; kept < sizeof MAGIC && !input->at_end; kept = input->stream.avail_in)
        if (!refill(input, kept, sizeof MAGIC - kept, error))
            return NULL;
    input->is_gzip = memcmp(input->raw, MAGIC, sizeof MAGIC) == 0;
    if (input->is_gzip && inflateInit2(&input->stream, MAX_WBITS + GZIP_ONLY) != Z_OK)
        g_error("zlib is out of memory");
    return g_steal_pointer(&input);
}

void input_free(Input *input)
{
    if (input->is_gzip)
        inflateEnd(&input->stream);
    if (input->fd >= 0)
        close(input->fd);
    g_free(input->name);
    g_free(input);
}

Input *input_copy(Input *input)
{
    if (input_is_pipe(input))
        return NULL;
    Input *copy = g_new(Input, 1);
    *copy = *input;
    copy->name = g_strdup(input->name);
    copy->fd = fcntl(input->fd, F_DUPFD_CLOEXEC, 0);
    if (input->is_gzip && inflateCopy(&copy->stream, &input->stream) != Z_OK)
        g_error("zlib is out of memory");
    copy->stream.next_in = copy->raw + (input->stream.next_in - input->raw);
    return copy;
}

bool input_is_pipe(const Input *input)
{
    return input->offset < 0;
}

bool input_is_gzip(const Input *input)
{
    return input->is_gzip;
}

bool input_is_cut_short(const Input *input)
{
    return input->is_cut_short;
}

/* A gzip file is a series of members, which zeros may follow. */
static ssize_t read_gzip(Input *input, char *into, size_t room, GError **error)
{
    z_stream *stream = &input->stream;
    stream->next_out = (Bytef *)into;
    stream->avail_out = (uInt)room;
    while (stream->avail_out == room) {
        if (stream->avail_in == 0 && !input->at_end && !refill(input, 0, sizeof input->raw, error))
            return -1;
        for (; !input->in_member && stream->avail_in > 0 && !*stream->next_in; stream->next_in++)
            stream->avail_in--;
        if (!input->in_member && stream->avail_in == 0) {
            if (input->at_end)
                return 0;
            continue;
        }
        int status = inflate(stream, Z_NO_FLUSH);
        input->in_member = status != Z_STREAM_END;
        if (status == Z_STREAM_END) {
            inflateReset(stream);
        } else if (status != Z_OK) {
            input->is_cut_short = status == Z_BUF_ERROR;
            error_set(error, ERROR_FAILED, "%s is a damaged gzip file: %s", input->name,
                      input->is_cut_short ? "it is cut short" : stream->msg ?: zError(status));
            return -1;
        }
    }
    return (ssize_t)(room - stream->avail_out);
}

ssize_t input_read(Input *input, char *into, size_t room, GError **error)
{
    if (input->is_gzip)
        return read_gzip(input, into, room, error);
    size_t held = MIN(room, input->stream.avail_in);
    memcpy(into, input->stream.next_in, held);
    input->stream.next_in += held;
    input->stream.avail_in -= (uInt)held;
    if (held > 0 || input->at_end)
        return (ssize_t)held;
    return read_raw(input, into, room, error);
}
