// Signed bytes are made unsigned by flipping their top bit, so that one loop serves both kinds.
#include "kernels/math/linear_quantization.h"
#include "kernels/simd/lanes.h"
#include "kernels/simd/words.h"

enum { GROUP = 4 }; // vectors of words in a vector of bytes

typedef uint8_t LaneBytes __attribute__((vector_size(LANES)));
typedef uint8_t Bytes __attribute__((vector_size(VECTOR_BYTES)));

ALWAYS_INLINE Floats load_unsigned(const uint8_t *from, int count, uint8_t flip) {
    LaneBytes bytes = {0};
    memcpy(&bytes, from, (size_t)count);
    bytes ^= flip;
#if defined(__AVX512F__)
    return _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32((__m128i)bytes));
#elif defined(__AVX2__)
    return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128((int64_t)bytes)));
#else
    return __builtin_convertvector(__builtin_convertvector(bytes, Int32s), Floats);
#endif
}

// The words are within 16 bits or below 0, and saturate to unsigned bytes.
ALWAYS_INLINE Bytes narrow_to_bytes(const Int32s *words) {
#if defined(__x86_64__)
    Int32s packed = (Int32s)INTRINSIC(packus_epi16)(
        INTRINSIC(packs_epi32)((NativeIntegers)words[0], (NativeIntegers)words[1]),
        INTRINSIC(packs_epi32)((NativeIntegers)words[2], (NativeIntegers)words[3]));
    // Packing works within each 16 bytes.
    Int32s lanes = lane_numbers();
    return (Bytes)pick_lanes((Floats)packed, lanes % (LANES / 4) * 4 + lanes / (LANES / 4));
#elif defined(__aarch64__)
    return (Bytes)vcombine_u8(
        vqmovun_s16(vcombine_s16(vqmovn_s32(words[0]), vqmovn_s32(words[1]))),
        vqmovun_s16(vcombine_s16(vqmovn_s32(words[2]), vqmovn_s32(words[3]))));
#else
    Bytes bytes;
    for (int i = 0; i < VECTOR_BYTES; i++) {
        bytes[i] = (uint8_t)min_int(max_int(words[i / LANES][i % LANES], 0), UINT8_MAX);
    }
    return bytes;
#endif
}

// Halves go to the even integer. What would saturate any byte is confined, and NaN is the lowest.
ALWAYS_INLINE Int32s round_steps(Floats steps) {
    const Floats most = splat(2 * UINT8_MAX);
#if defined(__x86_64__)
    // Conversion gives the lowest integer for NaN, and for all that lies below that.
    return (Int32s)INTRINSIC(cvtps_epi32)(INTRINSIC(min_ps)(most, steps));
#else
    const Floats rounder = splat(0x1.8p23F);
    steps = at_most(choose(steps > -most, steps, -most), most);
    return (Int32s)(steps + rounder) - (Int32s)rounder;
#endif
}

// The operands of a loop, from some element on.
typedef struct Operands {
    const void *data;
    const float *scales;
    const uint8_t *zeros;
    uint8_t flip;
    // The first of each, for loops that read no more.
    Floats scale;
    Floats zero;
} Operands;

ALWAYS_INLINE Operands read_operands(const void *const *in, const ElementKernel *kernel) {
    Operands operands = {in[0], in[1], in[2], kernel->dtypes[0] == DTYPE_INT8 ? 0x80 : 0};
    operands.scale = splat(*operands.scales);
    operands.zero = splat((float)(*operands.zeros ^ operands.flip));
    return operands;
}

ALWAYS_INLINE Floats scales_at(const Operands *in, int64_t at, int count, bool is_uniform) {
    return is_uniform ? in->scale : load_lanes(in->scales + at, count);
}

ALWAYS_INLINE Floats zeros_at(const Operands *in, int64_t at, int count, bool is_uniform) {
    return is_uniform ? in->zero : load_unsigned(in->zeros + at, count, in->flip);
}

ALWAYS_INLINE void quantize_group(uint8_t *out, const Operands *in, int64_t first, int count,
                                  bool is_uniform) {
    Int32s words[GROUP] = {0};
    UNROLLED for (int i = 0; i < GROUP; i++) {
        int lanes = lanes_left(count - i * LANES);
        if (lanes > 0) {
            int64_t at = first + (int64_t)i * LANES;
            Floats reals = load_lanes((const float *)in->data + at, lanes);
            words[i] = round_steps(reals / scales_at(in, at, lanes, is_uniform)) +
                       __builtin_convertvector(zeros_at(in, at, lanes, is_uniform), Int32s);
        }
    }
    Bytes bytes = narrow_to_bytes(words) ^ in->flip;
    memcpy(out + first, &bytes, (size_t)count);
}

ALWAYS_INLINE void dequantize_vector(float *out, const Operands *in, int64_t at, int count,
                                     bool is_uniform) {
    Floats steps = load_unsigned((const uint8_t *)in->data + at, count, in->flip) -
                   zeros_at(in, at, count, is_uniform);
    store_lanes(out + at, steps * scales_at(in, at, count, is_uniform), count);
}

#define CONVERSION(name, convert, width, is_uniform)                                               \
    static void name(void *out, const void *const *in, size_t count, const ElementKernel *self) {  \
        const Operands operands = read_operands(in, self);                                         \
        int64_t at = 0;                                                                            \
        for (; at + (width) <= (int64_t)count; at += (width)) {                                    \
            convert(out, &operands, at, width, is_uniform);                                        \
        }                                                                                          \
        if (count % (width)) {                                                                     \
            convert(out, &operands, at, (int)(count % (width)), is_uniform);                       \
        }                                                                                          \
    }

CONVERSION(quantize, quantize_group, VECTOR_BYTES, false)
CONVERSION(quantize_uniformly, quantize_group, VECTOR_BYTES, true)
CONVERSION(dequantize, dequantize_vector, LANES, false)
CONVERSION(dequantize_uniformly, dequantize_vector, LANES, true)

// As unsigned integers, the negative float of greatest magnitude is the highest. As signed ones,
// the greatest positive float is. NaNs lie beyond the infinities, so they need no test.
ALWAYS_INLINE void take_in(float real, uint32_t *low, int32_t *high) {
    uint32_t bits = float_to_bits(real);
    *low = bits > *low ? bits : *low;
    *high = (int32_t)bits > *high ? (int32_t)bits : *high;
}

static RealRange widen_range(RealRange range, const float *reals, int64_t count) {
    // Parts of the reals are searched side by side, since each maximum waits for the one before.
    int64_t part = count / ((int64_t)GROUP * LANES) * LANES;
    uint32_t low = float_to_bits(range.low);
    int32_t high = (int32_t)float_to_bits(range.high);
#pragma omp simd reduction(max : low, high)
    for (int64_t i = 0; i < part; i++) {
        uint32_t lowest = 0;
        int32_t highest = INT32_MIN;
        UNROLLED for (int k = 0; k < GROUP; k++) {
            take_in(reals[k * part + i], &lowest, &highest);
        }
        low = lowest > low ? lowest : low;
        high = highest > high ? highest : high;
    }
    for (int64_t i = GROUP * part; i < count; i++) {
        take_in(reals[i], &low, &high);
    }
    return (RealRange){low >> 31 ? float_from_bits(low) : 0, float_from_bits((uint32_t)high)};
}

const LinearQuantizationLoops SIMD_SYMBOL(linear_quantization_loops) = {
    {quantize, quantize_uniformly}, {dequantize, dequantize_uniformly}, widen_range};
