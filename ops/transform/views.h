// Operators that work through views, which the planner composes with others.
#pragma once

#include "kernels/copy/strided.h"
#include "vm/op/op.h"

// For a kernel that honours every row stride, as `view_of` does.
static inline bool takes_any_stride(const OpCall *call, int index) {
    (void)call, (void)index;
    return true;
}

// Axis i of the result is the operand's axis order[i].
bool transpose_order(const OpCall *call, int *order);

// Narrows a view of the first operand to the slice.
bool apply_slice(OpCall *call, View *view);
