// Bytes with NEON's dot product: four products of signed bytes a lane.
#include "kernels/simd/words.h"

// The linter reads every file on every processor.
#if defined(__ARM_FEATURE_DOTPROD)

typedef Uint32s Lanes;
enum { KR = 4, WEIGHT_BYTES = VECTOR_BYTES };

ALWAYS_INLINE Lanes add_products(Lanes sums, Lanes a, Lanes b) {
    return (Lanes)vdotq_s32((int32x4_t)sums, (int8x16_t)b, (int8x16_t)a);
}

ALWAYS_INLINE Lanes load_weights(const void *from) { return (Lanes)load(from); }

enum { HAS_SHORT_SUMS = false, HAS_SIGNED_BYTES = true };

ALWAYS_INLINE Lanes add_code_products(Lanes sums, Lanes data, Lanes codes, bool are_small) {
    (void)are_small;
    return add_products(sums, data, codes);
}

#include "kernels/gemm/microkernels/block_loops.h"
#include "kernels/gemm/microkernels/gemm_loop.h"
#include "kernels/gemm/microkernels/gemv_loop.h"

const Microkernel SIMD_SYMBOL(int8_microkernel) = {
    WEIGHTS_INT8,           TILE_SHAPE,   .a_dtype = DTYPE_INT8, .b_dtype = DTYPE_INT8,
    .c_dtype = DTYPE_INT32, .gemm = gemm, .gemv = gemv};

const Microkernel SIMD_SYMBOL(blocks_by_int8_microkernel) = BLOCKS_BY_INT8;

#endif
