// ONNX Runtime's operators on weights that are quantised in blocks.
#include "assembler/onnx/operators/quantized/codes.h"
#include "assembler/onnx/operators/quantized/weights.h"

enum { DATA, WEIGHTS, SCALES, ZEROS, GROUPS, BIAS };

// The numbers in the bytes of the last axis, from each one's low bits up.
static IrValue *split_bytes(OnnxNode *node, IrValue *bytes, int64_t bits) {
    static const int64_t SHIFTS[][4] = {[2] = {0, 2, 4, 6}, [4] = {0, 4}};
    IrValue *shifts =
        build_cast(node, build_ints(node, SHIFTS[bits], 8 / (size_t)bits), DTYPE_UINT8);
    IrValue *shifted = APPLY(node, "right_shift", build_unsqueeze(node, bytes, -1, 1), shifts);
    int64_t dims[MAX_RANK] = {0};
    dims[max_int(rank_of(bytes) - 1, 0)] = -3; // merges two axes
    return build_reshape(node, build_with_real(node, "bitwise_and", shifted, (1 << bits) - 1), dims,
                         rank_of(bytes));
}

// The first `count` of them.
static IrValue *unpacked(OnnxNode *node, IrValue *bytes, int64_t bits, int64_t count) {
    IrValue *numbers = bits == 8 ? bytes : split_bytes(node, bytes, bits);
    return dim_of(numbers, -1) == count ? numbers : build_slice(node, numbers, -1, 0, count);
}

static IrValue *shaped(OnnxNode *node, IrValue *value, const int64_t *dims, int rank) {
    Tensor wanted = tensor_view(dtype_of(value), rank, dims, NULL);
    return value && tensor_same_dims(&value->type->tensor, &wanted)
               ? value
               : build_reshape(node, value, dims, rank);
}

static IrValue *stored_scales(OnnxNode *node) {
    return build_block_scales(node, node->given[SCALES].value);
}

// The weights, if they are still in the file and are so many bytes.
static const TensorProto *stored_bytes(const OnnxNode *node, int64_t count) {
    const Deferred *stored = deferred_integers(node, WEIGHTS);
    bool fits = stored && stored->type.dtype == DTYPE_UINT8 && stored->type.count == count;
    return fits ? stored->proto : NULL;
}

// A matrix of weights as the attributes describe it.
typedef struct BlockMatrix {
    int64_t rows;
    int64_t depth;
    int64_t block;
    int64_t blocks; // in a row
} BlockMatrix;

static bool read_matrix(OnnxNode *node, int64_t bits, BlockMatrix *out_matrix) {
    BlockMatrix matrix = {node_int(node, "N", 0), node_int(node, "K", 0),
                          node_int(node, "block_size", 0)};
    if ((bits != 2 && bits != 4 && bits != 8) || matrix.rows < 1 || matrix.depth < 1 ||
        matrix.block < 1 || matrix.block % (8 / bits)) {
        node_refuse(node, "expected 2, 4 or 8 bits, a positive N and K, and a block_size that "
                          "fills whole bytes");
        return false;
    }
    matrix.blocks = (matrix.depth - 1) / matrix.block + 1;
    *out_matrix = matrix;
    return true;
}

// The order of the depth in which each group is a block. NULL if the groups are not constant, or
// have other sizes.
static int64_t *grouped_order(OnnxNode *node, BlockMatrix matrix) {
    Ints groups;
    if (!node_constant_ints(node, node->in[GROUPS], &groups) || groups.count < matrix.depth) {
        return NULL;
    }
    int64_t *order = node_allocate(node, (size_t)matrix.depth, sizeof *order);
    int64_t *sizes = node_allocate(node, (size_t)matrix.blocks, sizeof *sizes);
    for (int64_t i = 0; sizes && i < matrix.depth; i++) {
        int64_t group = groups.items[i];
        if (group < 0 || group >= matrix.blocks ||
            sizes[group] == min_int(matrix.block, matrix.depth - group * matrix.block)) {
            return NULL;
        }
        order[group * matrix.block + sizes[group]++] = i;
    }
    return sizes ? order : NULL;
}

// Each weight takes the scale and zero point of its own group, so all are dequantised.
static IrValue *scattered_product(OnnxNode *node, BlockMatrix matrix, BlockOperands weights) {
    IrValue *groups = build_slice(node, node->in[GROUPS], 0, 0, matrix.depth);
    IrValue *codes = unpacked(node, build_reshape(node, weights.codes, INT_LIST(0, -1)),
                              weights.bits, matrix.depth);
    IrValue *zeros = weights.zeros ? build_take(node, weights.zeros, groups, 1)
                                   : build_real(node, DTYPE_FLOAT32, 1 << (weights.bits - 1));
    IrValue *steps = APPLY(node, "subtract", build_cast(node, codes, DTYPE_FLOAT32),
                           build_cast(node, zeros, DTYPE_FLOAT32));
    IrValue *scales = build_take(node, build_widened(node, weights.scales), groups, 1);
    return APPLY_WITH(node, "matmul", NAMED({"transpose_b", BOOL_VALUE(true)}), node->in[DATA],
                      APPLY(node, "multiply", steps, scales));
}

static IrValue *nbits_product(OnnxNode *node, BlockMatrix matrix, BlockOperands weights) {
    bool int8_data = node_int(node, "accuracy_level", 0) == 4;
    IrValue *data = build_with_depth(node, node->in[DATA], matrix.depth);
    int64_t dims[] = {matrix.rows, matrix.blocks, matrix.block / (8 / weights.bits)};
    const int64_t *order = grouped_order(node, matrix);
    bool is_in_order = !node->in[GROUPS] || order;
    for (int64_t i = 0; order && i < matrix.depth; i++) {
        is_in_order &= order[i] == i;
    }
    const TensorProto *stored = stored_bytes(node, dims_product(dims, COUNT_OF(dims)));
    if (!is_in_order && order && stored) {
        CodeMatrix codes = {(int)weights.bits,
                            false,
                            matrix.rows,
                            matrix.depth,
                            dim_multiply(matrix.blocks, matrix.block),
                            1,
                            order};
        weights.codes = build_packed_codes(node, stored, codes, matrix.block);
        data = build_take(node, data, build_ints(node, order, (size_t)matrix.depth), -1);
        return build_block_dense(node, data, weights, int8_data);
    }
    weights.codes = shaped(node, node_settle(node, WEIGHTS), dims, COUNT_OF(dims));
    return is_in_order ? build_block_dense(node, data, weights, int8_data)
                       : scattered_product(node, matrix, weights);
}

static IrValue *translate_matmul_nbits(OnnxNode *node) {
    IrValue *const *in = node->in;
    BlockOperands weights = {.bits = node_int(node, "bits", 4)};
    BlockMatrix matrix;
    if (!read_matrix(node, weights.bits, &matrix)) {
        return NULL;
    }
    if (node_int(node, "weight_prepacked", 0)) {
        return node_refuse(node, "is not supported with the attribute weight_prepacked");
    }
    IrValue *zeros = in[ZEROS];
    if (dtype_of(zeros) == DTYPE_UINT8) {
        zeros = shaped(node, zeros,
                       INT_LIST(matrix.rows, (matrix.blocks - 1) / (8 / weights.bits) + 1));
        zeros = unpacked(node, zeros, weights.bits, matrix.blocks);
    }
    weights.zeros = zeros ? shaped(node, zeros, INT_LIST(matrix.rows, matrix.blocks)) : NULL;
    weights.scales = shaped(node, stored_scales(node), INT_LIST(matrix.rows, matrix.blocks));
    IrValue *product = nbits_product(node, matrix, weights);
    return in[BIAS] ? APPLY(node, "add", product, in[BIAS]) : product;
}

// So many bytes, each with its halves exchanged.
static IrValue *swapped_codes(OnnxNode *node, int64_t count) {
    const TensorProto *stored = stored_bytes(node, count);
    if (stored) {
        CodeMatrix pairs = {4, false, count, 2, 2, 1, (const int64_t[]){1, 0}};
        return build_packed_codes(node, stored, pairs, 2);
    }
    IrValue *bytes = shaped(node, node_settle(node, WEIGHTS), INT_LIST(count));
    return APPLY(node, "bitwise_or", build_with_real(node, "left_shift", bytes, 4),
                 build_with_real(node, "right_shift", bytes, 4));
}

// The 4-bit floats of bitsandbytes, high bits first. Blocks run on from one row to the next, so
// they are cut into parts that do not.
static IrValue *translate_matmul_bnb4(OnnxNode *node) {
    enum { FP4, NF4, CODES = 16 };
    static const double LEVELS[][CODES] = {
        [FP4] = {0, 1.F / 192, 2.F / 3, 1, 1.F / 3, 0.5F, 1.F / 6, 0.25F, -0.F, -1.F / 192,
                 -2.F / 3, -1, -1.F / 3, -0.5F, -1.F / 6, -0.25F},
        [NF4] = {-1, -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F,
                 -0.091050036F, 0, 0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F, 0.44070983F,
                 0.562617F, 0.72295684F, 1},
    };
    int64_t form = node_int(node, "quant_type", FP4);
    BlockMatrix matrix;
    if ((form != FP4 && form != NF4) || !node_int(node, "transB", 1)) {
        return node_refuse(node, "expected quant_type 0 or 1, and transB");
    }
    if (!read_matrix(node, 4, &matrix)) {
        return NULL;
    }
    node_ignore(node, "training_mode");
    int64_t count = dim_multiply(matrix.rows, matrix.depth);
    int64_t common = matrix.block | matrix.depth;
    int64_t part = max_int(common & -common, 2); // the highest power of two that divides both
    int64_t parts = (count - 1) / part + 1;
    BlockOperands weights = {swapped_codes(node, (count - 1) / 2 + 1), .bits = 4,
                             .codebook = {ATTR_REALS, CODES, .reals = LEVELS[form]}};
    weights.scales = shaped(node, stored_scales(node), INT_LIST((count - 1) / matrix.block + 1));
    if (part < matrix.block) {
        IrValue *blocks = APPLY(node, "divide", build_iota(node, build_int(node, parts)),
                                build_int(node, matrix.block / part));
        weights.scales = build_take(node, weights.scales, blocks, 0);
    }
    int64_t rows = matrix.depth % part ? 1 : matrix.rows;
    weights.codes = build_reshape(node, weights.codes, INT_LIST(rows, -1, part / 2));
    weights.scales = build_reshape(node, weights.scales, INT_LIST(rows, -1));
    IrValue *data = build_with_depth(node, node->in[DATA], matrix.depth);
    if (rows == matrix.rows) {
        return build_block_dense(node, data, weights, false);
    }
    IrValue *reals = build_block_dequantize(node, weights, count);
    return APPLY_WITH(node, "matmul", NAMED({"transpose_b", BOOL_VALUE(true)}), data,
                      build_reshape(node, reals, INT_LIST(matrix.rows, matrix.depth)));
}

enum { TABLE, INDICES };

// For a table of uint8, whose last axis has packed codes.
static IrValue *gather_packed(OnnxNode *node, const Dequantization *how, int axis, int64_t bits) {
    IrValue *table = node_settle(node, TABLE);
    IrValue *indices = node->in[INDICES];
    int last = rank_of(table) - 1;
    int64_t width = dim_of(table, last);
    if ((bits != 2 && bits != 4 && bits != 8) || how->block % (8 / bits) || how->axis != last ||
        axis == last || width < 1) {
        return node_refuse(node, "expected 2, 4 or 8 bits, in blocks of whole bytes along a last "
                                 "axis that has a fixed size and is not gathered");
    }
    int64_t bytes = min_int(how->block / (8 / bits), width);
    int64_t blocks = (width - 1) / bytes + 1;
    BlockOperands rows = {build_take(node, table, indices, axis),
                          build_take(node, stored_scales(node), indices, axis), .bits = bits};
    if (how->zero) {
        rows.zeros = unpacked(node, build_take(node, how->zero, indices, axis), bits, blocks);
    }
    last = rank_of(rows.codes) - 1;
    if (width % bytes) {
        IrValue *padded = build_int(node, dim_multiply(blocks, bytes));
        rows.codes = build_lengthened(node, rows.codes, last, padded, 0);
    }
    Shape shape = {max_int(last, 0)}; // zeros keep the leading axes
    shape_extend(&shape, INT_LIST(blocks, bytes));
    rows.codes = build_reshape(node, rows.codes, shape.dims, min_int(shape.rank, MAX_RANK));
    return build_block_dequantize(node, rows, dim_multiply(width, 8 / bits));
}

static IrValue *translate_gather_block_quantized(OnnxNode *node) {
    const Deferred *stored = deferred_integers(node, TABLE);
    const IrValue *given = stored ? NULL : node_settle(node, TABLE);
    if (!stored && !given) {
        return NULL;
    }
    const Tensor *type = stored ? &stored->type : &given->type->tensor;
    int axis = node_axis(node, node_int(node, "gather_axis", 0), type->rank);
    int64_t bits = node_int(node, "bits", 4);
    Dequantization how = {node->given[SCALES].value, node->in[ZEROS],
                          node_axis(node, node_int(node, "quantize_axis", 1), type->rank),
                          node_int(node, "block_size", 128), DTYPE_FLOAT32};
    node_ignore_input(node, ZEROS);
    if (how.block < 1) {
        return node_refuse(node, "expected a positive block_size, but found %" PRId64, how.block);
    }
    if (!node->given[TABLE].bits && type->dtype == DTYPE_UINT8) {
        return gather_packed(node, &how, axis, bits);
    }
    if (node->given[TABLE].bits != bits || !dequantization_fits(&how, type)) {
        return node_refuse(node,
                           "expected integers of %" PRId64
                           " bits, with a scale and zero point for each block",
                           bits);
    }
    if (!stored) {
        return build_dequantized_rows(node, node->in[TABLE], &how, node->in[INDICES], axis);
    }
    Deferred table = {stored->proto, *type, node->proto, how, .packed_rows = (IrValue *[2]){0}};
    return build_table_rows(node, &table, node->in[INDICES], axis);
}

const Translation blocks_translations[] = {
    {"com.microsoft.GatherBlockQuantized", 0, 3, translate_gather_block_quantized,
     .defers = 1 << TABLE},
    {"com.microsoft.MatMulBnb4", 0, 3, translate_matmul_bnb4, .defers = 1 << WEIGHTS},
    {"com.microsoft.MatMulNBits", 0, 3, translate_matmul_nbits, .defers = 1 << WEIGHTS},
    {0},
};
