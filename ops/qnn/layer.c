// Quantised forms of the products, convolutions, pooling and concatenation.
#include "ops/nn/pooling/pool.h"
#include "ops/nn/product.h"
#include "ops/nn/window/conv.h"
#include "ops/qnn/bytes.h"
#include "ops/table.h"

// Products and convolutions are exact sums over centred operands. Their scales only describe the
// result, and are not read.
enum { DATA, WEIGHT, ZERO_POINTS };

static bool read_sum_dtype(const OpCall *call, DType *out_dtype) {
    return out_dtype_read(call, DTYPE_INT32, SIGNED_INTEGERS & ~BYTES, out_dtype);
}

static bool centred_copy(const OpCall *call, const Tensor *tensor, const Tensor *zero_point,
                         Tensor *out_centred) {
    Formula formula = {call};
    return formula_evaluate(&formula, centre(&formula, formula_input(&formula, tensor), zero_point),
                            out_centred);
}

// The weight's zero point may vary with the result's column.
static bool read_product(const OpCall *call, Product *out_product, Tensor *out_zero_points) {
    return product_geometry(call, out_product) && read_sum_dtype(call, &out_product->dtype) &&
           parameter_read(call, ZERO_POINTS + DATA, NULL, 0, &out_zero_points[DATA]) &&
           parameter_read(call, ZERO_POINTS + WEIGHT,
                          call->in[WEIGHT].rank > 1 ? &call->in[WEIGHT] : NULL,
                          out_product->transpose_b ? -2 : -1, &out_zero_points[WEIGHT]);
}

static bool quantized_product_shape(OpCall *call) {
    Product product;
    Tensor zero_points[2];
    return read_product(call, &product, zero_points) &&
           op_yield(call, product.dtype, &product.result);
}

static bool quantized_product_kernel(OpCall *call) {
    Product product;
    Tensor zero_points[2];
    if (!read_product(call, &product, zero_points)) {
        return false;
    }
    const Tensor *a = &call->in[DATA];
    const Tensor *b = &call->in[WEIGHT];
    bool varies = zero_points[WEIGHT].count > 1;
    if ((!varies || b->count == product.columns * product.depth) &&
        product_suits_bytes(call, &product, a, b, product.dtype)) {
        ZeroPoints zeros = {*(const int32_t *)zero_points[DATA].data, zero_points[WEIGHT].data,
                            varies};
        return product_of_bytes(call, &product, a, b, zeros, &call->out[0]);
    }
    Tensor data;
    Tensor weight;
    return centred_copy(call, &call->in[DATA], &zero_points[DATA], &data) &&
           centred_copy(call, &call->in[WEIGHT], &zero_points[WEIGHT], &weight) &&
           product_compute(call, &product, &data, &weight, &call->out[0]);
}

// An operand of a convolution, as the logical tensor along which its zero point varies: the data's
// channels, or the weight's outputs.
typedef struct Channels {
    Shape shape;
    Tensor zero_point;
} Channels;

static bool read_channels(const OpCall *call, const Conv *conv, int operand,
                          Channels *out_channels) {
    Shape *shape = &out_channels->shape;
    if (!layout_logical_shape(call, operand == DATA ? &conv->data : &conv->weight, operand,
                              shape)) {
        return false;
    }
    // A depthwise weight has a zero point for each group, or for each output in the ordinary form.
    int64_t count = call->in[ZERO_POINTS + operand].count;
    if (operand == WEIGHT && !conv->shape.is_transposed && count != conv->shape.groups) {
        shape->dims[AXIS_OUTPUTS] = conv->shape.out_channels;
        shape->dims[AXIS_INPUTS] = dim_divide(conv->shape.in_channels, conv->shape.groups);
    }
    Tensor logical = tensor_view(call->in[operand].dtype, shape->rank, shape->dims, NULL);
    return parameter_read(call, ZERO_POINTS + operand, &logical,
                          operand == DATA ? AXIS_CHANNEL : AXIS_OUTPUTS, &out_channels->zero_point);
}

static bool quantized_conv_shape(OpCall *call) {
    Conv conv;
    Channels channels;
    return conv_geometry(call, &conv) && read_sum_dtype(call, &conv.dtype) &&
           read_channels(call, &conv, DATA, &channels) &&
           read_channels(call, &conv, WEIGHT, &channels) && conv_yield(call, &conv);
}

// An operand in logical order, less its zero point.
static bool read_factor(const OpCall *call, const Conv *conv, int operand, Tensor *out_factor) {
    const Tensor *stored = &call->in[operand];
    Channels channels;
    Tensor logical;
    if (!read_channels(call, conv, operand, &channels) ||
        !layout_unpack(call, operand == DATA ? &conv->data : &conv->weight, stored, stored->dtype,
                       &logical)) {
        return false;
    }
    logical.dims = channels.shape.dims;
    return centred_copy(call, &logical, &channels.zero_point, out_factor);
}

static bool quantized_conv_kernel(OpCall *call) {
    Conv conv;
    Tensor data;
    Tensor weight;
    if (!conv_geometry(call, &conv) || !read_factor(call, &conv, DATA, &data) ||
        !read_factor(call, &conv, WEIGHT, &weight)) {
        return false;
    }
    conv.data = layout_in_order(data_letters(conv.shape.window.rank));
    conv.weight = layout_in_order(weight_letters(conv.shape.window.rank));
    return conv_compute(call, &conv, &data, &weight, &call->out[0]);
}

static bool quantized_pool_shape(OpCall *call) {
    Quantization from;
    Quantization to;
    return quantizations_read(call, &from, &to) && pool_shape(call);
}

static bool quantized_pool_kernel(OpCall *call) {
    Formula formula = {call};
    Term data = formula_input(&formula, &call->in[0]);
    Quantization from;
    Quantization to;
    Pool pool;
    Tensor requantized;
    Tensor averages;
    if (!quantizations_read(call, &from, &to) || !pool_geometry(call, 0, &pool) ||
        !formula_evaluate(&formula, requantize(&formula, data, &from, &to), &requantized) ||
        !op_stage(call, &call->out[0], DTYPE_INT32, &averages) ||
        !pool_compute(call->context, call->tuned, &pool, &requantized, &averages)) {
        return false;
    }
    return averages.dtype == call->out[0].dtype ||
           formula_run(&formula, formula_input(&formula, &averages), &call->out[0]);
}

// The operands are three tuples and the result's quantisation.
static int part_count(const OpCall *call) { return (call->in_count - 2) / 3; }

static bool read_part(const OpCall *call, int part, Quantization *out_from, Quantization *out_to) {
    int parts = part_count(call);
    return parameter_read(call, parts + part, NULL, 0, &out_from->scale) &&
           parameter_read(call, 2 * parts + part, NULL, 0, &out_from->zero_point) &&
           quantization_read(call, 3 * parts, NULL, 0, out_to);
}

// Its attributes are NULL if memory ran out.
static OpCall plain_concatenation(const OpCall *call, const Tensor *parts) {
    OpCall plain = *call;
    plain.op = op_with_id(&OP_TABLE, OP_CONCATENATE);
    plain.attrs =
        op_attrs(&call->context->scratch, plain.op, NAMED({"axis", *attr_get(call, "axis")}));
    plain.in = parts;
    plain.in_count = part_count(call);
    return plain;
}

static bool concatenate_shape(OpCall *call) {
    for (int i = 0; i < part_count(call); i++) {
        Quantization from;
        Quantization to;
        if (!read_part(call, i, &from, &to)) {
            return false;
        }
    }
    OpCall plain = plain_concatenation(call, call->in);
    return plain.attrs && op_infer(&plain) &&
           op_yield_like(call, plain.out[0].dtype, &plain.out[0]);
}

static bool requantize_part(const OpCall *call, int part, Tensor *out_part) {
    Quantization from;
    Quantization to;
    if (!read_part(call, part, &from, &to)) {
        return false;
    }
    *out_part = call->in[part];
    if (*(const float *)from.scale.data == *(const float *)to.scale.data &&
        *(const int32_t *)from.zero_point.data == *(const int32_t *)to.zero_point.data) {
        return true;
    }
    Shape shape = tensor_shape(out_part);
    return op_temporary(call, out_part->dtype, &shape, out_part) &&
           requantize_into(call, &call->in[part], &from, &to, out_part);
}

static bool concatenate_kernel(OpCall *call) {
    Tensor *parts = op_scratch(call, part_count(call), sizeof *parts);
    bool ready = parts;
    for (int i = 0; ready && i < part_count(call); i++) {
        ready = requantize_part(call, i, &parts[i]);
    }
    OpCall plain = plain_concatenation(call, parts);
    return ready && plain.attrs && plain.op->kernel(&plain);
}

static const OperandSpec WEIGHTED_OPERANDS[] = {
    {"data", QUANTIZED},
    {"weight", QUANTIZED},
    {"input_zero_point", ZERO_POINT_DTYPE},
    {"kernel_zero_point", ZERO_POINT_DTYPE},
    {"input_scale", SCALE_DTYPE, OPERAND_SHAPE_ONLY},
    {"kernel_scale", SCALE_DTYPE, OPERAND_SHAPE_ONLY},
    {0},
};

const Op qnn_layer_ops[] = {
    {"qnn.dense", "nn.dense of the operands less their zero points.", WEIGHTED_OPERANDS,
     DENSE_ATTRS, quantized_product_shape, quantized_product_kernel, .variant = PRODUCT_DENSE,
     .flops = product_flops, .id = OP_QNN_PRODUCT},
    {"qnn.batch_matmul", "nn.batch_matmul of the operands less their zero points.",
     WEIGHTED_OPERANDS, BATCH_MATMUL_ATTRS, quantized_product_shape, quantized_product_kernel,
     .variant = PRODUCT_BATCH, .flops = product_flops, .id = OP_QNN_PRODUCT},
    {"qnn.matmul", "matmul of the operands less their zero points.", WEIGHTED_OPERANDS,
     BATCH_MATMUL_ATTRS, quantized_product_shape, quantized_product_kernel,
     .traits = OP_IS_INTERNAL, .variant = PRODUCT_NUMPY, .flops = product_flops,
     .id = OP_QNN_PRODUCT},
    {"qnn.conv2d", "nn.conv2d of the operands less their zero points.", WEIGHTED_OPERANDS,
     CONV2D_ATTRS, quantized_conv_shape, quantized_conv_kernel, .variant = 2, .flops = conv_flops,
     .id = OP_QNN_CONV},
    {"qnn.conv2d_transpose", "nn.conv2d_transpose of the operands less their zero points.",
     WEIGHTED_OPERANDS, CONV2D_TRANSPOSE_ATTRS, quantized_conv_shape, quantized_conv_kernel,
     .variant = 2 | CONV_TRANSPOSED, .flops = conv_flops},
    {"qnn.avg_pool2d", "Requantises, then averages each window, truncating.",
     OPERANDS(REQUANTIZING_OPERANDS(QUANTIZED)), AVG_POOL2D_ATTRS, quantized_pool_shape,
     quantized_pool_kernel, .variant = 2 | POOL_AVERAGE},
    {"qnn.concatenate", "Requantises tensors to one scale and zero point, and joins them.",
     OPERANDS({"data", QUANTIZED, OPERAND_TUPLE | OPERAND_LIKE_FIRST},
              {"input_scales", SCALE_DTYPE, OPERAND_TUPLE},
              {"input_zero_points", ZERO_POINT_DTYPE, OPERAND_TUPLE},
              QUANTIZATION_OPERANDS("output")),
     ATTRS(INT_ATTR("axis", 0, 0)), concatenate_shape, concatenate_kernel},
    {0},
};
