#include "kernels/math/scalar_division.h"

#include "kernels/simd/words.h"

typedef uint8_t Uint8s __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t Uint16s __attribute__((vector_size(VECTOR_BYTES)));
__extension__ typedef unsigned __int128 uint128_t;

// ---- The high half of each product ----

ALWAYS_INLINE Uint16s multiply_high_16(Uint16s a, Uint16s b) {
#if defined(__x86_64__) && !defined(SIMDE_VERSION)
    return (Uint16s)INTRINSIC(mulhi_epu16)((NativeIntegers)a, (NativeIntegers)b);
#else
    Uint32s even = ((Uint32s)a & UINT16_MAX) * ((Uint32s)b & UINT16_MAX);
    Uint32s odd = ((Uint32s)a >> 16) * ((Uint32s)b >> 16);
    return (Uint16s)(even >> 16 | odd >> 16 << 16);
#endif
}

ALWAYS_INLINE Uint64s multiply_low_words(Uint64s a, Uint64s b) {
#if defined(__x86_64__) && !defined(SIMDE_VERSION)
    return (Uint64s)INTRINSIC(mul_epu32)((NativeIntegers)a, (NativeIntegers)b);
#else
    return (a & UINT32_MAX) * (b & UINT32_MAX);
#endif
}

// The lanes of `b` are all the same.
ALWAYS_INLINE Uint32s multiply_high_32(Uint32s a, Uint32s b) {
    Uint64s even = multiply_low_words((Uint64s)a, (Uint64s)b);
    Uint64s odd = multiply_low_words((Uint64s)a >> 32, (Uint64s)b);
    return (Uint32s)(even >> 32 | (odd & ~(uint64_t)UINT32_MAX));
}

ALWAYS_INLINE Uint64s multiply_high_64(Uint64s a, Uint64s b) {
    Uint64s first = multiply_low_words(a >> 32, b) + (multiply_low_words(a, b) >> 32);
    Uint64s second = multiply_low_words(a, b >> 32) + (first & UINT32_MAX);
    return multiply_low_words(a >> 32, b >> 32) + (first >> 32) + (second >> 32);
}

// ---- Quotients of magnitudes ----

typedef struct Divisor {
    uint64_t value;
    uint64_t magnitude;
    uint64_t multiplier;
    int first_shift;
    int last_shift;
    bool is_signed;
    bool is_negative;
    bool floors;
    bool gives_remainder;
} Divisor;

// Bytes have no shifts, but room for a reciprocal of twice their width.
ALWAYS_INLINE Uint8s quotient_8(Uint8s n, const Divisor *by) {
    const Uint16s reciprocal = (Uint16s){0} + (uint16_t)by->multiplier;
    Uint16s even = multiply_high_16(((Uint16s)n & UINT8_MAX) + 1, reciprocal);
    Uint16s odd = multiply_high_16(((Uint16s)n >> 8) + 1, reciprocal);
    return (Uint8s)(even | odd << 8);
}

// Granlund and Montgomery's method.
#define QUOTIENT(bits)                                                                             \
    ALWAYS_INLINE Uint##bits##s quotient_##bits(Uint##bits##s n, const Divisor *by) {              \
        const Uint##bits##s multiplier = (Uint##bits##s){0} + (uint##bits##_t)by->multiplier;      \
        const Uint##bits##s high = multiply_high_##bits(n, multiplier);                            \
        return (high + ((n - high) >> by->first_shift)) >> by->last_shift;                         \
    }
QUOTIENT(16)
QUOTIENT(32)
QUOTIENT(64)

static Divisor describe_divisor(const ElementKernel *kernel, const void *element) {
    const DType dtype = kernel->dtypes[0];
    Divisor by = {.value = (uint64_t)element_as_int(element, dtype, 0),
                  .is_signed = dtype_in(dtype, SIGNED_INTEGERS),
                  .floors = kernel->ints[DIVISION_FLOORS],
                  .gives_remainder = kernel->ints[DIVISION_GIVES_REMAINDER]};
    by.is_negative = by.is_signed && by.value > INT64_MAX;
    by.magnitude = by.is_negative ? -by.value : by.value;
    if (dtype_size(dtype) == 1) {
        by.multiplier = UINT16_MAX / by.magnitude;
    } else if (by.magnitude > 1) {
        by.first_shift = 1;
        by.last_shift = 63 - __builtin_clzll(by.magnitude - 1);
        uint128_t excess = ((uint128_t)2 << by.last_shift) - by.magnitude;
        by.multiplier = (uint64_t)((excess << 8 * dtype_size(dtype)) / by.magnitude) + 1;
    }
    return by;
}

// ---- Signs and remainders ----

// A negative quotient rounds down if its magnitude rounds up.
#define DIVIDE(bits)                                                                               \
    ALWAYS_INLINE Floats divide_##bits(Floats dividends, const Divisor *by) {                      \
        typedef uint##bits##_t Element;                                                            \
        typedef int##bits##_t Signed __attribute__((vector_size(VECTOR_BYTES)));                   \
        const Uint##bits##s a = (Uint##bits##s)dividends;                                          \
        Uint##bits##s q;                                                                           \
        if (by->is_signed) {                                                                       \
            const Uint##bits##s own_sign = (Uint##bits##s)((Signed)a < 0);                         \
            const Uint##bits##s sign = own_sign ^ (Element)(0 - by->is_negative);                  \
            const Element rounding = (Element)(by->floors ? by->magnitude - 1 : 0);                \
            q = (quotient_##bits((a ^ own_sign) - own_sign + (sign & rounding), by) ^ sign) -      \
                sign;                                                                              \
        } else {                                                                                   \
            q = quotient_##bits(a, by);                                                            \
        }                                                                                          \
        return (Floats)(by->gives_remainder ? a - q * (Element)by->value : q);                     \
    }
DIVIDE(8)
DIVIDE(16)
DIVIDE(32)
DIVIDE(64)

ALWAYS_INLINE void map(float *out, const float *in, size_t vectors, Divisor by,
                       Floats divide(Floats, const Divisor *)) {
    for (size_t i = 0; i < vectors; i++) {
        store(out + i * LANES, divide(load(in + i * LANES), &by));
    }
}

__attribute__((noinline)) static void divide_vectors(void *out, const void *in, size_t vectors,
                                                     const Divisor *by, size_t size) {
    switch (size) {
    case 1:
        map(out, in, vectors, *by, divide_8);
        break;
    case 2:
        map(out, in, vectors, *by, divide_16);
        break;
    case 4:
        map(out, in, vectors, *by, divide_32);
        break;
    default:
        map(out, in, vectors, *by, divide_64);
    }
}

static void divide(void *out, const void *const *in, size_t count, const ElementKernel *self) {
    const Divisor by = describe_divisor(self, in[1]);
    const size_t size = dtype_size(self->dtypes[0]);
    const size_t rest = count * size % VECTOR_BYTES;
    const size_t whole = count * size - rest;
    divide_vectors(out, in[0], whole / VECTOR_BYTES, &by, size);
    if (rest) {
        float last[LANES] = {0};
        memcpy(last, (const char *)in[0] + whole, rest);
        divide_vectors(last, last, 1, &by, size);
        memcpy((char *)out + whole, last, rest);
    }
}

const ScalarDivision SIMD_SYMBOL(scalar_division) = {divide};
