#include "kernels/math/byte_loops.h"

#include "kernels/simd/bytes.h"
#include "kernels/simd/lanes.h"

// Looks up as many whole vectors as there are, and gives how many bytes that is.
#if defined(__AVX512F__)
// The table is 128 words, of which two permutes and a blend find the one that holds a byte.
ALWAYS_INLINE __m512i look_up_words(const __m512i table[4], __m512i indices) {
    __m512i words = _mm512_srli_epi16(indices, 1);
    __m512i found = _mm512_mask_blend_epi16(_mm512_test_epi16_mask(indices, _mm512_set1_epi16(128)),
                                            _mm512_permutex2var_epi16(table[0], words, table[1]),
                                            _mm512_permutex2var_epi16(table[2], words, table[3]));
    return _mm512_mask_srli_epi16(found, _mm512_test_epi16_mask(indices, _mm512_set1_epi16(1)),
                                  found, 8);
}

static size_t look_up_vectors(uint8_t *out, const uint8_t *in, size_t count, const uint8_t *bytes) {
    __m512i table[4];
    memcpy(table, bytes, sizeof table);
    size_t i = 0;
    for (; i + VECTOR_BYTES <= count; i += VECTOR_BYTES) {
        __m512i pairs = _mm512_loadu_si512(in + i);
        __m512i odd = _mm512_slli_epi16(look_up_words(table, _mm512_srli_epi16(pairs, 8)), 8);
        _mm512_storeu_si512(
            out + i, _mm512_mask_blend_epi8(0xaaaaaaaaaaaaaaaa, look_up_words(table, pairs), odd));
    }
    return i;
}
#elif defined(__AVX2__)
// A shuffle finds a byte among sixteen, and gives 0 for a negative index. Each part of a half of
// the table is kept as its difference from the part before, so that those up to the right one add
// up.
static size_t look_up_vectors(uint8_t *out, const uint8_t *in, size_t count, const uint8_t *bytes) {
    enum { PARTS = 16, HALF = PARTS / 2 };
    __m256i parts[PARTS];
    for (int p = PARTS - 1; p >= 0; p--) {
        parts[p] = _mm256_broadcastsi128_si256(load_half_vector(bytes + p * PARTS));
        if (p % HALF < HALF - 1) {
            parts[p + 1] ^= parts[p];
        }
    }
    size_t i = 0;
    for (; i + VECTOR_BYTES <= count; i += VECTOR_BYTES) {
        __m256i indices = (__m256i)load((const float *)(in + i));
        __m256i rest = indices & _mm256_set1_epi8(INT8_MAX);
        __m256i lower = {0};
        __m256i upper = {0};
        UNROLLED for (int p = 0; p < HALF; p++) {
            lower ^= _mm256_shuffle_epi8(parts[p], rest);
            upper ^= _mm256_shuffle_epi8(parts[HALF + p], rest);
            rest = _mm256_sub_epi8(rest, _mm256_set1_epi8(PARTS));
        }
        store((float *)(out + i), (Floats)_mm256_blendv_epi8(lower, upper, indices));
    }
    return i;
}
#else
static size_t look_up_vectors(const uint8_t *out, const uint8_t *in, size_t count,
                              const uint8_t *bytes) {
    (void)out, (void)in, (void)count, (void)bytes;
    return 0;
}
#endif

static void look_up(void *out, const void *const *in, size_t count, const ElementKernel *self) {
    const uint8_t *table = self->parameters;
    const uint8_t *indices = in[0];
    for (size_t i = look_up_vectors(out, indices, count, table); i < count; i++) {
        ((uint8_t *)out)[i] = table[indices[i]];
    }
}

ALWAYS_INLINE int sign_flip(DType dtype) { return dtype == DTYPE_INT8 ? 0x80 : 0; }

// Bytes in the lowest bits of ROUNDER are floats already, and only that far from their values.
ALWAYS_INLINE Floats scaled_operand(const ByteArithmetic *how, int operand, const void *bytes,
                                    size_t at, int lanes) {
    int flip = sign_flip(how->dtypes[operand]);
    Int32s moved =
        load_some_uint8s((const uint8_t *)bytes + at, lanes) ^ ((Int32s)splat(ROUNDER) | flip);
    return ((Floats)moved - (ROUNDER + (float)(how->zeros[operand] + flip))) *
           how->factors[operand];
}

ALWAYS_INLINE void combine_lanes(uint8_t *out, const void *first, const void *second, size_t at,
                                 int lanes, const ByteArithmetic *how, bool multiplies) {
    Floats a = scaled_operand(how, 0, first, at, lanes);
    Floats b = scaled_operand(how, 1, second, at, lanes);
    Floats steps = at_most(at_least(multiplies ? a * b : a + b, splat(how->low)), splat(how->high));
    store_quantized(out + at, steps, how->zero_point, lanes);
}

ALWAYS_INLINE void combine(void *out, const void *first, const void *second, size_t count,
                           ByteArithmetic how, bool multiplies) {
    size_t at = 0;
    for (; at + LANES <= count; at += LANES) {
        combine_lanes(out, first, second, at, LANES, &how, multiplies);
    }
    if (at < count) {
        combine_lanes(out, first, second, at, (int)(count - at), &how, multiplies);
    }
}

static void add(void *out, const void *const *in, size_t count, const ElementKernel *self) {
    combine(out, in[0], in[1], count, *(const ByteArithmetic *)self->parameters, false);
}

static void multiply(void *out, const void *const *in, size_t count, const ElementKernel *self) {
    combine(out, in[0], in[1], count, *(const ByteArithmetic *)self->parameters, true);
}

ALWAYS_INLINE void sum_columns(float *out, const ByteMatrix *matrix, int64_t column, int vectors,
                               int lanes, int32_t offset, float factor) {
    int flip = sign_flip(matrix->dtype);
    Int32s sums[4] = {0};
    for (int64_t row = 0; row < matrix->rows; row++) {
        const uint8_t *from = matrix->data + row * matrix->stride + column;
        UNROLLED for (int v = 0; v < vectors; v++) {
            sums[v] += load_some_uint8s(from + v * LANES, lanes) ^ flip;
        }
    }
    UNROLLED for (int v = 0; v < vectors; v++) {
        Int32s centred = sums[v] - (offset + flip * (int32_t)matrix->rows);
        store_lanes(out + column + v * LANES, __builtin_convertvector(centred, Floats) * factor,
                    lanes);
    }
}

static void sum_rows(float *out, const ByteMatrix *matrix, int32_t offset, float factor) {
    int64_t column = 0;
    for (; column + 4 * LANES <= matrix->width; column += 4 * LANES) {
        sum_columns(out, matrix, column, 4, LANES, offset, factor);
    }
    for (; column < matrix->width; column += LANES) {
        sum_columns(out, matrix, column, 1, lanes_left(matrix->width - column), offset, factor);
    }
}

const ByteLoops SIMD_SYMBOL(byte_loops) = {look_up, add, multiply, sum_rows};
