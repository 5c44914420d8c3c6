// Bytes on processors without a dot product: pairs of int16, whose products cannot saturate.
#include "kernels/simd/words.h"

typedef Uint32s Lanes;
enum { KR = 2, WEIGHT_BYTES = VECTOR_BYTES / 2 };

ALWAYS_INLINE Lanes add_products(Lanes sums, Lanes a, Lanes b) {
    return sums + multiply_int16_pairs(a, b);
}

ALWAYS_INLINE Lanes load_weights(const void *from) {
#if defined(__AVX2__)
    return (Lanes)INTRINSIC(cvtepi8_epi16)(load_half_vector(from));
#else
    typedef int16_t Int16s __attribute__((vector_size(VECTOR_BYTES)));
    int8_t __attribute__((vector_size(WEIGHT_BYTES))) bytes;
    memcpy(&bytes, from, sizeof bytes);
    return (Lanes) __builtin_convertvector(bytes, Int16s);
#endif
}

#if defined(__AVX2__)
enum { HAS_SHORT_SUMS = true, HAS_SIGNED_BYTES = true };

ALWAYS_INLINE Lanes add_shorts(Lanes sums, Lanes terms) {
#if defined(SIMDE_VERSION)
    return (Lanes)INTRINSIC(add_epi16)((NativeIntegers)sums, (NativeIntegers)terms);
#else
    // Around the intrinsic's casts, GCC keeps a second copy of each sum, and spills them.
    __asm__("vpaddw %1, %0, %0" : "+v"(sums) : "v"(terms));
    return sums;
#endif
}

// vpmaddubsw saturates on whole bytes, unless each weight's sign moves to the data, which is never
// -128.
ALWAYS_INLINE Lanes add_code_products(Lanes sums, Lanes data, Lanes codes, bool are_small) {
    NativeIntegers a = (NativeIntegers)data;
    NativeIntegers b = (NativeIntegers)codes;
    if (are_small) {
        return add_shorts(sums, (Lanes)INTRINSIC(maddubs_epi16)(b, a));
    }
#if defined(__AVX512F__)
    a = _mm512_mask_sub_epi8(a, _mm512_movepi8_mask(b), _mm512_setzero_si512(), a);
#else
    a = _mm256_sign_epi8(a, b);
#endif
    return add_products(sums, (Lanes)INTRINSIC(maddubs_epi16)(INTRINSIC(abs_epi8)(b), a),
                        (Lanes){0} + 0x10001);
}
#else
enum { HAS_SHORT_SUMS = false, HAS_SIGNED_BYTES = true };

// The even bytes, and then the odd ones, as int16.
ALWAYS_INLINE Lanes add_code_products(Lanes sums, Lanes data, Lanes codes, bool are_small) {
    typedef int16_t Int16s __attribute__((vector_size(VECTOR_BYTES)));
    (void)are_small;
    sums =
        add_products(sums, (Lanes)((Int16s)(data << 8) >> 8), (Lanes)((Int16s)(codes << 8) >> 8));
    return add_products(sums, (Lanes)((Int16s)data >> 8), (Lanes)((Int16s)codes >> 8));
}
#endif

#include "kernels/gemm/microkernels/block_loops.h"
#include "kernels/gemm/microkernels/gemm_loop.h"
#include "kernels/gemm/microkernels/gemv_loop.h"

const Microkernel SIMD_SYMBOL(int8_microkernel) = {WEIGHTS_INT8,
                                                   TILE_SHAPE,
                                                   .a_dtype = DTYPE_INT16,
                                                   .b_dtype = DTYPE_INT8,
                                                   .c_dtype = DTYPE_INT32,
                                                   .gemm = gemm,
                                                   .gemv = gemv};

const Microkernel SIMD_SYMBOL(blocks_by_int8_microkernel) = BLOCKS_BY_INT8;
