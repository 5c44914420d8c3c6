#include "vm/value/tensor.h"

#include <inttypes.h>
#include <string.h>

static int64_t saturate(bool overflowed, bool negative, int64_t exact) {
    if (overflowed) {
        return negative ? DIM_LOWEST_NUMBER : DIM_TOO_LARGE;
    }
    return max_int(exact, DIM_LOWEST_NUMBER);
}

int64_t dim_add(int64_t a, int64_t b) {
    if (a == 0 || b == 0) {
        return a == 0 ? b : a;
    }
    if (!dim_is_known(a) || !dim_is_known(b)) {
        return DIM_ANY;
    }
    int64_t sum;
    bool overflowed = __builtin_add_overflow(a, b, &sum);
    return a == DIM_TOO_LARGE || b == DIM_TOO_LARGE ? DIM_TOO_LARGE
                                                    : saturate(overflowed, a < 0, sum);
}

int64_t dim_subtract(int64_t a, int64_t b) {
    return dim_is_known(b) ? dim_add(a, max_int(-b, DIM_LOWEST_NUMBER)) : DIM_ANY;
}

int64_t dim_multiply(int64_t a, int64_t b) {
    if (a == 0 || b == 0) {
        return 0;
    }
    if (a == 1 || b == 1) {
        return a == 1 ? b : a;
    }
    if (!dim_is_known(a) || !dim_is_known(b)) {
        return DIM_ANY;
    }
    int64_t product;
    bool overflowed = __builtin_mul_overflow(a, b, &product);
    return saturate(overflowed, (a < 0) != (b < 0), product);
}

int64_t dim_divide(int64_t a, int64_t positive_divisor) {
    if (positive_divisor == 1 || a == DIM_TOO_LARGE) {
        return a;
    }
    if (!dim_is_known(a) || !dim_is_known(positive_divisor)) {
        return DIM_ANY;
    }
    return a / positive_divisor - (a % positive_divisor < 0);
}

int64_t dims_product(const int64_t *dims, int count) {
    int64_t product = 1;
    for (int i = 0; i < count; i++) {
        product = dim_multiply(product, dims[i]);
    }
    return product;
}

void shape_extend(Shape *shape, const int64_t *dims, int count) {
    for (int i = 0; i < count; i++) {
        shape_push(shape, dims[i]);
    }
}

Tensor tensor_view(DType dtype, int rank, const int64_t *dims, void *data) {
    int64_t count = 1;
    for (int i = 0; i < rank && count != DIM_ANY; i++) {
        if (!dim_is_known(dims[i])) {
            count = DIM_ANY;
        } else if (__builtin_mul_overflow(count, dims[i], &count)) {
            count = DIM_TOO_LARGE;
        }
    }
    return (Tensor){.dtype = dtype, .rank = rank, .dims = dims, .count = count, .data = data};
}

Shape tensor_shape(const Tensor *tensor) {
    Shape shape = {0};
    shape_extend(&shape, tensor->dims, tensor->rank);
    return shape;
}

bool tensor_lay_over_reshaped(Tensor *tensor, const Tensor *other) {
    tensor->data = other->data;
    if (!other->row_stride || !other->count) {
        return true;
    }
    int64_t wanted = tensor_row_length(other);
    int64_t length = 1;
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        length *= tensor->dims[axis];
        if (length == wanted) {
            tensor->row_stride = other->row_stride;
            tensor->row_axes = tensor->rank - 1 - axis;
            return true;
        }
    }
    return false;
}

// A place among a tensor's elements. Its sizes are in bytes.
typedef struct RowCursor {
    char *row;
    size_t offset;
    size_t length;
    size_t stride;
} RowCursor;

static RowCursor first_row(const Tensor *tensor) {
    size_t size = dtype_size(tensor->dtype);
    return (RowCursor){tensor->data, 0, (size_t)tensor_row_length(tensor) * size,
                       (size_t)tensor->row_stride * size};
}

// Gives the place, which is in the next row if this one is used up.
static char *settle(RowCursor *cursor) {
    if (cursor->offset == cursor->length) {
        cursor->row += cursor->stride;
        cursor->offset = 0;
    }
    return cursor->row + cursor->offset;
}

void tensor_copy_rows(const Tensor *to, const Tensor *from) {
    RowCursor target = first_row(to);
    RowCursor source = first_row(from);
    for (size_t left = tensor_bytes(from), run; left; left -= run) {
        char *target_bytes = settle(&target);
        const char *source_bytes = settle(&source);
        run = (size_t)min_int(target.length - target.offset, source.length - source.offset);
        memcpy(target_bytes, source_bytes, run);
        target.offset += run;
        source.offset += run;
    }
}

bool tensor_same_dims(const Tensor *a, const Tensor *b) {
    bool same = a->rank == b->rank;
    for (int i = 0; same && i < a->rank; i++) {
        same = a->dims[i] == b->dims[i];
    }
    return same;
}

void dims_strides(const int64_t *dims, int rank, int64_t *out_strides) {
    int64_t stride = 1;
    for (int i = rank - 1; i >= 0; i--) {
        out_strides[i] = stride;
        stride *= dims[i];
    }
}

const char *dims_fault(DType dtype, int rank, const int64_t *dims) {
    if (rank > MAX_RANK) {
        return "has more dimensions than the rank limit of 16";
    }
    _Static_assert(MAX_RANK == 16, "the message above gives the limit");
    if (dtype == DTYPE_UTF8 && (rank == 0 || dims[rank - 1] == 0)) {
        return "has no last axis to hold the bytes of its strings";
    }
    int64_t bytes = (int64_t)dtype_size(dtype);
    for (int i = 0; i < rank; i++) {
        if (dim_is_known(dims[i]) && dims[i] < 0) {
            return "has a negative dimension";
        }
        if (dims[i] > 0 &&
            (__builtin_mul_overflow(bytes, dims[i], &bytes) || bytes == DIM_TOO_LARGE)) {
            return "is too large: its size in bytes overflows 64 bits";
        }
    }
    return NULL;
}

Label dims_label(const int64_t *dims, int rank) {
    Label label = {"("};
    for (int i = 0; i < rank && i < MAX_RANK; i++) {
        const char *separator = i ? ", " : "";
        if (dim_is_known(dims[i])) {
            label_append(&label, "%s%" PRId64, separator, dims[i]);
        } else {
            label_append(&label, "%s?", separator);
        }
    }
    label_append(&label, rank > MAX_RANK ? ", ...)" : ")");
    return label;
}

Label tensor_label(const Tensor *tensor) {
    Label label = {""};
    if (tensor->rank == 0) {
        label_append(&label, "%s", dtype_name(tensor->dtype));
    } else {
        label_append(&label, "Tensor[%s, %s]", dims_label(tensor->dims, tensor->rank).text,
                     dtype_name(tensor->dtype));
    }
    return label;
}

Label position_label(const Tensor *tensor, int64_t flat_index) {
    int64_t strides[MAX_RANK];
    dims_strides(tensor->dims, tensor->rank, strides);
    Label label = {"["};
    for (int i = 0; i < tensor->rank; i++) {
        label_append(&label, "%s%" PRId64, i ? ", " : "",
                     flat_index / strides[i] % tensor->dims[i]);
    }
    label_append(&label, tensor->rank ? "]" : "0]");
    return label;
}
