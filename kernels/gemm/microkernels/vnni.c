// Bytes with x86's vpdpbusd, of 256 or 512 bits: four products of unsigned and signed bytes a lane.
#include "kernels/simd/words.h"

typedef Uint32s Lanes;
enum { KR = 4, WEIGHT_BYTES = VECTOR_BYTES };

ALWAYS_INLINE Lanes add_products(Lanes sums, Lanes a, Lanes b) {
#if defined(__AVX512VNNI__) && !defined(SIMDE_VERSION)
    // Around the intrinsic's casts, GCC keeps a second copy of each sum, and spills them.
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
#elif defined(__AVXVNNI__) && !defined(SIMDE_VERSION)
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(a), "x"(b));
    return sums;
#else
    return (Lanes)INTRINSIC(dpbusd_epi32)((NativeIntegers)sums, (NativeIntegers)a,
                                          (NativeIntegers)b);
#endif
}

ALWAYS_INLINE Lanes load_weights(const void *from) { return (Lanes)load(from); }

enum { HAS_SHORT_SUMS = false, HAS_SIGNED_BYTES = false };

ALWAYS_INLINE Lanes add_code_products(Lanes sums, Lanes data, Lanes codes, bool are_small) {
    (void)are_small;
    return add_products(sums, codes, data);
}

#include "kernels/gemm/microkernels/block_loops.h"
#include "kernels/gemm/microkernels/gemm_loop.h"
#include "kernels/gemm/microkernels/gemv_loop.h"

const Microkernel SIMD_SYMBOL(int8_microkernel) = {WEIGHTS_INT8,
                                                   TILE_SHAPE,
                                                   .a_dtype = DTYPE_UINT8,
                                                   .b_dtype = DTYPE_INT8,
                                                   .c_dtype = DTYPE_INT32,
                                                   .gemm = gemm,
                                                   .gemv = gemv};

const Microkernel SIMD_SYMBOL(blocks_by_int8_microkernel) = BLOCKS_BY_INT8;
