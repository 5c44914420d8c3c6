// Every comparison puts the lesser key first, so a length need not be a power of two: the missing
// vectors would hold the highest key, and never move.
#include "kernels/sort/network.h"

#include "kernels/simd/words.h"

// Keys are signed integers of `width` lanes each: 1 or 2.
typedef Int32s Keys;

// Vectors are counted in whole blocks, each of which is sorted in registers. Two blocks at once
// hide more of each step's latency, where there are registers for them.
enum { BLOCK = NETWORK_BLOCK / WIDEST_VECTOR, MOST_HELD = LANES == 16 ? 2 * BLOCK : BLOCK };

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
    if (width == 2) {
        *low = (Keys)_mm512_min_epi64((__m512i)a, (__m512i)b);
        *high = (Keys)_mm512_max_epi64((__m512i)a, (__m512i)b);
        return;
    }
#endif
#if defined(__AVX2__)
    if (width == 1) {
        *low = (Keys)INTRINSIC(min_epi32)((NativeIntegers)a, (NativeIntegers)b);
        *high = (Keys)INTRINSIC(max_epi32)((NativeIntegers)a, (NativeIntegers)b);
        return;
    }
#endif
    *low = pick(is_less(a, b, width), a, b);
    *high = a ^ b ^ *low;
}

ALWAYS_INLINE Keys exchanged(Keys x, int pattern) {
    return (Keys)exchange_lanes((Floats)x, pattern);
}

// Compares lanes i and i ^ pattern, whose highest bit is `distance`.
ALWAYS_INLINE Keys compare_lanes(Keys x, int pattern, int distance, int width) {
    const Keys other = exchanged(x, pattern);
    Keys low = x;
    Keys high = other;
    put_in_order(&low, &high, width);
#if defined(__AVX512F__) && !defined(SIMDE_VERSION)
    // GCC does not merge the choice into the maximum.
    const unsigned upper = UINT16_MAX - UINT16_MAX / ((1U << distance / width) + 1);
    return (Keys)(width == 1 ? _mm512_mask_max_epi32((__m512i)low, (__mmask16)upper, (__m512i)x,
                                                     (__m512i)other)
                             : _mm512_mask_max_epi64((__m512i)low, (__mmask8)upper, (__m512i)x,
                                                     (__m512i)other));
#else
    return pick((lane_numbers() & distance) != 0, high, low);
#endif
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

// Alternate keys of `a` and `b`, from lane `first` of each on.
ALWAYS_INLINE Keys interleaved(Keys a, Keys b, int first, int width) {
    const Keys key = lane_numbers() / width;
    const Keys sources = first + key / 2 * width + lane_numbers() % width + key % 2 * LANES;
#if defined(__clang__)
    Keys result;
    for (int i = 0; i < LANES; i++) {
        result[i] = sources[i] < LANES ? a[sources[i]] : b[sources[i] - LANES];
    }
    return result;
#else
    return __builtin_shuffle(a, b, sources);
#endif
}

// ---- Vectors that are held in registers: `count` and `distance` are constants ----

ALWAYS_INLINE void interleave_held(Keys *held, int count, int distance, int width) {
    UNROLLED for (int i = 0; i < count; i++) {
        if (!(i & distance)) {
            const Keys low = interleaved(held[i], held[i + distance], 0, width);
            held[i + distance] = interleaved(held[i], held[i + distance], LANES / 2, width);
            held[i] = low;
        }
    }
}

ALWAYS_INLINE void compare_held(Keys *held, int count, int distance, int width) {
    UNROLLED for (int i = 0; i < count; i++) {
        if (!(i & distance)) {
            put_in_order(&held[i], &held[i + distance], width);
        }
    }
}

// Sorts each lane's bitonic runs of this many vectors.
ALWAYS_INLINE void finish_columns(Keys *held, int count, int run, int width) {
    UNROLLED for (int distance = MOST_HELD / 2; distance > 0; distance /= 2) {
        if (distance < run) {
            compare_held(held, count, distance, width);
        }
    }
}

// Sorts a bitonic run. Each interleaving of two vectors sets the lanes that are to be compared next
// opposite each other, and the last one brings them all home.
ALWAYS_INLINE void finish_held(Keys *keys, int count, int width) {
    Keys held[MOST_HELD];
    UNROLLED for (int i = 0; i < count; i++) { held[i] = keys[i]; }
    finish_columns(held, count, count, width);
    UNROLLED for (int lanes = width; lanes < LANES; lanes *= 2) {
        interleave_held(held, count, 1, width);
        compare_held(held, count, 1, width);
    }
    interleave_held(held, count, 1, width);
    UNROLLED for (int i = 0; i < count; i++) { keys[i] = held[i]; }
}

// Sorts in the order of columns, where most comparisons need no shuffle, and then transposes.
ALWAYS_INLINE void sort_held(Keys *keys, int count, int width) {
    Keys held[MOST_HELD];
    UNROLLED for (int i = 0; i < count; i++) { held[i] = keys[i]; }
    UNROLLED for (int half = 1; half < count; half *= 2) {
        UNROLLED for (int i = 0; i < count; i++) {
            if (!(i & half)) {
                put_in_order(&held[i], &held[i ^ (2 * half - 1)], width);
            }
        }
        finish_columns(held, count, half, width);
    }
    UNROLLED for (int half = width; half < LANES; half *= 2) {
        const Keys is_upper = (lane_numbers() & half) != 0;
        UNROLLED for (int i = 0; i < count / 2; i++) {
            Keys low = held[i];
            Keys high = exchanged(held[count - 1 - i], 2 * half - width);
            put_in_order(&low, &high, width);
            held[i] = pick(is_upper, high, low);
            held[count - 1 - i] = exchanged(pick(is_upper, low, high), 2 * half - width);
        }
        UNROLLED for (int i = 0; i < count; i++) { held[i] = finish_lanes(held[i], half, width); }
        finish_columns(held, count, count, width);
    }
    UNROLLED for (int distance = count / 2; distance > 0; distance /= 2) {
        interleave_held(held, count, distance, width);
    }
    UNROLLED for (int i = 0; i < count; i++) { keys[i] = held[i]; }
}

// ---- Vectors in memory ----

static inline int64_t power_of_two_below(int64_t count) {
    return 1LL << (63 - __builtin_clzll((uint64_t)count - 1));
}

typedef void Stage(const Context *context, Keys *keys, int64_t count);

// Runs of this many vectors are worth a look at the clock.
static inline bool must_stop(const Context *context, int64_t count) {
    return count >= 1 << 14 && context_must_stop(context);
}

// Compares the two sorted runs that meet at `middle` from there outwards, which makes each bitonic.
ALWAYS_INLINE void compare_mirrored(Keys *middle, int64_t count, int width) {
    for (int64_t i = 0; i < count; i++) {
        Keys mirrored = exchanged(middle[i], LANES - width);
        put_in_order(&middle[-1 - i], &mirrored, width);
        middle[i] = exchanged(mirrored, LANES - width);
    }
}

// Two steps at once, for half the loads and stores.
ALWAYS_INLINE void compare_quarters(Keys *keys, int64_t quarter, int width) {
    for (Keys *at = keys; at < keys + quarter; at++) {
        Keys held[] = {at[0], at[quarter], at[2 * quarter], at[3 * quarter]};
        finish_columns(held, 4, 4, width);
        UNROLLED for (int i = 0; i < 4; i++) { at[i * quarter] = held[i]; }
    }
}

// Sorts a bitonic run of blocks.
ALWAYS_INLINE void finish(const Context *context, Keys *keys, int64_t count, int width,
                          Stage *recur) {
    if (count <= MOST_HELD) {
        count == BLOCK ? finish_held(keys, BLOCK, width) : finish_held(keys, MOST_HELD, width);
        return;
    }
    if (must_stop(context, count)) {
        return;
    }
    const int64_t half = power_of_two_below(count);
    if (count == 2 * half && half > MOST_HELD) {
        compare_quarters(keys, half / 2, width);
        for (int i = 0; i < 4; i++) {
            recur(context, keys + i * half / 2, half / 2);
        }
        return;
    }
    for (int64_t i = half; i < count; i++) {
        put_in_order(&keys[i - half], &keys[i], width);
    }
    recur(context, keys, half);
    recur(context, keys + half, count - half);
}

// A merge sort of blocks.
ALWAYS_INLINE void merge(const Context *context, Keys *keys, int64_t count, int width, Stage *recur,
                         Stage *finish_run) {
    if (count <= MOST_HELD) {
        count == BLOCK ? sort_held(keys, BLOCK, width) : sort_held(keys, MOST_HELD, width);
        return;
    }
    if (must_stop(context, count)) {
        return;
    }
    const int64_t half = power_of_two_below(count);
    recur(context, keys, half);
    recur(context, keys + half, count - half);
    compare_mirrored(keys + half, count - half, width);
    finish_run(context, keys, half);
    finish_run(context, keys + half, count - half);
}

ALWAYS_INLINE Keys repeated(int32_t narrow, int64_t wide, int width) {
    return width == 1 ? narrow - (Keys){0} : (Keys)(wide - (Int64s){0});
}

ALWAYS_INLINE bool sort_row(const Context *context, float *out, const float *in, int64_t length,
                            DType dtype, bool descends, Keys *keys, int width, Stage *merge_all) {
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
        keys[i] = pick(lane_numbers() < used, key, highest);
    }
    if (dtype_in(dtype, FLOATS) && lane_bits(refused)) {
        return false;
    }
    if (count == 1) {
        keys[0] = sort_lanes(keys[0], width);
    } else {
        int64_t padded = count;
        for (; padded % BLOCK; padded++) {
            keys[padded] = highest;
        }
        merge_all(context, keys, padded);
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
    __attribute__((noinline)) static void name##_finish(const Context *context, Keys *keys,        \
                                                        int64_t count) {                           \
        finish(context, keys, count, width, name##_finish);                                        \
    }                                                                                              \
    __attribute__((noinline)) static void name##_merge(const Context *context, Keys *keys,         \
                                                       int64_t count) {                            \
        merge(context, keys, count, width, name##_merge, name##_finish);                           \
    }                                                                                              \
    static bool name(const Context *context, void *out, const void *in, int64_t length,            \
                     DType dtype, bool descends, void *buffer) {                                   \
        return sort_row(context, out, in, length, dtype, descends, buffer, width, name##_merge);   \
    }
NETWORK(sort_4_bytes, 1)
NETWORK(sort_8_bytes, 2)

enum { LONGEST = 1 << 24 };

const Networks SIMD_SYMBOL(networks) = {{LANES >= 8 ? LONGEST : 256, sort_4_bytes},
                                        {LANES == 16  ? LONGEST
                                         : LANES == 8 ? 256
                                                      : 0,
                                         sort_8_bytes}};
