// Every comparison puts the lesser key first, so a length need not be a power of two: the missing
// vectors would hold the highest key, and never move.
#include "kernels/sort/network.h"

#include "kernels/simd/vector.h"

// Keys are signed integers of `width` lanes each: 1 or 2.
typedef Int32s Keys;
typedef int64_t Int64s __attribute__((vector_size(sizeof(Keys))));

// Vectors are counted in whole blocks, each of which is sorted in registers.
enum { BLOCK = NETWORK_BLOCK / WIDEST_VECTOR };

ALWAYS_INLINE Keys pick(Keys mask, Keys if_set, Keys if_clear) {
    return (Keys)choose(mask, (Floats)if_set, (Floats)if_clear);
}

ALWAYS_INLINE Keys is_less(Keys a, Keys b, int width) {
    return width == 1 ? a < b : (Keys)((Int64s)a < (Int64s)b);
}

ALWAYS_INLINE void put_in_order(Keys *low, Keys *high, int width) {
    const Keys a = *low;
    const Keys b = *high;
#if defined(__AVX512F__)
    *low = (Keys)(width == 1 ? _mm512_min_epi32((__m512i)a, (__m512i)b)
                             : _mm512_min_epi64((__m512i)a, (__m512i)b));
#elif defined(__AVX2__)
    *low = width == 1 ? (Keys)_mm256_min_epi32((__m256i)a, (__m256i)b)
                      : pick(is_less(a, b, width), a, b);
#else
    *low = pick(is_less(a, b, width), a, b);
#endif
    *high = a ^ b ^ *low;
}

ALWAYS_INLINE Keys exchanged(Keys x, int pattern) {
    return (Keys)exchange_lanes((Floats)x, pattern);
}

// Compares lanes i and i ^ pattern, whose highest bit is `distance`.
ALWAYS_INLINE Keys compare_lanes(Keys x, int pattern, int distance, int width) {
    Keys other = exchanged(x, pattern);
    put_in_order(&x, &other, width);
    return pick((lane_numbers() & distance) != 0, other, x);
}

// Sorts each bitonic run of this many lanes.
ALWAYS_INLINE Keys finish_lanes(Keys x, int lanes, int width) {
#pragma GCC unroll 4
    for (int distance = LANES / 2; distance > 0; distance /= 2) {
        x = distance < lanes && distance >= width ? compare_lanes(x, distance, distance, width) : x;
    }
    return x;
}

ALWAYS_INLINE Keys sort_lanes(Keys x, int width) {
#pragma GCC unroll 4
    for (int half = width; half < LANES; half *= 2) {
        x = finish_lanes(compare_lanes(x, 2 * half - width, half, width), half, width);
    }
    return x;
}

static inline int64_t power_of_two_below(int64_t count) {
    return 1LL << (63 - __builtin_clzll((uint64_t)count - 1));
}

typedef void Stage(Keys *keys, int64_t count);

// Compares the two sorted runs that meet at `middle` from there outwards, which makes each bitonic.
ALWAYS_INLINE void compare_mirrored(Keys *middle, int64_t count, int width) {
    for (int64_t i = 0; i < count; i++) {
        Keys mirrored = exchanged(middle[i], LANES - width);
        put_in_order(&middle[-1 - i], &mirrored, width);
        middle[i] = exchanged(mirrored, LANES - width);
    }
}

ALWAYS_INLINE void finish_each(Keys *out, const Keys *block, int width) {
    UNROLLED for (int i = 0; i < BLOCK; i++) { out[i] = finish_lanes(block[i], LANES, width); }
}

// Sorts each half of a block, given that it is bitonic.
ALWAYS_INLINE void finish_halves(Keys *out, Keys *block, int width) {
    put_in_order(&block[0], &block[1], width);
    put_in_order(&block[2], &block[3], width);
    finish_each(out, block, width);
}

// Two steps at once, for half the loads and stores.
ALWAYS_INLINE void compare_quarters(Keys *keys, int64_t quarter, int width) {
    for (Keys *at = keys; at < keys + quarter; at++) {
        Keys held[] = {at[0], at[quarter], at[2 * quarter], at[3 * quarter]};
        put_in_order(&held[0], &held[2], width);
        put_in_order(&held[1], &held[3], width);
        put_in_order(&held[0], &held[1], width);
        put_in_order(&held[2], &held[3], width);
        UNROLLED for (int i = 0; i < 4; i++) { at[i * quarter] = held[i]; }
    }
}

// Sorts a bitonic run of blocks.
ALWAYS_INLINE void finish(Keys *keys, int64_t count, int width, Stage *recur) {
    if (count == BLOCK) {
        Keys held[] = {keys[0], keys[1], keys[2], keys[3]};
        put_in_order(&held[0], &held[2], width);
        put_in_order(&held[1], &held[3], width);
        finish_halves(keys, held, width);
        return;
    }
    const int64_t half = power_of_two_below(count);
    if (count == 2 * half && half > BLOCK) {
        compare_quarters(keys, half / 2, width);
        for (int i = 0; i < 4; i++) {
            recur(keys + i * half / 2, half / 2);
        }
        return;
    }
    for (int64_t i = half; i < count; i++) {
        put_in_order(&keys[i - half], &keys[i], width);
    }
    recur(keys, half);
    recur(keys + half, count - half);
}

// Merges vectors that are each sorted.
ALWAYS_INLINE void merge(Keys *keys, int64_t count, int width, Stage *recur, Stage *finish_run) {
    if (count == BLOCK) {
        Keys held[] = {keys[0], keys[1], keys[2], keys[3]};
        compare_mirrored(&held[1], 1, width);
        compare_mirrored(&held[3], 1, width);
        finish_each(held, held, width);
        compare_mirrored(&held[2], 2, width);
        finish_halves(keys, held, width);
        return;
    }
    const int64_t half = power_of_two_below(count);
    recur(keys, half);
    recur(keys + half, count - half);
    compare_mirrored(keys + half, count - half, width);
    finish_run(keys, half);
    finish_run(keys + half, count - half);
}

ALWAYS_INLINE Keys repeated(int32_t narrow, int64_t wide, int width) {
    return width == 1 ? narrow - (Keys){0} : (Keys)(wide - (Int64s){0});
}

ALWAYS_INLINE bool sort_row(float *out, const float *in, int64_t length, DType dtype, bool descends,
                            Keys *keys, int width, Stage *merge_all) {
    const int64_t lanes = length * width;
    const int64_t count = (lanes + LANES - 1) / LANES;
    const Keys zero = {0};
    const Keys highest = repeated(INT32_MAX, INT64_MAX, width);
    const Keys infinity = repeated(0x7f800000, 0x7ff0000000000000, width);
    // A key is the bits, with a negative float's magnitude inverted, and then these toggled.
    const Keys magnitude = dtype_in(dtype, FLOATS) ? highest : zero;
    const Keys toggle = (dtype_in(dtype, UNSIGNED_INTEGERS) ? ~highest : zero) ^ -(int32_t)descends;
    Keys refused = zero;
    for (int64_t i = 0; i < count; i++) {
        const int used = i < count - 1 ? LANES : (int)(lanes - i * LANES);
        const Keys bits =
            (Keys)(used == LANES ? load(in + i * LANES) : load_some(in + i * LANES, used));
        refused |= is_less(infinity, bits & highest, width) | ~is_less(~highest, bits, width);
        const Keys key = bits ^ (is_less(bits, zero, width) & magnitude) ^ toggle;
        keys[i] = sort_lanes(pick(lane_numbers() < used, key, highest), width);
    }
    if (dtype_in(dtype, FLOATS) && lane_bits(refused)) {
        return false;
    }
    if (count > 1) {
        int64_t padded = count;
        for (; padded % BLOCK; padded++) {
            keys[padded] = highest;
        }
        merge_all(keys, padded);
    }
    for (int64_t i = 0; i < count; i++) {
        const Keys key = keys[i] ^ toggle;
        const Floats bits = (Floats)(key ^ (is_less(key, zero, width) & magnitude));
        i < count - 1 ? store(out + i * LANES, bits)
                      : store_some(out + i * LANES, bits, (int)(lanes - i * LANES));
    }
    return true;
}

#define NETWORK(name, width)                                                                       \
    __attribute__((noinline)) static void name##_finish(Keys *keys, int64_t count) {               \
        finish(keys, count, width, name##_finish);                                                 \
    }                                                                                              \
    __attribute__((noinline)) static void name##_merge(Keys *keys, int64_t count) {                \
        merge(keys, count, width, name##_merge, name##_finish);                                    \
    }                                                                                              \
    static bool name(void *out, const void *in, int64_t length, DType dtype, bool descends,        \
                     void *buffer) {                                                               \
        return sort_row(out, in, length, dtype, descends, buffer, width, name##_merge);            \
    }
NETWORK(sort_4_bytes, 1)
NETWORK(sort_8_bytes, 2)

const Networks SIMD_SYMBOL(networks) = {{LANES == 16  ? 1 << 20
                                         : LANES == 8 ? 1 << 16
                                                      : 256,
                                         sort_4_bytes},
                                        {LANES == 16  ? 1 << 16
                                         : LANES == 8 ? 256
                                                      : 0,
                                         sort_8_bytes}};
