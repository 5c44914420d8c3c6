// Short ways to build the values that many translations need. They fail as node.h describes.
#pragma once

#include "assembler/onnx/node.h"

// Constants.
IrValue *build_constant(OnnxNode *node, Tensor view);
IrValue *build_real(OnnxNode *node, DType dtype, double value);
IrValue *build_int(OnnxNode *node, int64_t value);                       // an int64 scalar
IrValue *build_ints(OnnxNode *node, const int64_t *items, size_t count); // an int64 vector
#define INT_LIST(...) (const int64_t[]){__VA_ARGS__}, LIST_LENGTH(int64_t, __VA_ARGS__)

// A list attribute as a vector. NULL, with no failure, if it is absent or empty.
IrValue *build_attribute(OnnxNode *node, const char *name, DType dtype);

// op(value, number), with the number in the value's dtype.
IrValue *build_with_real(OnnxNode *node, const char *op, IrValue *value, double number);

IrValue *build_tuple(OnnxNode *node, IrValue *const *fields, size_t count);
IrValue *build_field(OnnxNode *node, IrValue *tuple, size_t index);

// Adds nothing if the value has this dtype already.
IrValue *build_cast(OnnxNode *node, IrValue *value, DType dtype);

// Casts 16-bit floats to float32, and leaves other dtypes.
IrValue *build_widened(OnnxNode *node, IrValue *value);

// The shape as an int64 vector, and one dimension as an int64 scalar.
IrValue *build_shape(OnnxNode *node, IrValue *value);
IrValue *build_dim(OnnxNode *node, IrValue *value, int axis);

// Fails the run unless every element of the condition is true. The operator's name goes in front of
// the message.
void build_require(OnnxNode *node, IrValue *condition, const char *message);
void build_require_verbatim(OnnxNode *node, IrValue *condition, const char *message);

// The same unless the two have one shape.
void build_require_same_shape(OnnxNode *node, IrValue *a, IrValue *b, const char *message);

// Relay's reshape, with its special values: build_reshape(node, x, INT_LIST(0, -1)).
IrValue *build_reshape(OnnxNode *node, IrValue *value, const int64_t *dims, int rank);
IrValue *build_scalar(OnnxNode *node, IrValue *value); // of a tensor with one element
IrValue *build_unsqueeze(OnnxNode *node, IrValue *value, int axis, int count);
IrValue *build_squeeze(OnnxNode *node, IrValue *value, int axis);
IrValue *build_transpose(OnnxNode *node, IrValue *value, const int64_t *axes, int rank);
IrValue *build_move_axis(OnnxNode *node, IrValue *value, int from, int to);
IrValue *build_concat(OnnxNode *node, int axis, IrValue *const *parts, size_t count);

// Positions [begin, end) of one axis, with Python's rules for the bounds.
IrValue *build_slice(OnnxNode *node, IrValue *value, int axis, int64_t begin, int64_t end);

// A scalar, repeated in the shape that int64 scalars give.
IrValue *build_filled(OnnxNode *node, IrValue *value, IrValue *const *dims, size_t rank);

// Adds `fill` at both ends of each axis. The widths are int64 vectors.
IrValue *build_padded(OnnxNode *node, IrValue *value, IrValue *before, IrValue *after, double fill);

// Adds `fill` at the end of an axis that is shorter than `length`, an int64 scalar.
IrValue *build_lengthened(OnnxNode *node, IrValue *value, int axis, IrValue *length, double fill);

// ONNX's Gather: an index outside the axis is an error.
IrValue *build_take(OnnxNode *node, IrValue *value, IrValue *indices, int axis);

// 0, 1 ... count - 1 as int64.
IrValue *build_iota(OnnxNode *node, IrValue *count);

// A vector with `values` at `axes`, and the fallback for the others of so many axes.
IrValue *build_per_axis(OnnxNode *node, int rank, int64_t fallback, IrValue *axes, IrValue *values);

// A matrix with a row for each position of the axes before this one.
IrValue *build_matrix(OnnxNode *node, IrValue *value, int axis);

// So many sizes that add up to `length`: `size` for as long as that lasts, and then less.
Ints parts_of_size(OnnxNode *node, int64_t length, int64_t size, size_t count);

// A tuple of parts with these sizes, which must add up to the axis.
IrValue *build_split(OnnxNode *node, IrValue *value, int axis, Ints sizes);

// A reduction such as "sum". No axes stand for all. "max" and "min" of nothing give the dtype's
// lowest and highest value.
IrValue *build_reduce(OnnxNode *node, const char *op, IrValue *value, Ints axes, bool keeps_dims);
IrValue *build_dynamic_reduce(OnnxNode *node, const char *op, IrValue *value, IrValue *axes,
                              bool keeps_dims);
