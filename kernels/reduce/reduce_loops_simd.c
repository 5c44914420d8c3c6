#include "kernels/reduce/reduce_loops.h"

#include "kernels/simd/words.h"

// Vectors of every dtype travel as Floats, and lengths are in bytes.

typedef int8_t Bytes __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t Words __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t Longs __attribute__((vector_size(VECTOR_BYTES)));
typedef Floats Combine(Floats a, Floats b);

ALWAYS_INLINE Floats at(const char *row, int64_t offset) {
    Floats vector;
    memcpy(&vector, row + offset, sizeof vector);
    return vector;
}

ALWAYS_INLINE void put(char *row, int64_t offset, Floats vector) {
    memcpy(row + offset, &vector, sizeof vector);
}

ALWAYS_INLINE Int32s last_bytes(int64_t count) {
    Bytes numbers;
    for (int i = 0; i < VECTOR_BYTES; i++) {
        numbers[i] = (int8_t)i;
    }
    return (Int32s)(numbers >= (int8_t)(VECTOR_BYTES - count));
}

// Leaves the result in the first element.
ALWAYS_INLINE Floats reduce_elements(Floats x, int64_t size, Combine combine) {
    UNROLLED for (int distance = LANES / 2; distance > 0; distance /= 2) {
        x = distance * (int64_t)sizeof(float) >= size ? combine(x, exchange_lanes(x, distance)) : x;
    }
    x = size <= 2 ? combine(x, (Floats)((Words)x >> 16)) : x;
    return size == 1 ? combine(x, (Floats)((Words)x >> 8)) : x;
}

ALWAYS_INLINE Floats reduce_four(const char *first, int64_t step, Combine combine) {
    return combine(combine(at(first, 0), at(first, step)),
                   combine(at(first, 2 * step), at(first, 3 * step)));
}

// Long float sums take this many vectors as a subtotal, which keeps their chain of roundings short.
enum { BLOCK = 32 };

ALWAYS_INLINE Floats reduce_block(const char *first, Combine combine) {
    Floats subtotal = reduce_four(first, VECTOR_BYTES, combine);
#pragma GCC unroll 1
    for (int64_t i = 4; i < BLOCK; i += 4) {
        subtotal = combine(subtotal, reduce_four(first + i * VECTOR_BYTES, VECTOR_BYTES, combine));
    }
    return subtotal;
}

ALWAYS_INLINE Floats reduce_each(Floats held, const char *first, int64_t begin, int64_t end,
                                 int64_t step, Combine combine) {
    for (int64_t i = begin; i < end; i++) {
        held = combine(held, at(first, i * step));
    }
    return held;
}

// A row's last vector moves back to overlap its neighbour. That does no harm to an extreme.
ALWAYS_INLINE void reduce_rows(char *out, const char *row, int64_t rows, int64_t length,
                               int64_t size, bool is_extreme, bool by_blocks, Combine combine) {
    const int64_t last = length - VECTOR_BYTES;
    const Int32s is_new = last_bytes((length - 1) % VECTOR_BYTES + 1);
    for (int64_t i = 0; i < rows; i++, row += length) {
        Floats held = at(row, 0);
        int64_t next = VECTOR_BYTES;
        for (; by_blocks && next + (BLOCK - 1) * VECTOR_BYTES < last;
             next += BLOCK * VECTOR_BYTES) {
            held = combine(held, reduce_block(row + next, combine));
        }
        for (; next + 3 * VECTOR_BYTES < last; next += 4 * VECTOR_BYTES) {
            held = combine(held, reduce_four(row + next, VECTOR_BYTES, combine));
        }
        for (; next < last; next += VECTOR_BYTES) {
            held = combine(held, at(row, next));
        }
        if (last > 0) {
            Floats all = combine(held, at(row, last));
            held = is_extreme ? all : choose(is_new, all, held);
        }
        held = reduce_elements(held, size, combine);
        memcpy(out + i * size, &held, (size_t)size);
    }
}

// The last vector of columns overlaps its neighbour, so it is kept apart until the end.
ALWAYS_INLINE void reduce_columns(char *out, const char *in, int64_t rows, int64_t length,
                                  int64_t pitch, Combine combine) {
    const int64_t last = length - VECTOR_BYTES;
    const char *so_far = in;
    Floats held = at(in, last);
    int64_t row = 1;
    for (; row + 4 <= rows; row += 4, so_far = out) {
        for (int64_t next = 0; next < last; next += VECTOR_BYTES) {
            put(out, next,
                combine(at(so_far, next), reduce_four(in + row * pitch + next, pitch, combine)));
        }
        held = combine(held, reduce_four(in + row * pitch + last, pitch, combine));
    }
    for (int64_t next = 0; row < rows && next < last; next += VECTOR_BYTES) {
        put(out, next, reduce_each(at(so_far, next), in + next, row, rows, pitch, combine));
    }
    held = reduce_each(held, in + last, row, rows, pitch, combine);
    put(out, last, held);
}

// The first byte that a comparison has set, or VECTOR_BYTES if there is none.
ALWAYS_INLINE int first_byte(Floats mask) {
#if defined(__AVX512F__)
    uint64_t bits = _mm512_movepi8_mask((__m512i)mask);
    return bits ? __builtin_ctzll(bits) : VECTOR_BYTES;
#elif defined(__AVX2__)
    return __builtin_ctzll((uint32_t)_mm256_movemask_epi8((__m256i)mask) | 1ULL << VECTOR_BYTES);
#else
    Longs halves = (Longs)mask;
    return halves[0]   ? __builtin_ctzll(halves[0]) / 8
           : halves[1] ? 8 + __builtin_ctzll(halves[1]) / 8
                       : VECTOR_BYTES;
#endif
}

ALWAYS_INLINE int32_t search_row(const char *row, int64_t length, int64_t size, Floats value,
                                 Combine matches) {
    const int64_t last = length - VECTOR_BYTES;
    int64_t next = 0;
    while (next < last && first_byte(matches(at(row, next), value)) == VECTOR_BYTES) {
        next += VECTOR_BYTES;
    }
    next = next < last ? next : last;
    return (int32_t)((next + first_byte(matches(at(row, next), value))) / size);
}

#define COMBINER(name, Element, expression)                                                        \
    ALWAYS_INLINE Floats name(Floats first, Floats second) {                                       \
        typedef Element Vector __attribute__((vector_size(VECTOR_BYTES)));                         \
        const Vector a = (Vector)first, b = (Vector)second;                                        \
        return (Floats)(expression);                                                               \
    }
#define REDUCER(name, Element, is_extreme, expression)                                             \
    COMBINER(name##_pair, Element, expression)                                                     \
    static void name##_rows(void *out, const void *in, int64_t rows, int64_t length) {             \
        const int64_t bytes = length * (int64_t)sizeof(Element);                                   \
        const bool rounds = !is_extreme && _Generic((Element)0, float                              \
                                                    : true, double                                 \
                                                    : true, default                                \
                                                    : false);                                      \
        if (rounds && bytes > BLOCK * VECTOR_BYTES) {                                              \
            reduce_rows(out, in, rows, bytes, sizeof(Element), is_extreme, true, name##_pair);     \
        } else {                                                                                   \
            reduce_rows(out, in, rows, bytes, sizeof(Element), is_extreme, false, name##_pair);    \
        }                                                                                          \
    }                                                                                              \
    static void name##_columns(void *out, const void *in, int64_t rows, int64_t length,            \
                               int64_t pitch) {                                                    \
        reduce_columns(out, in, rows, length *(int64_t)sizeof(Element), pitch, name##_pair);       \
    }                                                                                              \
    static const MatrixReducer name = {name##_rows, name##_columns};
#define SEARCH(name, Element)                                                                      \
    COMBINER(name##_matches, Element, (a == b) | (a != a))                                         \
    static void name(int32_t *out, const void *in, const void *values, int64_t rows,               \
                     int64_t length) {                                                             \
        typedef Element Vector __attribute__((vector_size(VECTOR_BYTES)));                         \
        for (int64_t i = 0; i < rows; i++) {                                                       \
            Vector value = ((const Element *)values)[i] - (Vector){0};                             \
            out[i] = search_row((const char *)((const Element *)in + i * length),                  \
                                length * (int64_t)sizeof(Element), sizeof(Element), (Floats)value, \
                                name##_matches);                                                   \
        }                                                                                          \
    }

#define SUM(suffix, Element) REDUCER(sum_##suffix, Element, false, a + b)
// Only as a loop over lanes does the compiler see one instruction in this.
#define EXTREME(name, Element, beats)                                                              \
    ALWAYS_INLINE Floats name##_lanes(Floats first, Floats second) {                               \
        Element __attribute__((vector_size(VECTOR_BYTES))) a, b;                                   \
        a = (__typeof__(a))first;                                                                  \
        b = (__typeof__(b))second;                                                                 \
        _Pragma("omp simd") for (size_t i = 0; i < VECTOR_BYTES / sizeof(Element); i++) {          \
            a[i] = b[i] beats a[i] ? b[i] : a[i];                                                  \
        }                                                                                          \
        return choose((Int32s)(b == b), (Floats)a, second);                                        \
    }                                                                                              \
    REDUCER(name, Element, true, name##_lanes((Floats)a, (Floats)b))
#define EXTREMES(suffix, Element)                                                                  \
    EXTREME(max_##suffix, Element, >)                                                              \
    EXTREME(min_##suffix, Element, <)

SUM(8, uint8_t)
SUM(32, uint32_t)
SUM(64, uint64_t)
SUM(float32, float)
SUM(float64, double)
REDUCER(product_float32, float, false, (a * b))
EXTREMES(int8, int8_t)
EXTREMES(uint8, uint8_t)
EXTREMES(int32, int32_t)
EXTREMES(int64, int64_t)
EXTREMES(float64, double)
REDUCER(max_float32, float, true, larger(a, b))
REDUCER(min_float32, float, true, smaller(a, b))
SEARCH(search_8, uint8_t)
SEARCH(search_16, uint16_t)
SEARCH(search_32, uint32_t)
SEARCH(search_64, uint64_t)
SEARCH(search_float32, float)
SEARCH(search_float64, double)

const ReduceLoops SIMD_SYMBOL(reduce_loops) = {
    .reducers = {[DTYPE_BOOL] = {&max_uint8, &min_uint8, &max_uint8, &min_uint8},
                 [DTYPE_INT8] = {&sum_8, NULL, &max_int8, &min_int8},
                 [DTYPE_UINT8] = {&sum_8, NULL, &max_uint8, &min_uint8},
                 [DTYPE_INT32] = {&sum_32, NULL, &max_int32, &min_int32},
                 [DTYPE_INT64] = {&sum_64, NULL, &max_int64, &min_int64},
                 [DTYPE_FLOAT32] = {&sum_float32, &product_float32, &max_float32, &min_float32},
                 [DTYPE_FLOAT64] = {&sum_float64, NULL, &max_float64, &min_float64}},
    .searches = {search_8, search_8, search_16, search_32, search_64, search_8, search_16,
                 search_32, search_64, [DTYPE_FLOAT32] = search_float32, search_float64},
};
