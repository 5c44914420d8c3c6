// The strided-copy engine: describe where elements lie as views, and copy one view to another.
#pragma once

#include "vm/core/context.h"
#include "vm/core/copy.h"
#include "vm/value/tensor.h"

// Room to split every axis of a tensor in two.
enum { MAX_VIEW_RANK = 2 * MAX_RANK };

typedef struct ViewAxis {
    int64_t size;
    int64_t stride; // in bytes; may be negative, or 0 to repeat
} ViewAxis;

typedef struct View {
    char *data; // the element at index 0 of every axis
    int64_t element_size;
    int rank;
    ViewAxis axes[MAX_VIEW_RANK];
} View;

// A tensor's elements, in its own shape or in another of the same size.
View view_of(const Tensor *tensor);
View view_reshaped(const Tensor *tensor, const int64_t *dims, int rank);

// A tensor repeated to a shape that it broadcasts to.
View view_broadcast(const Tensor *tensor, const int64_t *dims, int rank);

// Axis i of the result is the view's axis order[i].
View view_permuted(const View *view, const int *order);

// Keeps `count` positions of an axis: begin, begin + step and so on. They must all exist.
void view_slice(View *view, int axis, int64_t begin, int64_t count, int64_t step);

// The same with a step of 1, as a new view.
View view_part(const View *view, int axis, int64_t begin, int64_t count);

// Gives a view that is not empty another shape. False if strides cannot describe that.
bool view_reshape(View *view, const int64_t *dims, int rank);

void view_insert(View *view, int position, ViewAxis axis);

// These run on all threads, and fail only when told to stop.

// The views have the same sizes and no element in common.
bool view_copy(Context *context, const View *to, const View *from);

// Copies to and from dense, row-major memory.
bool view_pack(Context *context, void *to, const View *from);
bool view_unpack(Context *context, const View *to, const void *from);

bool view_fill(Context *context, const View *to, const void *element);
bool fill_tensor(Context *context, const Tensor *tensor, const void *element);
bool fill_zeros(Context *context, const Tensor *tensor);

// memcpy for sizes that may be large, or 0.
bool copy_bytes(Context *context, void *to, const void *from, int64_t size);

// Writes `tensor` transposed: axis i of the result is the tensor's axis order[i].
bool copy_transposed(Context *context, void *to, const Tensor *tensor, const int *order);

// Fills `to` with the first positions of each axis of `from`.
bool copy_corner(Context *context, const Tensor *to, const Tensor *from);
