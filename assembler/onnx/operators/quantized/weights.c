#include "assembler/onnx/operators/quantized/weights.h"

#include "assembler/onnx/file/tensors.h"
#include "assembler/onnx/operators/quantized/codes.h"

// Fewer bytes than this are as well off as floats, which then fit the cache.
enum { SMALLEST_PACKED_MATRIX = 1 << 16 };

// A row that has one scale is one block, padded to a multiple of this.
enum { BLOCK_ALIGNMENT = 32 };

IrValue *build_block_dense(OnnxNode *node, IrValue *data, BlockOperands weights, bool int8_data) {
    const NamedAttr *attrs =
        NAMED({"bits", INT_VALUE(weights.bits)}, {"codebook", weights.codebook},
              {"int8_data", BOOL_VALUE(int8_data)});
    IrValue *operands[] = {data, weights.codes, weights.scales, weights.zeros};
    return node_apply(node, "qnn.block_dense", attrs, operands,
                      COUNT_OF(operands) - !weights.zeros);
}

IrValue *build_block_dequantize(OnnxNode *node, BlockOperands weights, int64_t length) {
    const NamedAttr *attrs = NAMED({"bits", INT_VALUE(weights.bits)},
                                   {"codebook", weights.codebook}, {"length", INT_VALUE(length)});
    IrValue *operands[] = {weights.codes, weights.scales, weights.zeros};
    return node_apply(node, "qnn.block_dequantize", attrs, operands,
                      COUNT_OF(operands) - !weights.zeros);
}

IrValue *build_with_depth(OnnxNode *node, IrValue *data, int64_t depth) {
    if (dims_differ(dim_of(data, -1), depth)) {
        return node_refuse(node, "expected data whose last axis is %" PRId64 ", but found %" PRId64,
                           depth, dim_of(data, -1));
    }
    if (rank_of(data) && dim_of(data, -1) != depth) {
        build_require(node, APPLY(node, "equal", build_dim(node, data, -1), build_int(node, depth)),
                      "expected data whose last axis is the weights' depth");
    }
    return data;
}

IrValue *build_block_scales(OnnxNode *node, IrValue *scales) {
    return dtype_of(scales) == DTYPE_FLOAT16 ? scales : build_cast(node, scales, DTYPE_FLOAT32);
}

static int bits_of(const Deferred *matrix) {
    int bits = sub_byte_bits(matrix->proto->data_type);
    return bits ? bits : 8;
}

// Whether each index of the axis is a row whose scales are those of its blocks.
static bool has_rows_of_blocks(const Deferred *matrix, int axis) {
    const Dequantization *how = &matrix->how;
    return matrix->type.rank == 2 &&
           (how->block ? how->axis != axis : is_per_tensor(how) || how->axis == axis);
}

// A scale or zero point as (rows, blocks).
static IrValue *by_rows(OnnxNode *node, const Deferred *matrix, IrValue *parameter, int axis) {
    if (matrix->how.block && rank_of(parameter) == 2) {
        return build_move_axis(node, parameter, axis, 0);
    }
    int64_t blocks = matrix->how.block ? dim_of(matrix->how.scale, !axis) : 1;
    return APPLY_WITH(node, "broadcast_to",
                      NAMED({"shape", INTS_VALUE(matrix->type.dims[axis], blocks)}),
                      build_reshape(node, parameter, INT_LIST(-1, 1)));
}

static bool is_constantly(const IrValue *value, int64_t number) {
    bool is = value && value->kind == IR_CONSTANT;
    for (int64_t i = 0; is && i < value->tensor->tensor.count; i++) {
        is = element_as_int(value->tensor->tensor.data, dtype_of(value), i) == number;
    }
    return is;
}

// Offset as the codes are. NULL if they are what the block operators assume.
static IrValue *unsigned_zeros(OnnxNode *node, const Deferred *matrix, int axis, int code_bits) {
    DType dtype = matrix->type.dtype;
    int offset = dtype == DTYPE_INT8 ? 1 << (bits_of(matrix) - 1) : 0;
    IrValue *zeros = matrix->how.zero ? matrix->how.zero : build_real(node, dtype, 0);
    if (is_constantly(zeros, (1 << (code_bits - 1)) - offset)) {
        return NULL;
    }
    zeros = build_cast(node, zeros, DTYPE_UINT8);
    return by_rows(node, matrix, offset ? build_with_real(node, "add", zeros, offset) : zeros,
                   axis);
}

static BlockOperands rows_of_blocks(OnnxNode *node, const Deferred *matrix, int axis) {
    const int64_t *dims = matrix->type.dims;
    int64_t strides[] = {dims[1], 1};
    CodeMatrix codes = {bits_of(matrix), matrix->type.dtype == DTYPE_INT8,
                        dims[axis],      dims[!axis],
                        strides[axis],   strides[!axis]};
    int64_t block = matrix->how.block;
    if (!block || block >= codes.length) {
        block = dim_add(codes.length, -codes.length & (BLOCK_ALIGNMENT - 1));
    }
    if (!matrix->packed_rows[axis]) {
        matrix->packed_rows[axis] = build_packed_codes(node, matrix->proto, codes, block);
    }
    int bits = packed_bits(codes.bits, block);
    return (BlockOperands){matrix->packed_rows[axis],
                           by_rows(node, matrix, build_block_scales(node, matrix->how.scale), axis),
                           unsigned_zeros(node, matrix, axis, bits), bits};
}

// The planner multiplies these in integers.
static bool is_dequantized_bytes(const IrValue *value) {
    return value && value->kind == IR_OPERATOR && value->operation->op->id == OP_DEQUANTIZE &&
           dtype_in(dtype_of(value->operands[0]), BYTES);
}

bool keeps_weights_packed(OnnxNode *node, bool transposes) {
    const IrValue *data = node->in[0];
    const Deferred *matrix = deferred_reals(node, 1);
    bool keeps = matrix && dtype_of(data) == DTYPE_FLOAT32 &&
                 has_rows_of_blocks(matrix, transposes == matrix->is_transposed) &&
                 (matrix->how.block ||
                  (matrix->type.count >= SMALLEST_PACKED_MATRIX && !is_dequantized_bytes(data)));
    if (!keeps) {
        node_settle(node, 1);
    }
    return keeps;
}

IrValue *build_weight_product(OnnxNode *node, IrValue *data, bool transposes) {
    const Deferred *matrix = deferred_reals(node, 1);
    int axis = transposes == matrix->is_transposed;
    int64_t depth = matrix->type.dims[!axis];
    return build_block_dense(node, build_with_depth(node, data, depth),
                             rows_of_blocks(node, matrix, axis), false);
}

// A scale or zero point, to broadcast over the rows that `indices` have gathered.
static IrValue *gathered_parameter(OnnxNode *node, IrValue *parameter, const Dequantization *how,
                                   IrValue *integers, IrValue *rows, IrValue *indices, int axis) {
    if (!parameter || is_per_tensor(how)) {
        return build_scalar(node, parameter);
    }
    if (how->axis != axis) {
        int along = how->axis < axis ? how->axis : how->axis + rank_of(indices) - 1;
        parameter = how->block ? build_take(node, parameter, indices, axis) : parameter;
        return spread_parameter(node, parameter, rows, along, how->block);
    }
    if (!how->block) {
        return build_take(node, along_axis(node, parameter, axis, rank_of(integers)), indices, 0);
    }
    IrValue *places = APPLY(node, "floor_mod", build_cast(node, indices, DTYPE_INT64),
                            build_dim(node, integers, axis));
    return build_take(node, parameter, APPLY(node, "divide", places, build_int(node, how->block)),
                      axis);
}

IrValue *build_dequantized_rows(OnnxNode *node, IrValue *integers, const Dequantization *how,
                                IrValue *indices, int axis) {
    IrValue *rows = build_take(node, integers, indices, axis);
    return build_dequantize(
        node, rows, gathered_parameter(node, how->scale, how, integers, rows, indices, axis),
        gathered_parameter(node, how->zero, how, integers, rows, indices, axis));
}

IrValue *build_table_rows(OnnxNode *node, const Deferred *table, IrValue *indices, int64_t axis) {
    int along = node_axis(node, axis, table->type.rank) ^ table->is_transposed;
    if (has_rows_of_blocks(table, along) && (table->how.block || bits_of(table) < 8)) {
        BlockOperands chosen = rows_of_blocks(node, table, along);
        chosen.codes = build_take(node, chosen.codes, indices, 0);
        chosen.scales = build_take(node, chosen.scales, indices, 0);
        chosen.zeros = chosen.zeros ? build_take(node, chosen.zeros, indices, 0) : NULL;
        IrValue *rows = build_block_dequantize(node, chosen, table->type.dims[!along]);
        return along == table->is_transposed ? rows : build_move_axis(node, rows, -1, 0);
    }
    IrValue *rows =
        build_dequantized_rows(node, node_read(node, table->proto), &table->how, indices, along);
    return table->is_transposed ? build_move_axis(node, rows, along - 1, -along) : rows;
}
