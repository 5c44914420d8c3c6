#include "kernels/simd/words.h"

typedef uint64_t Lanes __attribute__((vector_size(VECTOR_BYTES)));
enum { KR = 1 };

ALWAYS_INLINE Lanes add_products(Lanes sums, Lanes a, Lanes b) { return sums + a * b; }

#include "kernels/gemm/microkernels/unpacked_loops.h"

const Microkernel SIMD_SYMBOL(int64_microkernel) = {WEIGHTS_INT64,
                                                    TILE_SHAPE,
                                                    .a_dtype = DTYPE_INT64,
                                                    .b_dtype = DTYPE_INT64,
                                                    .c_dtype = DTYPE_INT64,
                                                    .strided = strided,
                                                    .dots = dots};
