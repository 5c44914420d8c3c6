#include "kernels/simd/words.h"
#include "vm/value/dtype.h"

typedef Floats Lanes;
enum { KR = 1, WEIGHT_BYTES = VECTOR_BYTES / 2 };

ALWAYS_INLINE Lanes add_products(Lanes sums, Lanes a, Lanes b) { return multiply_add(a, b, sums); }

ALWAYS_INLINE Lanes load_weights(const void *from) {
#if defined(__AVX2__)
    return (Floats)((Uint32s)INTRINSIC(cvtepu16_epi32)(load_half_vector(from)) << 16);
#else
    uint16_t __attribute__((vector_size(WEIGHT_BYTES))) halves;
    memcpy(&halves, from, sizeof halves);
    return (Floats)(__builtin_convertvector(halves, Uint32s) << 16);
#endif
}

#include "kernels/gemm/microkernels/decode_loop.h"
#include "kernels/gemm/microkernels/gemv_loop.h"

const Microkernel SIMD_SYMBOL(bfloat16_microkernel) = {
    WEIGHTS_BFLOAT16,         TILE_SHAPE,   .a_dtype = DTYPE_FLOAT32, .b_dtype = DTYPE_BFLOAT16,
    .c_dtype = DTYPE_FLOAT32, .gemv = gemv, .decode = decode};
