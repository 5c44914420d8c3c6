// The fused layers that ONNX Runtime's optimiser leaves in transformer models.
#include "assembler/onnx/build.h"

static IrValue *plus_optional(OnnxNode *node, IrValue *value, IrValue *addend) {
    return addend ? APPLY(node, "add", value, addend) : value;
}

static IrValue *translate_gelu(OnnxNode *node) {
    const char *form = node->translation->variant ? "tanh" : "none";
    return APPLY_WITH(node, "nn.gelu", NAMED({"approximate", STRING_VALUE(form)}),
                      plus_optional(node, node->in[0], node->in[1]));
}

static IrValue *translate_quick_gelu(OnnxNode *node) {
    IrValue *scaled =
        build_with_real(node, "multiply", node->in[0], node_real(node, "alpha", 1.702F));
    return APPLY(node, "multiply", node->in[0], APPLY(node, "sigmoid", scaled));
}

// With `transBatch`, the first axis belongs to the matrices, and the batch follows it.
static IrValue *batch_first(OnnxNode *node, int input, const char *attribute) {
    IrValue *value = node->in[input];
    return node_int(node, attribute, 0) ? build_move_axis(node, value, 0, -2) : value;
}

// A vector is its own transpose.
static Attr transposes(OnnxNode *node, int input, const char *attribute) {
    return (Attr)BOOL_VALUE(node_int(node, attribute, 0) && rank_of(node->in[input]) > 1);
}

static IrValue *translate_fused_matmul(OnnxNode *node) {
    const NamedAttr *attrs = NAMED({"transpose_a", transposes(node, 0, "transA")},
                                   {"transpose_b", transposes(node, 1, "transB")});
    IrValue *product = APPLY_WITH(node, "matmul", attrs, batch_first(node, 0, "transBatchA"),
                                  batch_first(node, 1, "transBatchB"));
    double alpha = node_real(node, "alpha", 1);
    return alpha == 1 ? product : build_with_real(node, "multiply", product, alpha);
}

static NamedAttr epsilon_attr(OnnxNode *node) {
    return (NamedAttr){"epsilon", REAL_VALUE(node_real(node, "epsilon", 1e-12F))};
}

static IrValue *layer_norm(OnnxNode *node, IrValue *value, IrValue *scale, IrValue *shift) {
    return APPLY_WITH(node, "nn.layer_norm",
                      NAMED(epsilon_attr(node), {"center", BOOL_VALUE(shift != NULL)}), value,
                      scale, shift ? shift : scale);
}

static IrValue *translate_skip_layer_normalization(OnnxNode *node) {
    enum { DATA, SKIP, SCALE, SHIFT, BIAS, SUM_OUTPUT = 3 };
    IrValue *const *in = node->in;
    bool is_simplified = node->translation->variant; // it then has no shift
    IrValue *sum = node->out[SUM_OUTPUT] =
        APPLY(node, "add", plus_optional(node, in[DATA], in[BIAS - is_simplified]), in[SKIP]);
    return is_simplified
               ? APPLY_WITH(node, "nn.rms_norm", NAMED(epsilon_attr(node)), sum, in[SCALE])
               : layer_norm(node, sum, in[SCALE], in[SHIFT]);
}

static IrValue *translate_embed_layer_normalization(OnnxNode *node) {
    enum { WORDS, SEGMENTS, WORD_TABLE, PLACE_TABLE, SEGMENT_TABLE, SCALE, SHIFT, MASK, PLACES };
    enum { LENGTHS_OUTPUT = 1, SUM_OUTPUT };
    IrValue *const *in = node->in;
    IrValue *places = in[PLACES] ? in[PLACES] : build_iota(node, build_dim(node, in[WORDS], 1));
    IrValue *sum = APPLY(node, "add", build_take(node, in[WORD_TABLE], in[WORDS], 0),
                         build_take(node, in[PLACE_TABLE], places, 0));
    if (in[SEGMENTS]) {
        sum = APPLY(node, "add", sum, build_take(node, in[SEGMENT_TABLE], in[SEGMENTS], 0));
    }
    node_ignore(node, "mask_index_type"); // as ONNX Runtime does: lengths serve any reader
    IrValue *mask = in[MASK] ? in[MASK] : APPLY(node, "zeros_like", in[WORDS]);
    mask = build_cast(node, build_with_real(node, "equal", mask, 1), dtype_of(mask));
    node->out[LENGTHS_OUTPUT] = build_reduce(node, "sum", mask, (Ints){INT_LIST(1)}, false);
    node->out[SUM_OUTPUT] = sum;
    return layer_norm(node, sum, in[SCALE], in[SHIFT]);
}

// Each byte's numbers, from its low bits up, as `rows` rows.
static IrValue *unpacked(OnnxNode *node, IrValue *bytes, int64_t bits, int64_t rows) {
    static const int64_t SHIFTS[][4] = {[2] = {0, 2, 4, 6}, [4] = {0, 4}, [8] = {0}};
    IrValue *shifts =
        build_cast(node, build_ints(node, SHIFTS[bits], 8 / (size_t)bits), DTYPE_UINT8);
    IrValue *shifted = APPLY(node, "right_shift", build_unsqueeze(node, bytes, -1, 1), shifts);
    return build_reshape(node, build_with_real(node, "bitwise_and", shifted, (1 << bits) - 1),
                         INT_LIST(rows, -1));
}

// The weights are widened once, when the model is planned.
static IrValue *translate_matmul_nbits(OnnxNode *node) {
    enum { DATA, WEIGHTS, SCALES, ZEROS, GROUPS, BIAS };
    IrValue *const *in = node->in;
    int64_t bits = node_int(node, "bits", 4);
    int64_t rows = node_int(node, "N", 0);
    int64_t depth = node_int(node, "K", 0);
    int64_t block = node_int(node, "block_size", 0);
    if ((bits != 2 && bits != 4 && bits != 8) || rows < 1 || depth < 1 || block < 1) {
        return node_refuse(node, "expected 2, 4 or 8 bits, and a positive N, K and block_size");
    }
    if (node_int(node, "weight_prepacked", 0)) {
        return node_refuse(node, "is not supported with the attribute weight_prepacked");
    }
    node_ignore(node, "accuracy_level"); // the least precision that will do
    DType dtype = dtype_of(in[DATA]);
    int64_t blocks = ceil_divide(depth, block);
    IrValue *zeros = build_real(node, dtype, 1 << (bits - 1));
    if (in[ZEROS]) {
        zeros = dtype_of(in[ZEROS]) == DTYPE_UINT8
                    ? build_slice(node, unpacked(node, in[ZEROS], bits, rows), 1, 0, blocks)
                    : in[ZEROS];
        zeros = build_cast(node, build_reshape(node, zeros, INT_LIST(rows, blocks, 1)), dtype);
    }
    IrValue *steps =
        build_reshape(node, unpacked(node, in[WEIGHTS], bits, rows), INT_LIST(rows, blocks, block));
    IrValue *weights =
        APPLY(node, "multiply", APPLY(node, "subtract", build_cast(node, steps, dtype), zeros),
              build_reshape(node, in[SCALES], INT_LIST(rows, blocks, 1)));
    weights = build_reshape(node, weights, INT_LIST(rows, -1));
    weights = depth % block ? build_slice(node, weights, 1, 0, depth) : weights;
    IrValue *product =
        APPLY_WITH(node, "matmul", NAMED({"transpose_b", BOOL_VALUE(true)}), in[DATA], weights);
    return plus_optional(node, product, in[BIAS]);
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
                   build_reshape(node, unpacked(node, in[WEIGHTS], 4, 1), INT_LIST(-1, 2)));
    IrValue *scales = APPLY_WITH(
        node, "repeat", NAMED({"repeats", INT_VALUE(block)}, {"axis", INT_VALUE(0)}), in[SCALES]);
    IrValue *values = build_take(node, build_cast(node, table, dtype_of(scales)), codes, 0);
    IrValue *weights = APPLY(node, "multiply", leading_matrix(node, values, rows, depth),
                             leading_matrix(node, scales, rows, depth));
    return APPLY_WITH(node, "matmul", NAMED({"transpose_b", BOOL_VALUE(true)}), in[DATA], weights);
}

const Translation fused_translations[] = {
    {"com.microsoft.BiasGelu", 0, 2, translate_gelu},
    {"com.microsoft.EmbedLayerNormalization", 0, 1, translate_embed_layer_normalization},
    {"com.microsoft.FastGelu", 0, 1, translate_gelu, .variant = true},
    {"com.microsoft.FusedMatMul", 0, 2, translate_fused_matmul},
    {"com.microsoft.Gelu", 0, 1, translate_gelu},
    {"com.microsoft.MatMulBnb4", 0, 3, translate_matmul_bnb4},
    {"com.microsoft.MatMulNBits", 0, 3, translate_matmul_nbits},
    {"com.microsoft.QuickGelu", 0, 1, translate_quick_gelu},
    {"com.microsoft.SkipLayerNormalization", 0, 3, translate_skip_layer_normalization},
    {"com.microsoft.SkipSimplifiedLayerNormalization", 0, 3, translate_skip_layer_normalization,
     .variant = true},
    {0},
};
