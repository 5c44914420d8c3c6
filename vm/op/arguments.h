// Reads and checks the arguments that many operators have: lists, shapes, axes and scalars.
#pragma once

#include "vm/op/authoring.h"
#include "vm/value/axes.h"

#define DATA_OPERAND                                                                               \
    { "data", ANY_DTYPE }

// A list that the static form of an operator has as an attribute, and its `dyn.*` form as operand
// `index`. The items are dimensions, so they may be unknown.
bool read_list(OpCall *call, const char *attribute, int index, Ints *out_list);

// Such a list as a shape, whose rank is within the limit and which has no negative dimension.
bool read_shape(OpCall *call, const char *attribute, int index, Shape *out_shape);

// The same for one integer.
bool read_integer(OpCall *call, const char *attribute, int index, int64_t *out_value);

// The first operand and the attribute `axis` or, if that is None, the operand as a vector and 0.
bool read_axis_or_flatten(const OpCall *call, Tensor *out_data, int *out_axis);

// A list of distinct axes, or the attribute `axis` as one. None and an empty list mean all axes.
bool listed_axes(const OpCall *call, Ints list, int rank, Axes *out_axes);
bool attr_axes(const OpCall *call, int rank, Axes *out_axes);

// Accepts a tensor of any rank that has one element.
bool expect_scalar(const OpCall *call, int index);

// "expected ..., but found ..." unless the operand can have this shape.
bool expect_shape(const OpCall *call, int index, const Shape *shape);

// Fails if operand `inner` is known to be longer on this axis than operand `outer`.
bool expect_within(const OpCall *call, int inner, int outer, int axis);

// Fails if a dimension is known not to be a multiple of a positive number.
bool divide_exactly(const OpCall *call, const char *what, int64_t dim, int64_t divisor,
                    int64_t *out_quotient);

// Room for one element of any dtype. Zeroed, it is 0 in all of them.
typedef struct Element {
    uint64_t bits;
} Element;

// A scalar operand, or a number, cast to the first result's dtype.
Element element_from_operand(const OpCall *call, int index);
Element element_from_real(const OpCall *call, double value);

static inline int64_t element_size(const Tensor *tensor) {
    return (int64_t)dtype_size(tensor->dtype);
}

// For a PartFinder whose results take a range of one axis, from position `begin` on, which may be
// unknown. They are contiguous if every axis before that one has size 1.
int64_t start_if_outermost(const Tensor *data, int axis, int64_t begin);
