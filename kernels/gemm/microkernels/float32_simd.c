#include "kernels/simd/words.h"

typedef Floats Lanes;
enum { KR = 1, WEIGHT_BYTES = VECTOR_BYTES };

ALWAYS_INLINE Lanes add_products(Lanes sums, Lanes a, Lanes b) { return multiply_add(a, b, sums); }
ALWAYS_INLINE Lanes load_weights(const void *from) { return load(from); }

#include "kernels/gemm/microkernels/gemm_loop.h"
#include "kernels/gemm/microkernels/gemv_loop.h"
#include "kernels/gemm/microkernels/sparse_loop.h"
#include "kernels/gemm/microkernels/unpacked_loops.h"

const Microkernel SIMD_SYMBOL(float32_microkernel) = {
    WEIGHTS_FLOAT32, TILE_SHAPE, .a_dtype = DTYPE_FLOAT32, .b_dtype = DTYPE_FLOAT32,
    .c_dtype = DTYPE_FLOAT32, .gemm = gemm, .gemv = gemv,
    // It needs a load for each product, which only x86's wide vectors keep up with.
    .sparse = LANES >= 8 ? sparse : NULL, .strided = strided, .dots = dots};
