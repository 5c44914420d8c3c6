#include "assembler/onnx/operators/quantized/codes.h"

#include "assembler/onnx/file/tensors.h"
#include "vm/core/processor.h"

// A tile of a transposed matrix stays in the cache.
enum { TILE = 64 };

typedef struct Packing {
    CodeMatrix matrix;
    const uint8_t *from;
    uint8_t *to;
    int64_t row_bytes;
    int bits;
} Packing;

ALWAYS_INLINE void pack_tile(Packing job, int64_t first_row, int64_t first, int bits, int to_bits) {
    CodeMatrix matrix = job.matrix;
    int offset = matrix.is_signed << (bits - 1);
    int per_byte = 8 / to_bits;
    int count = (int)min_int(TILE, matrix.length - first);
    int64_t places[TILE];
    for (int i = 0; i < TILE; i++) {
        int64_t place = first + min_int(i, count - 1); // padding repeats the last code
        places[i] = (matrix.order ? matrix.order[place] : place) * matrix.stride;
    }
    for (int64_t row = first_row; row < min_int(first_row + TILE, matrix.rows); row++) {
        uint8_t *to = job.to + row * job.row_bytes + first / per_byte;
        for (int i = 0; i < count; i += per_byte) {
            int byte = 0;
#pragma GCC unroll 4
            for (int k = 0; k < per_byte; k++) {
                int code = stored_code(job.from, row * matrix.row_stride + places[i + k], bits);
                byte |= (code ^ offset) << k * to_bits;
            }
            *to++ = (uint8_t)byte;
        }
    }
}

static void pack_bands(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Packing *job = data;
    for (int64_t row = begin * TILE; row < end * TILE; row += TILE) {
        memset(job->to + row * job->row_bytes, 0,
               (size_t)(min_int(TILE, job->matrix.rows - row) * job->row_bytes));
        for (int64_t first = 0; first < job->matrix.length; first += TILE) {
            if (job->bits == 4) {
                pack_tile(*job, row, first, 4, 4);
            } else if (job->matrix.bits == 8) {
                pack_tile(*job, row, first, 8, 8);
            } else {
                pack_tile(*job, row, first, job->matrix.bits, job->bits);
            }
        }
    }
}

IrValue *build_packed_codes(OnnxNode *node, const TensorProto *proto, CodeMatrix matrix,
                            int64_t block) {
    Context *context = node->builder.program->context;
    int bits = packed_bits(matrix.bits, block);
    int64_t dims[] = {matrix.rows, (matrix.length - 1) / block + 1, block / (8 / bits)};
    TensorObject *stored = node->failed ? NULL : tensor_proto_load_packed(proto);
    TensorObject *codes = stored ? tensor_create(context, DTYPE_UINT8, COUNT_OF(dims), dims) : NULL;
    if (codes) {
        Packing job = {matrix, stored->tensor.data, codes->tensor.data, dims[1] * dims[2], bits};
        if (!parallel_for(context, ceil_divide(matrix.rows, TILE),
                          2.0 * TILE * (double)matrix.length, pack_bands, &job)) {
            tensor_release(codes);
            codes = NULL;
        }
    }
    tensor_release(stored);
    return node_check(node, ir_adopt_constant(node->builder.program, codes));
}
