// A check of what only the run can tell.
#include "vm/op/authoring.h"

// The result's size is unknown until the check is made, so a program that states the size cannot
// lose the check as dead code.
static bool require_shape(OpCall *call) {
    const Tensor *condition = &call->in[0];
    if (!op_has_values(call, 0)) {
        return op_yield(call, DTYPE_BOOL, &(Shape){1, {DIM_ANY}});
    }
    if (condition->count && memchr(condition->data, false, (size_t)condition->count)) {
        return fail(call->context, call->blame, "%s", attr_string(call, "message"));
    }
    return op_yield(call, DTYPE_BOOL, &(Shape){1, {1}});
}

static bool require_kernel(OpCall *call) {
    *(bool *)call->out[0].data = true;
    return true;
}

const Op require_ops[] = {
    {"require", "Fails with the message unless every element is true, and gives [True].",
     OPERANDS({"condition", BOOLS}), ATTRS(STRING_ATTR("message", "a requirement is not met")),
     require_shape, require_kernel, .traits = OP_IS_INTERNAL, .id = OP_REQUIRE},
    {0},
};
