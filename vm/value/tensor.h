// Dimensions that may be unknown, shapes, and the view of a tensor that rules and kernels share.
#pragma once

#include "vm/core/sizes.h"
#include "vm/core/status.h"
#include "vm/value/dtype.h"

// A dimension is a number, `?` or a name. The last two lie far below any number that shape
// arithmetic uses, so the same encoding serves the elements of a shape tensor, which may be -1.
#define DIM_ANY INT64_MIN
#define DIM_LOWEST_NUMBER (INT64_MIN / 2)
// Where dimension arithmetic saturates. No tensor has this dimension.
#define DIM_TOO_LARGE INT64_MAX

static inline bool dim_is_known(int64_t dim) { return dim >= DIM_LOWEST_NUMBER; }
static inline bool dim_is_named(int64_t dim) { return dim != DIM_ANY && !dim_is_known(dim); }
static inline int64_t dim_from_name(size_t name_index) { return DIM_ANY + 1 + (int64_t)name_index; }
static inline size_t dim_name_index(int64_t dim) { return (size_t)(dim - DIM_ANY - 1); }

// Whether two dimensions are known to differ.
static inline bool dims_differ(int64_t a, int64_t b) {
    return a != b && dim_is_known(a) && dim_is_known(b);
}

// The more informative of two dimensions that must be equal.
static inline int64_t dim_merge(int64_t a, int64_t b) {
    return dim_is_known(a) || (a != DIM_ANY && !dim_is_known(b)) ? a : b;
}

// These give `?` for an unknown operand (adding 0 and scaling by 1 keep a name), and saturate.
int64_t dim_add(int64_t a, int64_t b);
int64_t dim_subtract(int64_t a, int64_t b);
int64_t dim_multiply(int64_t a, int64_t b);
int64_t dim_divide(int64_t a, int64_t positive_divisor); // rounds down
int64_t dims_product(const int64_t *dims, int count);

// Empty when zeroed. The rank may be pushed past MAX_RANK: `op_yield` then refuses the shape.
typedef struct Shape {
    int rank;
    int64_t dims[MAX_RANK];
} Shape;

static inline void shape_push(Shape *shape, int64_t dim) {
    if (shape->rank < MAX_RANK) {
        shape->dims[shape->rank] = dim;
    }
    shape->rank++;
}

void shape_extend(Shape *shape, const int64_t *dims, int count);

// A dense, row-major tensor that belongs to someone else. Before a program runs, it holds what is
// known so far. A kernel's tensors are known completely.
typedef struct Tensor {
    DType dtype;
    int rank;
    const int64_t *dims;
    int64_t count; // of elements; DIM_ANY if a dimension is unknown
    void *data;    // NULL if the values are unknown
    // Only during inference, and without `data`: a small integer tensor's elements as dimensions.
    const int64_t *elements;
    // 0, or how many elements apart its rows start. Only two kinds of operand have one: a part of
    // a concatenation, if the operator `takes_stride`, and a state's tensor with room to grow, if
    // it is among the `viewed_operands`. Only the second has rows that span more than the last
    // axis.
    int64_t row_stride;
    int row_axes; // that a row spans, besides the last
} Tensor;

Tensor tensor_view(DType dtype, int rank, const int64_t *dims, void *data);
Shape tensor_shape(const Tensor *tensor);

static inline bool tensor_is_static(const Tensor *tensor) { return dim_is_known(tensor->count); }

static inline size_t tensor_bytes(const Tensor *tensor) {
    return (size_t)tensor->count * dtype_size(tensor->dtype);
}

// For a tensor that is not a scalar.
static inline int64_t tensor_width(const Tensor *tensor) { return tensor->dims[tensor->rank - 1]; }

static inline int64_t tensor_row_stride(const Tensor *tensor) {
    return tensor->row_stride ? tensor->row_stride : tensor_width(tensor);
}

// How many elements lie together.
static inline int64_t tensor_row_length(const Tensor *tensor) {
    int rank = tensor->row_axes + 1;
    return tensor->row_stride ? dims_product(tensor->dims + tensor->rank - rank, rank)
                              : tensor->count;
}

// Gives a tensor the elements of another, as they lie.
static inline void tensor_lay_over(Tensor *tensor, const Tensor *other) {
    tensor->data = other->data;
    tensor->row_stride = other->row_stride;
    tensor->row_axes = other->row_axes;
}

// The same for a tensor of another shape. False if none of its axes begins where the rows do.
bool tensor_lay_over_reshaped(Tensor *tensor, const Tensor *other);

// Either may have a row stride. They have the same dtype and count.
void tensor_copy_rows(const Tensor *to, const Tensor *from);

bool tensor_same_dims(const Tensor *a, const Tensor *b);

// Whether the two could be the same tensor: dtypes and ranks are equal, and no dimension differs.
static inline bool tensors_agree(const Tensor *a, const Tensor *b) {
    bool agree = a->dtype == b->dtype && a->rank == b->rank;
    for (int i = 0; agree && i < a->rank; i++) {
        agree = !dims_differ(a->dims[i], b->dims[i]);
    }
    return agree;
}

// Row-major strides, in elements.
void dims_strides(const int64_t *dims, int rank, int64_t *out_strides);

// Why no tensor can have these dimensions, or NULL. In a valid shape, every product of dimensions
// and the element size fits an int64, even when another dimension is 0.
const char *dims_fault(DType dtype, int rank, const int64_t *dims);

Label dims_label(const int64_t *dims, int rank);                // (2, ?)
Label tensor_label(const Tensor *tensor);                       // Tensor[(2, ?), float32]
Label position_label(const Tensor *tensor, int64_t flat_index); // [1, 0]
