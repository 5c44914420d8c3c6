#include "assembler/passes/patterns/zero_sizes.h"

#include "assembler/passes/rewriter.h"

// Past the data's last axis there is nothing to copy. Elsewhere, a 0 that empties the data but
// copies a positive dimension leaves the counts unequal, unless a second size is 0 or inferred.
int64_t checked_size(Matcher *matcher, const IrValue *value, int axis) {
    Sizes *sizes = &matcher->sizes;
    Shape asked;
    if (!is_op(value, OP_DYN_RESHAPE) || reshape_of(value).allows_zero ||
        !sizes_held_by(sizes, value->operands[1], &asked)) {
        return 0;
    }
    Tensor data = sizes_of(sizes, value->operands[0]);
    int64_t size = asked.dims[axis];
    if (!sizes_may_copy(sizes, &data, axis, size)) {
        return 0;
    }
    bool fails = false;
    for (int i = 0; axis < data.rank && i < data.rank; i++) {
        fails |= data.dims[axis] > 0 && sizes_zero_with(sizes, data.dims[i], size);
    }
    for (int i = 0; i < asked.rank; i++) {
        fails &= asked.dims[i] != -1;
    }
    return fails || axis >= data.rank ? size : 0;
}

Shape checked_shape(Matcher *matcher, const IrValue *value) {
    Tensor tensor = sizes_of(&matcher->sizes, value);
    Shape shape = tensor_shape(&tensor);
    for (int i = 0; i < shape.rank; i++) {
        int64_t size = checked_size(matcher, value, i);
        shape.dims[i] = size ? size : shape.dims[i];
    }
    return shape;
}

// A size is checked once, and is read from wherever it was first computed.
static bool add_check(Matcher *matcher, IrValue *shape, int axis, int64_t size) {
    MapEntry *entry = map_insert(&matcher->sizes.arena, &matcher->zero_checks, &size, sizeof size);
    matcher->sizes.failed |= !entry;
    if (!entry || (entry->pointer && is_in_reach(entry->pointer, matcher->builder->block))) {
        return entry;
    }
    const char *message = "expected a shape with as many elements as the data, but found a size of "
                          "0, which a reshape reads as a copy of the data's dimension";
    IrValue *held = MAKE(matcher, OP_TAKE, NULL, shape, make_scalar(matcher, DTYPE_INT64, axis));
    IrValue *passed = MAKE(matcher, OP_REQUIRE, NAMED({"message", STRING_VALUE(message)}),
                           MAKE(matcher, OP_CAST, NAMED({"dtype", DTYPE_VALUE(DTYPE_BOOL)}), held));
    matcher->sizes.failed |= passed && !ir_keep_requirement(matcher->builder, passed);
    entry->pointer = passed;
    return passed;
}

IrValue *with_zero_check(Matcher *matcher, const IrValue *value, IrValue *replacement) {
    for (int axis = 0; replacement && axis < rank_of_value(value); axis++) {
        int64_t size = checked_size(matcher, value, axis);
        if (size && !add_check(matcher, value->operands[1], axis, size)) {
            return NULL;
        }
    }
    return replacement;
}
