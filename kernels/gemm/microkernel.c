#include "kernels/gemm/microkernel.h"

#include "vm/core/features.h"

// Within a format, the best comes first. Each is `NAME_microkernel_BUILD` in microkernels/.
#define EXTENSION(X, build, features) X(int8, build, features) X(blocks_by_int8, build, features)
#if defined(__x86_64__)
#define PORTABLE(X, name)                                                                          \
    X(name, avx512, FEATURE_AVX512) X(name, avx2, FEATURE_AVX2) X(name, baseline, 0)
#define EXTENSIONS(X)                                                                              \
    EXTENSION(X, avx512vnni, FEATURE_AVX512 | FEATURE_AVX512_VNNI)                                 \
    EXTENSION(X, avxvnni, FEATURE_AVX2 | FEATURE_AVX_VNNI)
#elif defined(__aarch64__)
#define PORTABLE(X, name) X(name, baseline, 0)
#define EXTENSIONS(X) EXTENSION(X, dotprod, FEATURE_NEON_DOT)
#else
#define PORTABLE(X, name) X(name, baseline, 0)
#define EXTENSIONS(X)
#endif

// clang-format off
#define MICROKERNELS(X)                                                                            \
    PORTABLE(X, float32) EXTENSIONS(X) PORTABLE(X, int8) PORTABLE(X, blocks_by_int8)               \
    PORTABLE(X, blocks) PORTABLE(X, narrow) PORTABLE(X, float16)                                   \
    PORTABLE(X, bfloat16) PORTABLE(X, float64) PORTABLE(X, int32) PORTABLE(X, int64)
// clang-format on

#define DECLARATION(name, build, features) extern const Microkernel name##_microkernel_##build;
#define ROW(name, build, features) {&name##_microkernel_##build, features},

MICROKERNELS(DECLARATION)

static const struct Row {
    const Microkernel *microkernel;
    unsigned features;
} ROWS[] = {MICROKERNELS(ROW)};

const Microkernel *microkernel_for(WeightFormat format) {
    unsigned missing = ~processor_features();
    const struct Row *row = ROWS;
    while (row->microkernel->format != format || row->features & missing) {
        row++;
    }
    return row->microkernel;
}

WeightFormat weight_format_of(DType dtype) {
    static const WeightFormat FORMATS[DTYPE_COUNT] = {
        [DTYPE_FLOAT32] = WEIGHTS_FLOAT32,   [DTYPE_FLOAT16] = WEIGHTS_FLOAT16,
        [DTYPE_BFLOAT16] = WEIGHTS_BFLOAT16, [DTYPE_FLOAT64] = WEIGHTS_FLOAT64,
        [DTYPE_INT8] = WEIGHTS_INT8,         [DTYPE_UINT8] = WEIGHTS_INT8,
        [DTYPE_INT32] = WEIGHTS_INT32,       [DTYPE_INT64] = WEIGHTS_INT64,
    };
    return FORMATS[dtype];
}
