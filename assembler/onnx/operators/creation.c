// Operators that make a tensor from attributes, scalars or a shape.
#include "assembler/onnx/build.h"
#include "assembler/onnx/graph/deferred.h"
#include "assembler/onnx/graph/questions.h"
#include "assembler/onnx/string_forms.h"

static IrValue *float_list(OnnxNode *node, const AttributeProto *list) {
    int64_t count = list ? (int64_t)list->reals.count : 0;
    float *items = node_allocate(node, (size_t)count, sizeof *items);
    if (items && count) {
        dtype_convert(items, DTYPE_FLOAT32, list->reals.items, DTYPE_FLOAT64, (size_t)count);
    }
    return build_constant(node, tensor_view(DTYPE_FLOAT32, 1, &count, items));
}

static IrValue *stored_constant(OnnxNode *node, const char *name) {
    const AttributeProto *found = node_attribute(node, name, ATTRIBUTE_TENSOR);
    OnnxValue stored =
        found ? stored_value(node->scope, &node->builder, found->tensor) : (OnnxValue){0};
    node->out_bits = stored.bits;
    node->deferred = stored.deferred;
    return stored.value;
}

static IrValue *translate_constant(OnnxNode *node) {
    if (node_has(node, "value") || node_has(node, "sparse_value")) {
        return stored_constant(node, node_has(node, "value") ? "value" : "sparse_value");
    }
    if (node_has(node, "value_int")) {
        return build_int(node, node_int(node, "value_int", 0));
    }
    if (node_has(node, "value_float")) {
        return build_real(node, DTYPE_FLOAT32, node_real(node, "value_float", 0));
    }
    if (node_has(node, "value_floats")) {
        return float_list(node, node_attribute(node, "value_floats", ATTRIBUTE_FLOATS));
    }
    if (node_has(node, "value_strings")) {
        Strings strings = node_strings(node, "value_strings");
        return build_strings(node, strings.items, strings.count);
    }
    if (node_has(node, "value_string")) {
        const char *string = node_string(node, "value_string", "");
        return build_entries(node, build_strings(node, &string, 1), build_int(node, 0));
    }
    return node_has(node, "value_ints") ? node_input_or_ints(node, 0, "value_ints")
                                        : node_refuse(node, "expected a dense value");
}

static IrValue *translate_constant_of_shape(OnnxNode *node) {
    IrValue *value = node_has(node, "value") ? build_scalar(node, node_tensor(node, "value"))
                                             : build_real(node, DTYPE_FLOAT32, 0);
    IrValue *shape = ask_length(node, node->in[0]);
    Ints dims;
    if (node_constant_ints(node, shape, &dims)) {
        return APPLY_WITH(node, "full", NAMED({"shape", LIST_VALUE(dims.items, dims.count)}),
                          value);
    }
    return APPLY(node, "dyn.full", value, shape);
}

static IrValue *translate_eye_like(OnnxNode *node) {
    IrValue *like = node->in[0];
    if (rank_of(like) != 2) {
        return node_refuse(node, "expected a matrix, but found rank %d", rank_of(like));
    }
    IrValue *rows = build_unsqueeze(node, build_iota(node, build_dim(node, like, 0)), 1, 1);
    IrValue *offsets = APPLY(node, "subtract", build_iota(node, build_dim(node, like, 1)), rows);
    IrValue *eye = APPLY(node, "equal", offsets, build_int(node, node_int(node, "k", 0)));
    return build_cast(node, eye, node_dtype(node, "dtype", dtype_of(like)));
}

// stash_type is the precision in which a range of 16-bit floats is computed.
static IrValue *translate_range(OnnxNode *node) {
    IrValue *const *in = node->in;
    bool is_precise = node_dtype(node, "stash_type", DTYPE_FLOAT32) == DTYPE_FLOAT64 &&
                      dtype_in(node->given[0].dtype, HALVES);
    if (!is_precise) {
        return APPLY(node, "arange", in[0], in[1], in[2]);
    }
    IrValue *range =
        APPLY(node, "arange", build_cast(node, in[0], DTYPE_FLOAT64),
              build_cast(node, in[1], DTYPE_FLOAT64), build_cast(node, in[2], DTYPE_FLOAT64));
    return build_cast(node, range, node->given[0].dtype);
}

static IrValue *translate_shape(OnnxNode *node) {
    IrValue *shape = build_shape(node, node->in[0]);
    int64_t start = node_int(node, "start", 0);
    int64_t end = node_int(node, "end", INT64_MAX);
    return start == 0 && end >= rank_of(node->in[0]) ? shape
                                                     : build_slice(node, shape, 0, start, end);
}

static IrValue *translate_size(OnnxNode *node) {
    return APPLY_WITH(node, "ndarray_size", NAMED({"dtype", DTYPE_VALUE(DTYPE_INT64)}),
                      node->in[0]);
}

const Translation creation_translations[] = {
    {"Constant", 1, 0, translate_constant},
    {"ConstantOfShape", 9, 1, translate_constant_of_shape},
    {"EyeLike", 9, 1, translate_eye_like, .precision = AS_STORED},
    {"Range", 11, 3, translate_range},
    {"Shape", 1, 1, translate_shape, .precision = MOVES_DATA},
    {"Size", 1, 1, translate_size, .precision = MOVES_DATA},
    {0},
};
