/* Memory that another core used last can take 100 ns to arrive, so it is asked for early. */
#pragma once

#include <stddef.h>

enum { PREFETCH_LINE = 64, PREFETCH_DISTANCE = 2048 };

/* For going through memory in steps of about `size` bytes. What lies ahead need not exist. */
static inline void prefetch_to_read(const void *at, size_t size)
{
    for (size_t i = 0; i < size; i += PREFETCH_LINE)
        __builtin_prefetch((const char *)at + PREFETCH_DISTANCE + i);
}

static inline void prefetch_to_write(const void *at, size_t size)
{
    for (size_t i = 0; i < size; i += PREFETCH_LINE) {
        const char *ahead = (const char *)at + PREFETCH_DISTANCE + i;
#ifdef __x86_64__
        /* Every such processor accepts it, but compilers use it only for named models. */
        __asm__("prefetchw (%0)" : : "r"(ahead));
#else
        __builtin_prefetch(ahead, 1);
#endif
    }
}
