#include "tabular/number_group.h"

#include "tabular/byte_block.h"

#include <math.h>

#ifdef __x86_64__

/* Each cell has a lane of 64 bits. */
enum { LANES = 4 };

#define LANE_INLINE BLOCK_AVX2 __attribute__((always_inline)) static inline

/* Its first eight bytes, and then its length. */
LANE_INLINE __m128i load_cell(const CsvRow *row, int place)
{
    if (place < 0 || row->cell[place].length == 0)
        return _mm_setzero_si128();
    const Slice *cell = &row->cell[place];
    return _mm_insert_epi64(_mm_loadl_epi64((const void *)cell->at), (gint64)cell->length, 1);
}

LANE_INLINE __m256i load_cells(const CsvRow *row, int low, int high)
{
    return _mm256_inserti128_si256(_mm256_castsi128_si256(load_cell(row, low)),
                                   load_cell(row, high), 1);
}

LANE_INLINE __m256i is_zero(__m256i lanes)
{
    return _mm256_cmpeq_epi64(lanes, _mm256_setzero_si256());
}

/* The number that a lane's bytes spell, with its last digit in the highest. */
LANE_INLINE __m256d join_digits(__m256i digits)
{
    __m256i pairs = _mm256_maddubs_epi16(digits, _mm256_set1_epi16(1 << 8 | 10));
    __m256i fours = _mm256_madd_epi16(pairs, _mm256_set1_epi32(1 << 16 | 100));
    __m256i whole =
        _mm256_mul_epu32(fours, _mm256_set1_epi64x(10000)) + _mm256_srli_epi64(fours, 32);
    /* The last bit of this double is worth 1. */
    __m256d base = _mm256_set1_pd(0x1p52);
    return (__m256d)(whole | (__m256i)base) - base;
}

LANE_INLINE unsigned parse_lanes(const CsvRow *row, const int *places, bool takes_point,
                                 double *values)
{
    __m256i even = load_cells(row, places[0], places[2]),
            odd = load_cells(row, places[1], places[3]);
    __m256i text = _mm256_unpacklo_epi64(even, odd), length = _mm256_unpackhi_epi64(even, odd);
    /* The shift drops what follows the cell, and puts zeros before it. */
    __m256i digits = _mm256_sllv_epi64(text ^ _mm256_set1_epi8('0'), 64 - (length << 3));

    __m256i point = _mm256_cmpeq_epi8(digits, _mm256_set1_epi8('.' ^ '0'));
    __m256i unit = point & _mm256_set1_epi8(1), before_point = unit - 1, is_whole = is_zero(point);
    __m256i faults = _mm256_subs_epu8(digits & ~point, _mm256_set1_epi8(9)) |
                     _mm256_cmpgt_epi64(length, _mm256_set1_epi64x(8));
    /* A point may not come twice or last. */
    if (takes_point)
        faults |= (unit & before_point) | _mm256_srli_epi64(point, 56);
    else
        faults |= point;

    /* The digits before the point move up into its place, and a 1 in that place is the divisor. */
    digits = _mm256_blendv_epi8(digits, _mm256_slli_epi64(digits, 8),
                                (before_point | point) & ~is_whole);
    __m256d value = join_digits(digits) / join_digits(unit | (is_whole & 1LL << 56));
    _mm256_storeu_pd(values,
                     _mm256_blendv_pd(value, _mm256_set1_pd(NAN), (__m256d)is_zero(length)));
    return (unsigned)_mm256_movemask_pd((__m256d)is_zero(faults));
}

BLOCK_AVX2 static unsigned parse_group(const CsvRow *row, const int *places, bool takes_point,
                                       double *values)
{
    return parse_lanes(row, places, takes_point, values) |
           parse_lanes(row, places + LANES, takes_point, values + LANES) << LANES;
}

#endif

unsigned number_group_parse(const CsvRow *row, const int places[NUMBER_GROUP_SIZE],
                            char decimal_mark, double values[NUMBER_GROUP_SIZE])
{
#ifdef __x86_64__
    if (row->is_padded && block_has_avx2())
        return parse_group(row, places, decimal_mark == '.', values);
#else
    (void)row, (void)places, (void)decimal_mark, (void)values;
#endif
    return 0;
}
