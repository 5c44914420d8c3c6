#include "kernels/simd/words.h"

typedef Uint32s Lanes;
enum { KR = 1 };

ALWAYS_INLINE Lanes add_products(Lanes sums, Lanes a, Lanes b) { return sums + a * b; }

#include "kernels/gemm/microkernels/unpacked_loops.h"

const Microkernel SIMD_SYMBOL(int32_microkernel) = {WEIGHTS_INT32,
                                                    TILE_SHAPE,
                                                    .a_dtype = DTYPE_INT32,
                                                    .b_dtype = DTYPE_INT32,
                                                    .c_dtype = DTYPE_INT32,
                                                    .strided = strided,
                                                    .dots = dots};
