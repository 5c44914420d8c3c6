#include "kernels/simd/words.h"

typedef Doubles Lanes;
enum { KR = 1 };

ALWAYS_INLINE Lanes add_products(Lanes sums, Lanes a, Lanes b) {
    return multiply_add_doubles(a, b, sums);
}

#include "kernels/gemm/microkernels/unpacked_loops.h"

const Microkernel SIMD_SYMBOL(float64_microkernel) = {WEIGHTS_FLOAT64,
                                                      TILE_SHAPE,
                                                      .a_dtype = DTYPE_FLOAT64,
                                                      .b_dtype = DTYPE_FLOAT64,
                                                      .c_dtype = DTYPE_FLOAT64,
                                                      .strided = strided,
                                                      .dots = dots};
