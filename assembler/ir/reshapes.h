// What symbolic sizes prove about reshapes.
#pragma once

#include "assembler/ir/sizes.h"

// The special values of a reshape's target.
enum {
    TARGET_COPY = 0,
    TARGET_INFER = -1,
    TARGET_COPY_REST = -2,
    TARGET_MERGE_TWO = -3,
    TARGET_SPLIT_ONE = -4
};

// Whether the value has the same elements as its first operand, in any shape. It may be NULL.
bool is_view(const IrValue *value);

// Whether the view succeeds in every run, so that leaving it out loses no error.
bool view_always_fits(Sizes *sizes, const IrValue *view);

// The same, for the runs in which the symbol is not 0.
bool view_fits_if_nonzero(Sizes *sizes, const IrValue *view, int64_t symbol);

// Whether the view works out a size of its result, and is not told all of them.
bool view_infers_size(Sizes *sizes, const IrValue *view);

// The operands and attribute of a `dyn.reshape`, which need not have been built.
typedef struct Reshape {
    const IrValue *data;
    const IrValue *shape;
    bool allows_zero;
} Reshape;

Reshape reshape_of(const IrValue *dyn_reshape);

// The `newshape` of a `reshape` that does the same in every run, if there is one.
bool reshape_static_target(Sizes *sizes, Reshape reshape, Shape *out_target);

// The number that the shape's -1 stands for in every run, or -1.
int64_t reshape_inferred_size(Sizes *sizes, Reshape reshape);
