// Sums, differences and products of quantised tensors.
#include "ops/elementwise/operation.h"
#include "ops/qnn/bytes.h"

enum { SIDES = 2, RESULT_SCALE = 6 };

typedef struct Binary {
    Quantization from[SIDES];
    Quantization to;
} Binary;

static bool binary_read(const OpCall *call, Binary *out_binary) {
    static const char *const AXES[SIDES] = {"lhs_axis", "rhs_axis"};
    for (int side = 0; side < SIDES; side++) {
        if (!quantization_read(call, SIDES + 2 * side, &call->in[side], attr_int(call, AXES[side]),
                               &out_binary->from[side])) {
            return false;
        }
    }
    return quantization_read(call, RESULT_SCALE, NULL, 0, &out_binary->to);
}

static bool binary_shape(OpCall *call) {
    Binary binary;
    Shape shape = tensor_shape(&call->in[0]);
    return binary_read(call, &binary) &&
           op_broadcast(call, &shape, call->in[1].dims, call->in[1].rank) &&
           op_yield(call, call->in[0].dtype, &shape);
}

// Each side is rounded to the result's scale. Only the first is given its zero point.
static bool sum_kernel(OpCall *call) {
    Binary binary;
    if (!binary_read(call, &binary)) {
        return false;
    }
    ElementKernel kernel;
    if (choose_byte_kernel(call, call->op->variant, call->in, binary.from, &binary.to,
                           &call->out[0], &kernel)) {
        return run_kernel_on(call, &kernel, call->in, SIDES, &call->out[0]);
    }
    Quantization centred = {binary.to.scale, tensor_view(DTYPE_INT32, 0, NULL, &(int32_t){0})};
    Formula formula = {call};
    Term lhs =
        requantize(&formula, formula_input(&formula, &call->in[0]), &binary.from[0], &binary.to);
    Term rhs =
        requantize(&formula, formula_input(&formula, &call->in[1]), &binary.from[1], &centred);
    OpId operation = call->op->variant == BYTES_ADD ? OP_ADD : OP_SUBTRACT;
    return formula_run(&formula, formula_binary(&formula, operation, lhs, rhs), &call->out[0]);
}

static bool multiply_kernel(OpCall *call) {
    Binary binary;
    if (!binary_read(call, &binary)) {
        return false;
    }
    ElementKernel kernel;
    if (choose_byte_kernel(call, BYTES_MULTIPLY, call->in, binary.from, &binary.to, &call->out[0],
                           &kernel)) {
        return run_kernel_on(call, &kernel, call->in, SIDES, &call->out[0]);
    }
    Formula formula = {call};
    Term sides[SIDES];
    for (int side = 0; side < SIDES; side++) {
        sides[side] = formula_input(&formula, &binary.from[side].scale);
    }
    Tensor scale;
    if (!formula_evaluate(&formula, formula_apply(&formula, OP_MULTIPLY, SIDES, sides), &scale)) {
        return false;
    }
    for (int side = 0; side < SIDES; side++) {
        sides[side] = centre(&formula, formula_input(&formula, &call->in[side]),
                             &binary.from[side].zero_point);
    }
    Term product = formula_apply(&formula, OP_MULTIPLY, SIDES, sides);
    return formula_run(&formula, rescale(&formula, product, &scale, &binary.to), &call->out[0]);
}

static const OperandSpec BINARY_OPERANDS[] = {{"lhs", QUANTIZED},
                                              {"rhs", QUANTIZED, OPERAND_LIKE_FIRST},
                                              QUANTIZATION_OPERANDS("lhs"),
                                              QUANTIZATION_OPERANDS("rhs"),
                                              QUANTIZATION_OPERANDS("output"),
                                              {0}};
static const AttrSpec BINARY_ATTRS[] = {
    INT_ATTR("lhs_axis", 0, -1), INT_ATTR("rhs_axis", 0, -1), {0}};

const Op qnn_arithmetic_ops[] = {
    {"qnn.add", "Requantises two tensors to the result's scale, and adds them.", BINARY_OPERANDS,
     BINARY_ATTRS, binary_shape, sum_kernel, .variant = BYTES_ADD},
    {"qnn.subtract", "Requantises two tensors to the result's scale, and subtracts the second.",
     BINARY_OPERANDS, BINARY_ATTRS, binary_shape, sum_kernel, .variant = BYTES_SUBTRACT},
    {"qnn.mul", "Multiplies two quantised tensors, and requantises the product.", BINARY_OPERANDS,
     BINARY_ATTRS, binary_shape, multiply_kernel},
    {0},
};
