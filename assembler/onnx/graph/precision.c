#include "assembler/onnx/graph/precision.h"

#include "assembler/onnx/graph/deferred.h"

static bool is_half(OnnxValue value) { return dtype_in(value.dtype, HALVES); }

static bool is_unrounded(OnnxValue value) {
    return is_half(value) && dtype_of(value.value) != value.dtype;
}

IrValue *rounded_value(const IrBuilder *builder, OnnxValue value) {
    return is_unrounded(value) ? ir_apply(builder, "cast", &value.value, 1,
                                          NAMED({"dtype", DTYPE_VALUE(value.dtype)}))
                               : value.value;
}

// Moving data is no reason to widen a weight or a cache, so beside those the rest is rounded.
static bool moves_unrounded(const OnnxNode *node) {
    bool any = false;
    bool all = true;
    for (size_t i = 0; i < node->in_count; i++) {
        OnnxValue input = node->given[i];
        double fill;
        any |= is_unrounded(input);
        all &= !is_half(input) || is_unrounded(input) || constant_real(input.value, &fill);
    }
    return any && all;
}

// Results have the dtype of the first float input, unless the node names one.
static DType result_dtype(const OnnxNode *node) {
    bool follows_input = node->translation->precision != AS_STORED && !node_has(node, "dtype");
    for (size_t i = 0; follows_input && i < node->in_count; i++) {
        if (dtype_in(node->given[i].dtype, FLOATS)) {
            return node->given[i].dtype;
        }
    }
    return DTYPE_FLOAT32;
}

void prepare_precision(OnnxNode *node) {
    Precision precision = node->translation->precision;
    bool widens = precision == COMPUTES || (precision == MOVES_DATA && moves_unrounded(node));
    for (size_t i = 0; i < node->in_count; i++) {
        OnnxValue input = node->given[i];
        node->in[i] = is_half(input) && input.value
                          ? build_cast(node, input.value, widens ? DTYPE_FLOAT32 : input.dtype)
                          : input.value;
    }
    DType dtype = result_dtype(node);
    for (size_t i = 0; i < node->out_count; i++) {
        node->out_dtypes[i] = dtype;
    }
}

OnnxValue finished_output(const OnnxNode *node, size_t index) {
    OnnxValue output = exact_value(node->out[index]);
    output.bits = index ? 0 : node->out_bits;
    if (!index && node->deferred) {
        const Deferred *deferred = output.deferred = node->deferred;
        output.dtype = deferred->dequantizer ? deferred->how.dtype : deferred->type.dtype;
        return output;
    }
    if (output.dtype == DTYPE_FLOAT32 && dtype_in(node->out_dtypes[index], HALVES)) {
        output.dtype = node->out_dtypes[index];
    }
    return output;
}
