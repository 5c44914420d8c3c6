// Operators that return their operand: hints to TVM's compiler, and dropout at inference time.
#include "ops/elementwise/operation.h"

static bool shape_dropout(OpCall *call) { return shape_like_first(call) && shape_like_first(call); }

static bool kernel_dropout(OpCall *call) {
    return kernel_copy_first(call) && fill_with_bool(call, &call->out[1], true);
}

#define IDENTITY(attributes)                                                                       \
    ONE_OPERAND(ANY_DTYPE), attributes, shape_like_first, kernel_copy_first, FUSION_VIEW,          \
        OP_MOVES_DATA

const Op identity_ops[] = {
    {"copy", "Returns its operand.", IDENTITY(NULL)},
    {"annotation.stop_fusion", "Returns its operand; a hint to TVM's fusion.", IDENTITY(NULL)},
    {"annotation.checkpoint", "Returns its operand; a hint to TVM's differentiation.",
     IDENTITY(NULL)},
    {"annotation.cast_hint", "Returns its operand; a hint to TVM's quantiser.",
     IDENTITY(ATTRS(OPTIONAL_ATTR("dtype", ATTR_DTYPE, 0)))},
    {"annotation.compiler_begin", "Returns its operand; starts a region for another compiler.",
     IDENTITY(ATTRS(OPTIONAL_ATTR("compiler", ATTR_STRING, 0)))},
    {"annotation.compiler_end", "Returns its operand; ends a region for another compiler.",
     IDENTITY(ATTRS(OPTIONAL_ATTR("compiler", ATTR_STRING, 0)))},
    {"on_device", "Returns its operand, since the CPU is the only device.",
     IDENTITY(ATTRS(UNUSED_ATTR("virtual_device"), BOOL_ATTR("constrain_result", false),
                    BOOL_ATTR("constrain_body", true)))},
    {"device_copy", "Returns its operand, since the CPU is the only device.",
     IDENTITY(ATTRS(UNUSED_ATTR("src_virtual_device"), UNUSED_ATTR("dst_virtual_device")))},
    {"nn.dropout", "Drops nothing, as at inference time: returns the data and a mask of ones.",
     ONE_OPERAND(ANY_DTYPE), ATTRS(REAL_ATTR("rate", 0.5)), shape_dropout, kernel_dropout,
     .id = OP_DROPOUT},
    {0},
};
