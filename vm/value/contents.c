#include "vm/value/contents.h"

#include <string.h>
#include <xxhash.h>

bool tensors_equal(const Tensor *a, const Tensor *b) {
    return a->dtype == b->dtype && tensor_same_dims(a, b) &&
           (!a->count || memcmp(a->data, b->data, tensor_bytes(a)) == 0);
}

uint64_t tensor_fingerprint(const Tensor *tensor) {
    uint64_t of_type = XXH3_64bits_withSeed(
        tensor->dims, (size_t)tensor->rank * sizeof *tensor->dims, tensor->dtype);
    return XXH3_64bits_withSeed(tensor->data, tensor_bytes(tensor), of_type);
}
