#include "ops/qnn/blocks.h"

#include "kernels/gemm/reference.h"

// A product decodes about so many weights at a time.
enum { DECODED_WEIGHTS = 1 << 16 };

static bool read_encoding(const OpCall *call, BlockWeights *weights) {
    int64_t bits = attr_int(call, "bits");
    if (bits != 2 && bits != 4 && bits != 8) {
        return op_fail(call, "expected bits to be 2, 4 or 8, but found %" PRId64, bits);
    }
    weights->bits = (int)bits;
    if (!attr_is_set(call, "codebook")) {
        return true;
    }
    const Attr *codebook = attr_get(call, "codebook");
    weights->codebook = codebook->reals;
    return (codebook->count == CODEBOOK_SIZE && bits == 4 && !weights->zeros) ||
           op_fail(call, "expected a codebook to have %d values, 4 bits and no zeros",
                   CODEBOOK_SIZE);
}

static bool expect_one_per_block(const OpCall *call, const char *name, const Tensor *parameter,
                                 const BlockWeights *weights) {
    Shape shape = tensor_shape(weights->codes);
    shape.dims[--shape.rank - 1] = weights->blocks;
    Tensor expected = *parameter;
    expected.rank = shape.rank;
    expected.dims = shape.dims;
    return tensors_agree(parameter, &expected) ||
           op_fail(call, "expected %s to have shape %s, one for each block, but found %s", name,
                   dims_label(shape.dims, shape.rank).text,
                   dims_label(parameter->dims, parameter->rank).text);
}

bool block_weights_read(const OpCall *call, BlockWeights *out_weights) {
    bool is_product = call->op->id == OP_BLOCK_PRODUCT;
    int first = is_product ? BLOCK_CODES : 0;
    const Tensor *codes = &call->in[first];
    BlockWeights *weights = out_weights;
    *weights = (BlockWeights){.codes = codes, .scales = codes + 1};
    weights->zeros = call->in_count > first + 2 ? codes + 2 : NULL;
    if (!read_encoding(call, weights) ||
        !(is_product ? op_expect_rank(call, BLOCK_DATA, 1, MAX_RANK) &&
                           op_expect_rank(call, BLOCK_CODES, 3, 3)
                     : op_expect_rank(call, 0, 2, MAX_RANK))) {
        return false;
    }
    const Tensor *data = &call->in[BLOCK_DATA];
    weights->length = is_product ? data->dims[data->rank - 1] : attr_int(call, "length");
    weights->rows = dims_product(codes->dims, codes->rank - 2);
    weights->blocks = codes->dims[codes->rank - 2];
    weights->block_size = dim_multiply(codes->dims[codes->rank - 1], 8 / weights->bits);
    if (weights->block_size == 0) {
        return op_fail(call, "expected blocks that are not empty, but found codes of shape %s",
                       dims_label(codes->dims, codes->rank).text);
    }
    if (dim_is_known(weights->length) && dim_is_known(weights->block_size)) {
        int64_t blocks = weights->length ? (weights->length - 1) / weights->block_size + 1 : 0;
        if (!op_expect_dim(call, "the number of blocks in a row", blocks, weights->blocks)) {
            return false;
        }
    }
    return expect_one_per_block(call, "scales", weights->scales, weights) &&
           (!weights->zeros || expect_one_per_block(call, "zeros", weights->zeros, weights));
}

ALWAYS_INLINE void unpack_codes(float *to, const uint8_t *bytes, int64_t count, int bits) {
    int per_byte = 8 / bits;
    int mask = (1 << bits) - 1;
    int64_t whole = count / per_byte;
#pragma omp simd
    for (int64_t i = 0; i < whole; i++) {
#pragma GCC unroll 4
        for (int k = 0; k < per_byte; k++) {
            to[i * per_byte + k] = (float)(bytes[i] >> k * bits & mask);
        }
    }
    for (int k = 0; k < count % per_byte; k++) {
        to[whole * per_byte + k] = (float)(bytes[whole] >> k * bits & mask);
    }
}

static void scale_block(const BlockWeights *weights, int64_t block, float *values, int64_t count) {
    const void *scales = weights->scales->data;
    float scale = weights->scales->dtype == DTYPE_FLOAT32
                      ? ((const float *)scales)[block]
                      : float16_to_float(((const uint16_t *)scales)[block]);
    if (weights->codebook) {
        for (int64_t i = 0; i < count; i++) {
            values[i] = (float)weights->codebook[(int)values[i]] * scale;
        }
        return;
    }
    const Tensor *zeros = weights->zeros;
    float zero = !zeros                        ? (float)(1 << (weights->bits - 1))
                 : zeros->dtype == DTYPE_UINT8 ? (float)((const uint8_t *)zeros->data)[block]
                                               : ((const float *)zeros->data)[block];
#pragma omp simd
    for (int64_t i = 0; i < count; i++) {
        values[i] = (values[i] - zero) * scale;
    }
}

typedef struct Decoding {
    const BlockWeights *weights;
    int64_t first_row;
    float *to;
} Decoding;

static void decode_range(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Decoding *job = data;
    const BlockWeights *weights = job->weights;
    int64_t size = weights->block_size;
    int64_t row_bytes = weights->blocks * weights->codes->dims[weights->codes->rank - 1];
    for (int64_t i = begin; i < end; i++) {
        int64_t row = job->first_row + i;
        const uint8_t *bytes = (const uint8_t *)weights->codes->data + row * row_bytes;
        float *values = job->to + i * weights->length;
        if (weights->bits == 2) {
            unpack_codes(values, bytes, weights->length, 2);
        } else if (weights->bits == 4) {
            unpack_codes(values, bytes, weights->length, 4);
        } else {
            unpack_codes(values, bytes, weights->length, 8);
        }
        for (int64_t block = 0; block < weights->blocks; block++) {
            scale_block(weights, row * weights->blocks + block, values + block * size,
                        min_int(size, weights->length - block * size));
        }
    }
}

static bool decode_rows(Context *context, Decoding job, int64_t count) {
    return parallel_for(context, count, (double)job.weights->length, decode_range, &job);
}

static bool block_dequantize_shape(OpCall *call) {
    BlockWeights weights;
    if (!block_weights_read(call, &weights)) {
        return false;
    }
    Shape shape = tensor_shape(weights.codes);
    shape.dims[--shape.rank - 1] = weights.length;
    return op_yield(call, DTYPE_FLOAT32, &shape);
}

static bool block_dequantize_kernel(OpCall *call) {
    BlockWeights weights;
    return block_weights_read(call, &weights) &&
           decode_rows(call->context, (Decoding){&weights, 0, call->out[0].data}, weights.rows);
}

static bool block_dense_shape(OpCall *call) {
    BlockWeights weights;
    if (!block_weights_read(call, &weights)) {
        return false;
    }
    Shape shape = tensor_shape(&call->in[BLOCK_DATA]);
    shape.dims[shape.rank - 1] = weights.rows;
    return op_yield(call, DTYPE_FLOAT32, &shape);
}

static bool block_dense_kernel(OpCall *call) {
    Context *context = call->context;
    BlockWeights weights;
    if (!block_weights_read(call, &weights)) {
        return false;
    }
    int64_t most = min_int(ceil_divide(DECODED_WEIGHTS, max_int(weights.length, 1)), weights.rows);
    float *decoded = op_scratch(call, most * weights.length, sizeof *decoded);
    bool done = decoded;
    Arena mark = context->scratch;
    for (int64_t first = 0; done && first < weights.rows; first += most) {
        int64_t count = min_int(most, weights.rows - first);
        Weights part = weights_of_matrix(decoded, DTYPE_FLOAT32, weights.length, count, true);
        Gemm gemm = {
            .rows = call->out[0].count / weights.rows,
            .a = call->in[BLOCK_DATA].data,
            .a_stride = weights.length,
            .b = &part,
            .c = (float *)call->out[0].data + first,
            .c_stride = weights.rows,
            .epilogue = NO_EPILOGUE,
        };
        done = decode_rows(context, (Decoding){&weights, first, decoded}, count) &&
               (call->tuned ? gemm_run : gemm_reference)(context, &gemm);
        arena_rewind(&context->scratch, mark);
    }
    return done;
}

static double block_dense_flops(const OpCall *call) {
    const Tensor *data = &call->in[BLOCK_DATA];
    return 2 * (double)call->out[0].count * (double)data->dims[data->rank - 1];
}

// clang-format off
#define WEIGHT_OPERANDS \
    {"codes", 1 << DTYPE_UINT8}, {"scales", 1 << DTYPE_FLOAT32 | 1 << DTYPE_FLOAT16}, \
    {"zeros", 1 << DTYPE_UINT8 | 1 << DTYPE_FLOAT32, OPERAND_OPTIONAL}
// clang-format on
#define ENCODING_ATTRS INT_ATTR("bits", ATTR_POSITIVE, 4), OPTIONAL_ATTR("codebook", ATTR_REALS, 0)

const Op qnn_blocks_ops[] = {
    {"qnn.block_dense",
     "nn.dense with the weights that qnn.block_dequantize would give; `int8_data` allows each "
     "block of the data to be rounded to int8.",
     OPERANDS({"data", 1 << DTYPE_FLOAT32}, WEIGHT_OPERANDS),
     ATTRS(ENCODING_ATTRS, BOOL_ATTR("int8_data", false)), block_dense_shape, block_dense_kernel,
     .traits = OP_IS_INTERNAL, .id = OP_BLOCK_PRODUCT, .flops = block_dense_flops},
    {"qnn.block_dequantize",
     "Gives rows of (code - zero) * scale, or codebook[code] * scale, from packed codes of shape "
     "(..., blocks, bytes); zeros are 2^(bits - 1) by default.",
     OPERANDS(WEIGHT_OPERANDS),
     ATTRS(ENCODING_ATTRS, REQUIRED_ATTR("length", ATTR_INT, ATTR_NON_NEGATIVE)),
     block_dequantize_shape, block_dequantize_kernel, .traits = OP_IS_INTERNAL,
     .id = OP_BLOCK_DEQUANTIZE},
    {0},
};
