#include "kernels/simd/words.h"
#include "vm/value/dtype.h"

typedef Floats Lanes;
enum { KR = 1, WEIGHT_BYTES = VECTOR_BYTES / 2 };

ALWAYS_INLINE Lanes add_products(Lanes sums, Lanes a, Lanes b) { return multiply_add(a, b, sums); }

ALWAYS_INLINE Lanes load_weights(const void *from) {
#if defined(__AVX2__)
    return INTRINSIC(cvtph_ps)(load_half_vector(from));
#elif defined(__aarch64__)
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
#else
    Floats wide;
    for (int i = 0; i < LANES; i++) {
        wide[i] = float16_to_float(((const uint16_t *)from)[i]);
    }
    return wide;
#endif
}

#include "kernels/gemm/microkernels/gemv_loop.h"
#include "kernels/gemm/microkernels/widen_loop.h"

const Microkernel SIMD_SYMBOL(float16_microkernel) = {
    WEIGHTS_FLOAT16, TILE_SHAPE, .a_dtype = DTYPE_FLOAT32, .b_dtype = DTYPE_FLOAT16,
    .c_dtype = DTYPE_FLOAT32, .gemv = gemv, .widen = widen};
