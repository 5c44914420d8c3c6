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

#include "kernels/gemm/microkernels/gemm_loop.h"
#include "kernels/gemm/microkernels/gemv_loop.h"

const Microkernel SIMD_SYMBOL(int8_microkernel) = {
    WEIGHTS_INT8, TILE_SHAPE, .a_dtype = DTYPE_INT16, .b_dtype = DTYPE_INT8,
    .c_dtype = DTYPE_INT32, .gemm = gemm, .gemv = gemv};
