/* Searches 64 bytes of text at once. Bit i of a result tells whether byte i was found. All 64 are
 * read, so the text needs as many to spare at its end. */
#pragma once

#include <glib.h>
#include <string.h>

#ifdef __SSE2__
#include <immintrin.h>
#endif

enum { BLOCK_LENGTH = 64 };

typedef signed char Bytes __attribute__((vector_size(16)));

static inline Bytes bytes_load(const char *at)
{
    Bytes bytes;
    memcpy(&bytes, at, sizeof bytes);
    return bytes;
}

static inline guint64 bytes_top_bits(Bytes bytes)
{
#ifdef __SSE2__
    return (unsigned)_mm_movemask_epi8((__m128i)bytes);
#else
    /* The product gathers the top bit of each byte in the highest byte. */
    const guint64 tops = 0x8080808080808080, gather = 0x0002040810204081;
    guint64 half[2];
    memcpy(half, &bytes, sizeof half);
    return (GUINT64_FROM_LE(half[0]) & tops) * gather >> 56 |
           (GUINT64_FROM_LE(half[1]) & tops) * gather >> 56 << 8;
#endif
}

static inline guint64 block_find(const char *at, char c)
{
    guint64 bits = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < BLOCK_LENGTH; i += sizeof(Bytes))
        bits |= bytes_top_bits(bytes_load(at + i) == (signed char)c) << i;
    return bits;
}

/* It also finds control characters and bytes beyond ASCII. */
static inline guint64 block_find_blanks(const char *at)
{
    guint64 bits = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < BLOCK_LENGTH; i += sizeof(Bytes))
        bits |= bytes_top_bits(bytes_load(at + i) > ' ') << i;
    return ~bits;
}

/* The bytes from `end` on. */
static inline guint64 block_find_outside(const char *at, const char *end)
{
    return end - at < BLOCK_LENGTH ? G_MAXUINT64 << (end - at) : 0;
}

static inline size_t block_first(guint64 bits)
{
    return (size_t)__builtin_ctzll(bits);
}

/* What it takes to split a line into cells. */
typedef struct {
    guint64 separators, quotes, blanks;
} BlockBits;

typedef BlockBits BlockSearch(const char *at, char separator);

static inline BlockBits block_search(const char *at, char separator)
{
    return (BlockBits){block_find(at, separator), block_find(at, '"'), block_find_blanks(at)};
}

#ifdef __x86_64__
#define BLOCK_AVX2 __attribute__((target("avx2,bmi,bmi2")))

static inline gboolean block_has_avx2(void)
{
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2");
}

BLOCK_AVX2 static inline guint64 block_top_bits(__m256i low, __m256i high)
{
    return (guint32)_mm256_movemask_epi8(low) | (guint64)(guint32)_mm256_movemask_epi8(high) << 32;
}

BLOCK_AVX2 static inline BlockBits block_search_avx2(const char *at, char separator)
{
    __m256i low = _mm256_loadu_si256((const void *)at);
    __m256i high = _mm256_loadu_si256((const void *)(at + sizeof low));
    __m256i mark = _mm256_set1_epi8(separator), quote = _mm256_set1_epi8('"');
    __m256i space = _mm256_set1_epi8(' ');
    return (BlockBits){
        block_top_bits(_mm256_cmpeq_epi8(low, mark), _mm256_cmpeq_epi8(high, mark)),
        block_top_bits(_mm256_cmpeq_epi8(low, quote), _mm256_cmpeq_epi8(high, quote)),
        ~block_top_bits(_mm256_cmpgt_epi8(low, space), _mm256_cmpgt_epi8(high, space))};
}
#endif
