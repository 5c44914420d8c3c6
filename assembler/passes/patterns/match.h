// What patterns use to recognise values, and to build what replaces them.
//
// Every function accepts NULL for a value and then gives NULL or false, so calls can nest and be
// checked once. Identities are gone by the time that a value's users are matched.
#pragma once

#include "assembler/ir/builder.h"
#include "assembler/ir/reshapes.h"
#include "vm/op/authoring.h"

typedef struct Matcher Matcher;

// Gives a value that equals `value` in every run, or NULL. What it leaves unused is removed later.
typedef IrValue *Pattern(Matcher *matcher, IrValue *value);

#define ANY_VALUE OP_ID_COUNT

typedef struct PatternRow {
    OpId id; // of the operator that it applies to, or ANY_VALUE
    Pattern *pattern;
} PatternRow;

struct Matcher {
    const PatternRow *const *tables; // this and each table end with a zero
    const IrBuilder *builder;
    Sizes sizes;
    Map zero_checks; // by the size that they check
    int depth;       // of patterns that are building values for other patterns
};

// Applies patterns to a value that was just added, while they match. NULL only on failure.
IrValue *simplify(Matcher *matcher, IrValue *value);

// Recognising.

bool is_product(const IrValue *value); // of matrices, with the dtype of its operands
bool is_product_of_kind(const IrValue *value, ProductKind kind);

// An operand of the value if that is this operator, in the block that is being built.
IrValue *operand_of(const Matcher *matcher, const IrValue *value, OpId id, int index);

// The other operand of `op(known, other)` or `op(other, known)`.
IrValue *partner_of(const Matcher *matcher, const IrValue *value, OpId id, const IrValue *known);

// The value if only one other uses it, so that absorbing it repeats no work.
IrValue *if_used_once(IrValue *value);
IrValue *if_used(IrValue *value, uint32_t times);

// A constant with one element.
bool is_scalar(const IrValue *value, double *out_number);
bool is_exactly(const IrValue *value, double number);

// Whether two numbers differ by no more than printing and rounding to the dtype explain.
bool is_near(double a, double b, DType dtype);

// The other operand of a commutative operator that has a scalar.
IrValue *beside_scalar(const Matcher *matcher, const IrValue *value, OpId id, double *out_number);

int rank_of_value(const IrValue *value);
int64_t size_along(Matcher *matcher, const IrValue *value, int axis); // negative from the end

// Whether both have the same rank, and the same sizes but for the last `trailing`.
bool same_leading_sizes(Matcher *matcher, const IrValue *a, const IrValue *b, int trailing);

bool is_float(const IrValue *value);

// The attribute `axis`, counted from the front of the first operand.
int axis_attribute(const IrValue *value);

// The operand of a reduction over exactly one axis, which it keeps. If `*axis` is not negative it
// must be that one, and otherwise it is set.
IrValue *reduced_by(const Matcher *matcher, const IrValue *value, OpId id, int *axis);

// The operand of a transpose, with the axis that each of the result's comes from.
IrValue *transposed_by(const Matcher *matcher, const IrValue *value, Shape *out_order);

// Building. New values are simplified in turn. An operator that refuses its operands gives NULL,
// and no status.

IrValue *make(Matcher *matcher, OpId id, const NamedAttr *attrs, IrValue *const *tensors,
              size_t count);
#define MAKE(matcher, name, attrs, ...) make(matcher, name, attrs, IR_VALUES(__VA_ARGS__))

IrValue *make_product(Matcher *matcher, ProductKind kind, const NamedAttr *attrs, IrValue *a,
                      IrValue *b);

// The same operation, with one operand replaced.
IrValue *make_with(Matcher *matcher, const IrValue *value, int index, IrValue *operand);

// A `dyn.reshape` that reads its shape as the given one does.
IrValue *remake_dyn_reshape(Matcher *matcher, const IrValue *view, IrValue *data, IrValue *shape);

IrValue *make_constant(Matcher *matcher, Tensor view);
IrValue *make_numbers(Matcher *matcher, const IrValue *like, const Shape *numbers);
IrValue *make_scalar(Matcher *matcher, DType dtype, double number);
IrValue *make_reshape(Matcher *matcher, IrValue *value, const int64_t *dims, int rank);
IrValue *make_transpose(Matcher *matcher, IrValue *value, const int64_t *order);
IrValue *make_last_axes_swapped(Matcher *matcher, IrValue *value);

// Adds leading axes of size 1.
IrValue *make_rank(Matcher *matcher, IrValue *value, int rank);
