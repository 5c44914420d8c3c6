#include "assembler/onnx/file/sparse.h"

// An element's index is its place in the flattened tensor, or a row of coordinates. -1 if it is
// outside.
static int64_t place_of(const Tensor *dense, const Tensor *indices, int64_t element) {
    int axes = indices->rank == 1 ? 1 : dense->rank;
    int64_t place = 0;
    for (int i = 0; i < axes; i++) {
        int64_t size = indices->rank == 1 ? dense->count : dense->dims[i];
        int64_t index = element_as_int(indices->data, indices->dtype, element * axes + i);
        if (index < 0 || index >= size) {
            return -1;
        }
        place = place * size + index;
    }
    return place;
}

static bool scatter(const Tensor *dense, const Tensor *values, const Tensor *indices) {
    size_t size = dtype_size(dense->dtype);
    memset(dense->data, 0, tensor_bytes(dense));
    bool done = true;
    for (int64_t i = 0; done && i < values->count; i++) {
        int64_t place = place_of(dense, indices, i);
        done = place >= 0;
        if (done) {
            memcpy((char *)dense->data + (size_t)place * size,
                   (char *)values->data + (size_t)i * size, size);
        }
    }
    return done;
}

TensorObject *densify(const TensorProto *proto, const Tensor *values, const Tensor *indices) {
    Reader *reader = proto->reader;
    int rank = (int)proto->dims.count;
    bool fits = dtype_in(indices->dtype, INTEGERS) && indices->rank && indices->rank <= 2 &&
                indices->dims[0] == values->count &&
                (indices->rank == 1 || indices->dims[1] == rank);
    TensorObject *dense = tensor_create(reader->context, values->dtype, rank, proto->dims.items);
    if (dense && !((fits || !values->count) && scatter(&dense->tensor, values, indices))) {
        tensor_release(dense);
        reader_report(reader, "is damaged: the indices of the sparse tensor \"%s\" do not fit it",
                      proto->name);
        return NULL;
    }
    return dense;
}
