#include "kernels/simd/words.h"
#include "vm/value/dtype.h"

typedef Floats Lanes;
enum { KR = 1, WEIGHT_BYTES = VECTOR_BYTES / 2 };

ALWAYS_INLINE Lanes add_products(Lanes sums, Lanes a, Lanes b) { return multiply_add(a, b, sums); }

ALWAYS_INLINE Lanes load_weights(const void *from) { return load_bfloat16s(from); }

#include "kernels/gemm/microkernels/decode_loop.h"
#include "kernels/gemm/microkernels/gemv_loop.h"

const Microkernel SIMD_SYMBOL(bfloat16_microkernel) = {
    WEIGHTS_BFLOAT16,         TILE_SHAPE,   .a_dtype = DTYPE_FLOAT32, .b_dtype = DTYPE_BFLOAT16,
    .c_dtype = DTYPE_FLOAT32, .gemv = gemv, .decode = decode};
