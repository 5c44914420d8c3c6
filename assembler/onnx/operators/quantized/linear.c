#include "assembler/onnx/operators/quantized/linear.h"

#include "assembler/onnx/graph/sub_byte.h"

enum { DATA, SCALE, ZERO };

IrValue *build_quantize(OnnxNode *node, IrValue *reals, IrValue *scale, IrValue *zero,
                        DType dtype) {
    if (!dtype_in(dtype, INTEGERS)) {
        return node_refuse(node, "expected to quantise to integers, but found %s",
                           dtype_name(dtype));
    }
    if (zero && dtype != dtype_of(zero)) {
        return node_refuse(node, "expected a zero point of %s, but found %s", dtype_name(dtype),
                           dtype_name(dtype_of(zero)));
    }
    return APPLY(node, "qnn.quantize_linear", build_cast(node, reals, DTYPE_FLOAT32),
                 build_cast(node, scale, DTYPE_FLOAT32), zero ? zero : build_real(node, dtype, 0));
}

IrValue *build_dequantize(OnnxNode *node, IrValue *integers, IrValue *scale, IrValue *zero) {
    return APPLY(node, "qnn.dequantize_linear", integers, build_cast(node, scale, DTYPE_FLOAT32),
                 zero ? zero : build_real(node, dtype_of(integers), 0));
}

void build_dynamic_quantize(OnnxNode *node, IrValue *reals, IrValue *out_parts[3]) {
    IrValue *parts = APPLY(node, "qnn.dynamic_quantize", reals);
    for (size_t i = DATA; i <= ZERO; i++) {
        out_parts[i] = build_field(node, parts, i);
    }
}

IrValue *along_axis(OnnxNode *node, IrValue *parameter, int64_t axis, int rank) {
    if (!parameter || parameter->type->tensor.count == 1) {
        return build_scalar(node, parameter);
    }
    if (rank_of(parameter) != 1) {
        return node_refuse(node, "expected a scale or zero point of rank 0 or 1, but found rank %d",
                           rank_of(parameter));
    }
    return build_unsqueeze(node, parameter, 1, rank - 1 - node_axis(node, axis, rank));
}

IrValue *spread_parameter(OnnxNode *node, IrValue *parameter, IrValue *data, int64_t axis,
                          int64_t block) {
    if (!block || !parameter) {
        return along_axis(node, parameter, axis, rank_of(data));
    }
    if (block < 0 || rank_of(parameter) != rank_of(data)) {
        return node_refuse(node, "expected a positive block_size, and scales of the data's rank");
    }
    int along = node_axis(node, axis, rank_of(data));
    IrValue *places = build_iota(node, build_dim(node, data, along));
    return build_take(node, parameter, APPLY(node, "divide", places, build_int(node, block)),
                      along);
}

// For the first input, as the node's attributes say.
static IrValue *spread(OnnxNode *node, IrValue *parameter) {
    return spread_parameter(node, parameter, node->in[DATA], node_int(node, "axis", 1),
                            node_int(node, "block_size", 0));
}

static IrValue *translate_quantize_linear(OnnxNode *node) {
    IrValue *const *in = node->in;
    node_ignore(node, "saturate"); // it is for 8-bit floats
    node->out_bits = node->given[ZERO].bits;
    DType dtype =
        node_output_dtype(node, "output_dtype", in[ZERO] ? dtype_of(in[ZERO]) : DTYPE_UINT8);
    // The division has the scale's dtype, unless that is too narrow for the data.
    IrValue *scale =
        dtype_of(in[DATA]) == dtype_of(in[SCALE]) ? in[SCALE] : build_widened(node, in[SCALE]);
    DType precision = node_dtype(node, "precision", dtype_of(scale));
    precision = dtype_in(precision, FLOATS) ? precision : DTYPE_FLOAT64;
    IrValue *reals = build_cast(node, in[DATA], precision);
    scale = spread(node, build_cast(node, in[SCALE], precision));
    if (precision != DTYPE_FLOAT32) {
        reals = APPLY(node, "round_even", APPLY(node, "divide", reals, scale));
        scale = build_real(node, DTYPE_FLOAT32, 1);
    }
    return build_saturated(node, build_quantize(node, reals, scale, spread(node, in[ZERO]), dtype));
}

bool dequantization_fits(const Dequantization *how, const Tensor *integers) {
    Shape shape = {1, {is_per_tensor(how) ? 1 : integers->dims[how->axis]}};
    if (how->block) {
        shape = tensor_shape(integers);
        int64_t *blocks = &shape.dims[how->axis];
        *blocks = *blocks > 0 ? (*blocks - 1) / how->block + 1 : DIM_ANY;
    }
    bool fits = dtype_in(dtype_of(how->scale), FLOATS) &&
                (!how->zero || dtype_of(how->zero) == integers->dtype);
    const IrValue *parameters[] = {how->scale, how->zero ? how->zero : how->scale};
    for (size_t i = 0; i < COUNT_OF(parameters); i++) {
        const Tensor *found = &parameters[i]->type->tensor;
        Tensor wanted = {found->dtype, shape.rank, shape.dims};
        fits &= is_per_tensor(how) ? found->count == 1 : tensors_agree(found, &wanted);
    }
    return fits;
}

static IrValue *build_dequantization(OnnxNode *node, IrValue *integers, const Dequantization *how) {
    IrValue *scale = spread_parameter(node, how->scale, integers, how->axis, how->block);
    IrValue *zero = spread_parameter(node, how->zero, integers, how->axis, how->block);
    return build_cast(node, build_dequantize(node, integers, scale, zero), how->dtype);
}

static IrValue *translate_dequantize_linear(OnnxNode *node) {
    IrValue *const *in = node->in;
    const Deferred *stored = deferred_integers(node, DATA);
    int rank = stored ? stored->type.rank : rank_of(node_settle(node, DATA));
    int64_t axis = node_int(node, "axis", 1);
    Dequantization how = {in[SCALE], in[ZERO], 0, node_int(node, "block_size", 0),
                          node_dtype(node, "output_dtype", dtype_of(in[SCALE]))};
    bool has_one_zero = !how.zero || how.zero->type->tensor.count == 1;
    if ((rank_of(how.scale) && !is_per_tensor(&how)) || how.block || !has_one_zero) {
        how.axis = node_axis(node, axis, rank);
    }
    if (!stored || how.block < 0 || !tensor_is_static(&how.scale->type->tensor) ||
        !dtype_in(how.dtype, HALVES | 1 << DTYPE_FLOAT32) ||
        !dequantization_fits(&how, &stored->type)) {
        return build_dequantization(node, node_settle(node, DATA), &how);
    }
    node_ignore_input(node, ZERO);
    return node_defer(node, (Deferred){stored->proto, stored->type, node->proto, how,
                                       build_dequantization,
                                       .packed_rows = node_allocate(node, 2, sizeof(IrValue *))});
}

static IrValue *translate_dynamic_quantize_linear(OnnxNode *node) {
    build_dynamic_quantize(node, node->in[DATA], node->out);
    return node->out[DATA];
}

const Translation linear_translations[] = {
    {"DequantizeLinear", 10, 2, translate_dequantize_linear, .precision = AS_STORED,
     .defers = 1 << DATA},
    {"DynamicQuantizeLinear", 11, 1, translate_dynamic_quantize_linear},
    {"QuantizeLinear", 10, 2, translate_quantize_linear, .precision = AS_STORED},
    {"com.microsoft.DequantizeLinear", 0, 2, translate_dequantize_linear, .precision = AS_STORED,
     .defers = 1 << DATA},
    {"com.microsoft.QuantizeLinear", 0, 2, translate_quantize_linear, .precision = AS_STORED},
    {0},
};
