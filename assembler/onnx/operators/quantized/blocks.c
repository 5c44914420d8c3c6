// ONNX Runtime's operators on weights that are quantised in blocks.
#include "assembler/onnx/build.h"

// Each byte's numbers, from its low bits up, along the last axis.
static IrValue *unpacked(OnnxNode *node, IrValue *bytes, int64_t bits) {
    static const int64_t SHIFTS[][4] = {[2] = {0, 2, 4, 6}, [4] = {0, 4}, [8] = {0}};
    IrValue *shifts =
        build_cast(node, build_ints(node, SHIFTS[bits], 8 / (size_t)bits), DTYPE_UINT8);
    IrValue *shifted = APPLY(node, "right_shift", build_unsqueeze(node, bytes, -1, 1), shifts);
    int64_t dims[MAX_RANK] = {0};
    dims[max_int(rank_of(bytes) - 1, 0)] = -3; // merges two axes
    return build_reshape(node, build_with_real(node, "bitwise_and", shifted, (1 << bits) - 1), dims,
                         rank_of(bytes));
}

static IrValue *shaped(OnnxNode *node, IrValue *value, const int64_t *dims, int rank) {
    Tensor wanted = tensor_view(dtype_of(value), rank, dims, NULL);
    return value && tensor_same_dims(&value->type->tensor, &wanted)
               ? value
               : build_reshape(node, value, dims, rank);
}

// The block operators take float16 scales as they are.
static IrValue *stored_scales(const OnnxNode *node, size_t input) {
    IrValue *given = node->given[input].value;
    return dtype_of(given) == DTYPE_FLOAT16 ? given : node->in[input];
}

static IrValue *translate_matmul_nbits(OnnxNode *node) {
    enum { DATA, WEIGHTS, SCALES, ZEROS, GROUPS, BIAS };
    IrValue *const *in = node->in;
    int64_t bits = node_int(node, "bits", 4);
    int64_t rows = node_int(node, "N", 0);
    int64_t depth = node_int(node, "K", 0);
    int64_t block = node_int(node, "block_size", 0);
    if ((bits != 2 && bits != 4 && bits != 8) || rows < 1 || depth < 1 || block < 1 ||
        block % (8 / bits)) {
        return node_refuse(node, "expected 2, 4 or 8 bits, and a positive N, K and block_size");
    }
    if (node_int(node, "weight_prepacked", 0)) {
        return node_refuse(node, "is not supported with the attribute weight_prepacked");
    }
    int64_t blocks = (depth - 1) / block + 1;
    IrValue *zeros = in[ZEROS];
    if (dtype_of(zeros) == DTYPE_UINT8 && bits < 8) {
        zeros = unpacked(node, shaped(node, zeros, INT_LIST(rows, -1)), bits);
        zeros = build_slice(node, zeros, 1, 0, blocks);
    }
    IrValue *operands[] = {in[DATA],
                           shaped(node, in[WEIGHTS], INT_LIST(rows, blocks, block / (8 / bits))),
                           shaped(node, stored_scales(node, SCALES), INT_LIST(rows, blocks)),
                           zeros ? shaped(node, zeros, INT_LIST(rows, blocks)) : NULL};
    const NamedAttr *attrs =
        NAMED({"bits", INT_VALUE(bits)},
              {"int8_data", BOOL_VALUE(node_int(node, "accuracy_level", 0) == 4)});
    IrValue *product = node_apply(node, "qnn.block_dense", attrs, operands, 3 + (zeros != NULL));
    return in[BIAS] ? APPLY(node, "add", product, in[BIAS]) : product;
}

// A matrix of the first elements, without the padding that follows them.
static IrValue *leading_matrix(OnnxNode *node, IrValue *value, int64_t rows, int64_t columns) {
    IrValue *flat = build_reshape(node, value, INT_LIST(-1));
    return build_reshape(node, build_slice(node, flat, 0, 0, dim_multiply(rows, columns)),
                         INT_LIST(rows, columns));
}

// The 4-bit floats of bitsandbytes, high bits first. Blocks run on from one row to the next.
static IrValue *translate_matmul_bnb4(OnnxNode *node) {
    enum { DATA, WEIGHTS, SCALES };
    enum { FP4, NF4, CODES = 16 };
    float levels[][CODES] = {
        [FP4] = {0, 1.F / 192, 2.F / 3, 1, 1.F / 3, 0.5F, 1.F / 6, 0.25F, -0.F, -1.F / 192,
                 -2.F / 3, -1, -1.F / 3, -0.5F, -1.F / 6, -0.25F},
        [NF4] = {-1, -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F,
                 -0.091050036F, 0, 0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F, 0.44070983F,
                 0.562617F, 0.72295684F, 1},
    };
    IrValue *const *in = node->in;
    int64_t form = node_int(node, "quant_type", FP4);
    int64_t rows = node_int(node, "N", 0);
    int64_t depth = node_int(node, "K", 0);
    int64_t block = node_int(node, "block_size", 0);
    if ((form != FP4 && form != NF4) || rows < 1 || depth < 1 || block < 1 ||
        !node_int(node, "transB", 1)) {
        return node_refuse(
            node, "expected quant_type 0 or 1, a positive N, K and block_size, and transB");
    }
    node_ignore(node, "training_mode");
    IrValue *table =
        build_constant(node, tensor_view(DTYPE_FLOAT32, 1, (int64_t[]){CODES}, levels[form]));
    IrValue *codes =
        APPLY_WITH(node, "reverse", NAMED({"axis", INT_VALUE(1)}),
                   build_reshape(node, unpacked(node, in[WEIGHTS], 4), INT_LIST(-1, 2)));
    IrValue *scales = APPLY_WITH(
        node, "repeat", NAMED({"repeats", INT_VALUE(block)}, {"axis", INT_VALUE(0)}), in[SCALES]);
    IrValue *values = build_take(node, build_cast(node, table, dtype_of(scales)), codes, 0);
    IrValue *weights = APPLY(node, "multiply", leading_matrix(node, values, rows, depth),
                             leading_matrix(node, scales, rows, depth));
    return APPLY_WITH(node, "matmul", NAMED({"transpose_b", BOOL_VALUE(true)}), in[DATA], weights);
}

const Translation blocks_translations[] = {
    {"com.microsoft.MatMulBnb4", 0, 3, translate_matmul_bnb4},
    {"com.microsoft.MatMulNBits", 0, 3, translate_matmul_nbits},
    {0},
};
