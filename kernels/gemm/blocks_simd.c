#include "kernels/gemm/blocks.h"

#include "kernels/simd/words.h"

enum { STRIP_VECTORS = VECTOR_REGISTERS / 8, TALLEST = 6, DOTS = 4, HAS_MASKS = LANES == 16 };

typedef uint64_t Uint64s __attribute__((vector_size(VECTOR_BYTES)));

// Without masks, what is left after the whole strips goes a vector at a time.
ALWAYS_INLINE int64_t strip_bytes(int64_t left) {
    enum { WHOLE = STRIP_VECTORS * VECTOR_BYTES };
    return left >= WHOLE ? WHOLE : HAS_MASKS ? left : bytes_left(left);
}

// One line of elements times each of 1 or DOTS others.
typedef struct Dots {
    const char *line;
    const char *others;
    int64_t stride;
    int count;
    char *out;
    int64_t out_stride;
} Dots;

// The operand with more lines is read once, a few lines at a time.
ALWAYS_INLINE void for_all_dots(const BlockProduct *block, int64_t size,
                                void (*multiply)(const BlockProduct *, const Dots *)) {
    struct Side {
        const char *data;
        int64_t stride;
        int64_t count;
        int64_t out_stride;
    } left = {block->left.data, block->left.row_stride, block->rows, block->out_stride},
      right = {block->right.data, block->right.column_stride, block->columns, size},
      few = left.count < right.count ? left : right, many = left.count < right.count ? right : left;
    Dots dots = {.stride = many.stride, .out_stride = many.out_stride};
    for (int64_t j = 0; j < many.count; j += dots.count) {
        dots.count = j + DOTS <= many.count ? DOTS : 1;
        dots.others = many.data + j * many.stride;
        for (int64_t i = 0; i < few.count; i++) {
            dots.line = few.data + i * few.stride;
            dots.out = block->out + i * few.out_stride + j * many.out_stride;
            multiply(block, &dots);
        }
    }
}

#define DTYPE FLOAT32
#define Lanes Floats
#define ADD_PRODUCT multiply_add
#include "kernels/gemm/block_loops.h"

#define DTYPE FLOAT64
#define Lanes Doubles
#define ADD_PRODUCT multiply_add_doubles
#include "kernels/gemm/block_loops.h"

#define DTYPE INT32
#define Lanes Uint32s
#define ADD_PRODUCT(a, b, sum) ((a) * (b) + (sum))
#include "kernels/gemm/block_loops.h"

#define DTYPE INT64
#define Lanes Uint64s
#define ADD_PRODUCT(a, b, sum) ((a) * (b) + (sum))
#include "kernels/gemm/block_loops.h"

#define DTYPE PAIRS
#define Lanes Uint32s
#define ADD_PRODUCT(a, b, sum) (multiply_int16_pairs(a, b) + (sum))
#include "kernels/gemm/block_loops.h"

#define FOR_EACH_DTYPE(name)                                                                       \
    [DTYPE_FLOAT32] = name##_FLOAT32, [DTYPE_FLOAT64] = name##_FLOAT64,                            \
    [DTYPE_INT32] = name##_INT32, [DTYPE_INT64] = name##_INT64, [DTYPE_PAIRS] = name##_PAIRS

const BlockKernels SIMD_SYMBOL(block_kernels) = {{FOR_EACH_DTYPE(by_rows)},
                                                 {FOR_EACH_DTYPE(by_dots)}};
