// Element types, and conversion between them.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

// The numbers are stored in bytecode files. A bool is one byte that holds 0 or 1.
typedef enum DType {
    DTYPE_BOOL,
    DTYPE_INT8,
    DTYPE_INT16,
    DTYPE_INT32,
    DTYPE_INT64,
    DTYPE_UINT8,
    DTYPE_UINT16,
    DTYPE_UINT32,
    DTYPE_UINT64,
    DTYPE_FLOAT16,
    DTYPE_BFLOAT16,
    DTYPE_FLOAT32,
    DTYPE_FLOAT64,
    DTYPE_UTF8, // the last axis holds the bytes of a string (string_tensor.h); no arithmetic takes
                // it
    DTYPE_COUNT,
} DType;

// Sets of dtypes, a bit for each.
enum {
    BOOLS = 1 << DTYPE_BOOL,
    SIGNED_INTEGERS = 0xf << DTYPE_INT8,
    UNSIGNED_INTEGERS = 0xf << DTYPE_UINT8,
    INTEGERS = SIGNED_INTEGERS | UNSIGNED_INTEGERS,
    FLOATS = 0xf << DTYPE_FLOAT16,
    BYTES = 1 << DTYPE_INT8 | 1 << DTYPE_UINT8,
    HALVES = 1 << DTYPE_FLOAT16 | 1 << DTYPE_BFLOAT16,
    NUMBERS = INTEGERS | FLOATS,
    ANY_DTYPE = BOOLS | NUMBERS, // but strings
    STRINGS = 1 << DTYPE_UTF8,
};

static inline bool dtype_in(DType dtype, unsigned set) { return set >> dtype & 1; }

static inline size_t dtype_size(DType dtype) {
    static const uint8_t SIZES[DTYPE_COUNT] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8, 1};
    return SIZES[dtype];
}

const char *dtype_name(DType dtype);
bool dtype_from_name(const char *name, size_t length, DType *out_dtype);

// Converts as `cast` does: integers wrap, floats round to nearest even, a float to an integer
// truncates and saturates with NaN as 0, and anything but zero is true. The buffers must not
// overlap, unless they are the same one and the dtypes have the same size.
void dtype_convert(void *to, DType to_dtype, const void *from, DType from_dtype, size_t count);

// One element through `dtype_convert`, for code that is not hot.
double element_as_real(const void *data, DType dtype, int64_t index);
int64_t element_as_int(const void *data, DType dtype, int64_t index);
void element_set_real(void *data, DType dtype, int64_t index, double value);
void element_set_int(void *data, DType dtype, int64_t index, int64_t value);

static inline float float_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t float_to_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float bfloat16_to_float(uint16_t half) {
    return float_from_bits((uint32_t)half << 16);
}

static inline uint16_t bfloat16_from_float(float value) {
    uint32_t bits = float_to_bits(value);
    uint32_t rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    return (uint16_t)(value != value ? bits >> 16 | 0x40 : rounded);
}

static inline float float16_to_float(uint16_t half) {
    uint32_t magnitude = half & 0x7fffU;
    uint32_t rebiased = (magnitude << 13) + (magnitude >= 0x7c00 ? 224U << 23 : 112U << 23);
    uint32_t subnormal = float_to_bits((float)(int32_t)magnitude * 0x1p-24F);
    return float_from_bits((half & 0x8000U) << 16 | (magnitude < 0x400 ? subnormal : rebiased));
}

static inline uint16_t float16_from_float(float value) {
    uint32_t bits = float_to_bits(value);
    uint32_t magnitude = bits & 0x7fffffff;
    // Floats near one half are as far apart as float16's subnormals, so adding it rounds to those.
    uint32_t subnormal = float_to_bits(float_from_bits(magnitude) + 0.5F) - float_to_bits(0.5F);
    uint32_t normal = (magnitude - (112U << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
    uint32_t finite = magnitude < 113U << 23 ? subnormal : normal;
    uint32_t beyond = magnitude > 255U << 23 ? 0x7e00 : 0x7c00;
    return (uint16_t)((bits >> 16 & 0x8000) | (magnitude < 143U << 23 ? finite : beyond));
}
