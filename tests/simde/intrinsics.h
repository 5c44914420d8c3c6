// AVX-512 and AVX-VNNI for a processor with only AVX2: SIMDe's intrinsics, and those that it lacks.
// With the option `simde`, this is read before each file of the builds that use them.
#pragma once

#include <math.h>
#include <sleef.h>
#include <stdint.h>
#include <string.h>

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#define EMULATION __attribute__((unused, noinline)) static

// Defines a function whose result has `expression` in lane `i`.
#define LANEWISE(name, parameters, expression)                                                     \
    EMULATION __m512 name parameters {                                                             \
        __m512 result;                                                                             \
        for (int i = 0; i < 16; i++) {                                                             \
            result[i] = (expression);                                                              \
        }                                                                                          \
        return result;                                                                             \
    }

// ---- Memory. A lane that is masked out is never touched ----

EMULATION void copy_masked(void *to, const void *from, uint64_t mask, size_t lane_size) {
    for (; mask; mask &= mask - 1) {
        size_t at = (size_t)__builtin_ctzll(mask) * lane_size;
        memcpy((char *)to + at, (const char *)from + at, lane_size);
    }
}

EMULATION __m512 load_masked(uint64_t mask, const void *from, size_t lane_size) {
    __m512 result = {0};
    copy_masked(&result, from, mask, lane_size);
    return result;
}

#define _mm512_maskz_loadu_ps(mask, from) load_masked(mask, from, sizeof(float))
#define _mm512_mask_storeu_ps(to, mask, x) copy_masked(to, (__m512[]){x}, mask, sizeof(float))
#define _mm_maskz_loadu_epi8(mask, from) _mm512_castsi512_si128((__m512i)load_masked(mask, from, 1))
#define _mm_mask_storeu_epi8(to, mask, x) copy_masked(to, (__m128i[]){x}, mask, 1)

// This faults on an address that is not aligned, as the instruction does.
EMULATION void emulated_stream(float *to, __m512 x) {
    if ((uintptr_t)to % sizeof x) {
        __builtin_trap();
    }
    memcpy(to, &x, sizeof x);
}
#define _mm512_stream_ps emulated_stream

// ---- Shuffles and shifts ----

LANEWISE(emulated_permute, (__m512 x, int order), x[i / 4 * 4 + (order >> i % 4 * 2 & 3)])
LANEWISE(emulated_shuffle_quarters, (__m512 a, __m512 b, int order),
         (i < 8 ? a : b)[(order >> i / 4 * 2 & 3) * 4 + i % 4])
#undef _mm512_permute_ps
#undef _mm512_shuffle_f32x4
#define _mm512_permute_ps emulated_permute
#define _mm512_shuffle_f32x4 emulated_shuffle_quarters

#define _mm512_mask_srli_epi16(others, mask, x, bits)                                              \
    _mm512_mask_blend_epi16(mask, others, _mm512_srli_epi16(x, bits))

// ---- Conversions ----

#define VECTOR_OF(Element, count) Element __attribute__((vector_size(count * sizeof(Element))))
#define CONVERTED(x, From, To, count)                                                              \
    __builtin_convertvector((VECTOR_OF(From, count))(x), VECTOR_OF(To, count))

#define _mm512_cvtepi8_epi32(x) ((__m512i)CONVERTED(x, int8_t, int32_t, 16))
#define _mm512_cvtepu8_epi16(x) ((__m512i)CONVERTED(x, uint8_t, int16_t, 32))
#define _mm512_cvtepu8_epi32(x) ((__m512i)CONVERTED(x, uint8_t, int32_t, 16))
#define _mm512_cvtepu16_epi32(x) ((__m512i)CONVERTED(x, uint16_t, int32_t, 16))
#define _mm512_cvtepi32_epi8(x) ((__m128i)CONVERTED(x, int32_t, int8_t, 16))
#define _mm512_cvtepi32_ps(x) CONVERTED(x, int32_t, float, 16)

LANEWISE(emulated_widen_halves, (__m256i x), _cvtsh_ss(((VECTOR_OF(uint16_t, 16))x)[i]))
#define _mm512_cvtph_ps emulated_widen_halves

EMULATION __m512i emulated_round(__m512 x) {
    VECTOR_OF(int32_t, 16) result = {0};
    for (int i = 0; i < 16; i++) {
        result[i] = _mm_cvtss_si32(_mm_set_ss(x[i]));
    }
    return (__m512i)result;
}
#define _mm512_cvtps_epi32 emulated_round

// ---- Products ----

// SIMDe's alias takes the wrong number of arguments.
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16

// ---- Exponents ----

// SIMDe's own flushes subnormals, and overflows with 2^n where the product would not.
LANEWISE(emulated_scale, (__m512 x, __m512 n),
         isfinite(n[i]) ? ldexpf(x[i], (int)fminf(fmaxf(floorf(n[i]), -999), 999))
                        : x[i] * exp2f(n[i]))
#undef _mm512_scalef_ps
#define _mm512_scalef_ps emulated_scale

LANEWISE(emulated_exponent, (__m512 x), logbf(x[i]))
#define _mm512_getexp_ps emulated_exponent

// Only the form that gives [1, 2), with NaN for what is below zero.
LANEWISE(emulated_mantissa, (__m512 x),
         !(x[i] >= 0)               ? NAN
         : x[i] == 0 || isinf(x[i]) ? 1
                                    : 2 * frexpf(x[i], &(int){0}))
#undef _mm512_getmant_ps
#define _mm512_getmant_ps(x, interval, sign)                                                       \
    ({                                                                                             \
        _Static_assert((interval) == _MM_MANT_NORM_1_2, "another interval");                       \
        _Static_assert((sign) == (_MM_MANT_SIGN_nan | _MM_MANT_SIGN_zero), "another sign");        \
        emulated_mantissa(x);                                                                      \
    })

// ---- SLEEF's functions, as two calls of their builds for AVX2 ----

#define SLEEF_IN_HALVES(wide, narrow, Vector, Half, parameters, ...)                               \
    EMULATION Vector wide parameters {                                                             \
        Vector result;                                                                             \
        for (int i = 0; i < 2; i++) {                                                              \
            ((Half *)&result)[i] = narrow(__VA_ARGS__);                                            \
        }                                                                                          \
        return result;                                                                             \
    }
#define OF_FLOATS(name, error, parameters, ...)                                                    \
    SLEEF_IN_HALVES(Sleef_##name##f16_##error##avx512f, Sleef_##name##f8_##error##avx2, __m512,    \
                    __m256, parameters, __VA_ARGS__)
#define OF_DOUBLES(name, error, parameters, ...)                                                   \
    SLEEF_IN_HALVES(Sleef_##name##d8_##error##avx512f, Sleef_##name##d4_##error##avx2, __m512d,    \
                    __m256d, parameters, __VA_ARGS__)
#define SLEEF_UNARY(name, error)                                                                   \
    OF_FLOATS(name, error, (__m512 x), ((__m256 *)&x)[i])                                          \
    OF_DOUBLES(name, error, (__m512d x), ((__m256d *)&x)[i])

OF_FLOATS(pow, u10, (__m512 x, __m512 y), ((__m256 *)&x)[i], ((__m256 *)&y)[i])
OF_DOUBLES(pow, u10, (__m512d x, __m512d y), ((__m256d *)&x)[i], ((__m256d *)&y)[i])
SLEEF_UNARY(sin, u35)
SLEEF_UNARY(cos, u35)
SLEEF_UNARY(tan, u35)
SLEEF_UNARY(asin, u35)
SLEEF_UNARY(acos, u35)
SLEEF_UNARY(atan, u35)
SLEEF_UNARY(sinh, u35)
SLEEF_UNARY(cosh, u35)
SLEEF_UNARY(tanh, u35)
SLEEF_UNARY(log, u35)
SLEEF_UNARY(log2, u35)
SLEEF_UNARY(log10, u10)
SLEEF_UNARY(exp, u10)
SLEEF_UNARY(erf, u10)
SLEEF_UNARY(erfc, u15)
