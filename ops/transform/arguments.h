// What the operators that create and move data share in reading their arguments.
#pragma once

#include "kernels/copy/strided.h"
#include "vm/op/authoring.h"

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

// Accepts a tensor of any rank that has one element.
bool expect_scalar(const OpCall *call, int index);

// "expected ..., but found ..." unless the operand can have this shape.
bool expect_shape(const OpCall *call, int index, const Shape *shape);

// Fails if operand `inner` is known to be longer on this axis than operand `outer`.
bool expect_within(const OpCall *call, int inner, int outer, int axis);

// Fails if a dimension is known not to be a multiple of a positive number.
bool divide_exactly(const OpCall *call, const char *what, int64_t dim, int64_t divisor,
                    int64_t *out_quotient);

// The first positions of each axis: the tensor itself if that is all of them, or a scratch copy.
bool crop_to_shape(const OpCall *call, const Tensor *tensor, const Shape *shape,
                   Tensor *out_cropped);

// Room for one element of any dtype. Zeroed, it is 0 in all of them.
typedef struct Element {
    uint64_t bits;
} Element;

// A scalar operand, or a number, cast to the first result's dtype.
Element element_from_operand(const OpCall *call, int index);
Element element_from_real(const OpCall *call, double value);

// Sets every element of the first result.
bool fill_result(const OpCall *call, Element element);

// Starts the first result as a copy of an operand of its size.
bool copy_to_result(const OpCall *call, int index);

static inline int64_t element_size(const Tensor *tensor) {
    return (int64_t)dtype_size(tensor->dtype);
}

enum { ALPHABET = 26 };

// A layout such as NCHW4c, which stores C in blocks of 4: C counts blocks, and c is inside one.
typedef struct BlockedLayout {
    int rank;
    int letters[MAX_RANK]; // from 0 for A
    bool is_inner[MAX_RANK];
    int64_t blocks[ALPHABET]; // 0 for a letter that is not split
    uint32_t letter_set;
    bool has_blocks;
} BlockedLayout;

// False, with no status, if the text is not a layout.
bool parse_layout(const char *text, BlockedLayout *layout);
