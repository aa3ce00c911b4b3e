#include "tabular/nul_holes.h"

#include <string.h>

static size_t count_nuls(const char *at, const char *end)
{
    static const char NULS[256];
    const char *from = at;
    while ((size_t)(end - at) >= sizeof NULS && memcmp(at, NULS, sizeof NULS) == 0)
        at += sizeof NULS;
    while (at < end && *at == '\0')
        at++;
    return (size_t)(at - from);
}

size_t nul_holes_close(NulHoles *holes, char *text, size_t length)
{
    char *out = text;
    for (const char *at = text, *end = text + length; at < end;) {
        const char *hole = memchr(at, '\0', (size_t)(end - at)) ?: end;
        if (hole > at)
            holes->is_in_line = hole[-1] != '\n' && hole[-1] != '\r';
        if (out < at)
            memmove(out, at, (size_t)(hole - at));
        out += hole - at;
        size_t nuls = count_nuls(hole, end);
        at = hole + nuls;
        /* One NUL alone is left, as a sign of UTF-16 or binary data. */
        if (nuls == 1 || (nuls > 1 && holes->is_in_line))
            *out++ = '\0';
        if (nuls > 1 && holes->is_in_line)
            *out++ = '\n';
        if (nuls > 0)
            holes->is_in_line = nuls == 1;
    }
    holes->bytes += length - (size_t)(out - text);
    return (size_t)(out - text);
}
