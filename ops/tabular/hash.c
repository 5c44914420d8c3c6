// Appleby's MurmurHash3 of 32 bits, with which scikit-learn hashes features.
#include "vm/op/authoring.h"
#include "vm/value/string_tensor.h"

static uint32_t rotate_left(uint32_t word, int bits) { return word << bits | word >> (32 - bits); }

static uint32_t murmur3(String key, uint32_t hash) {
    for (size_t at = 0; at < key.size; at += sizeof(uint32_t)) {
        bool is_whole = key.size - at >= sizeof(uint32_t);
        uint32_t word = 0;
        memcpy(&word, key.bytes + at, is_whole ? sizeof word : key.size - at);
        hash ^= rotate_left(word * 0xcc9e2d51, 15) * 0x1b873593;
        hash = is_whole ? rotate_left(hash, 13) * 5 + 0xe6546b64 : hash;
    }
    hash ^= (uint32_t)key.size;
    hash = (hash ^ hash >> 16) * 0x85ebca6b;
    hash = (hash ^ hash >> 13) * 0xc2b2ae35;
    return hash ^ hash >> 16;
}

static bool murmur3_shape(OpCall *call) {
    Shape shape = tensor_shape(&call->in[0]);
    shape.rank -= call->in[0].dtype == DTYPE_UTF8;
    return op_yield(call, DTYPE_UINT32, &shape);
}

static void hash_range(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const OpCall *call = data;
    const Tensor *keys = &call->in[0];
    size_t size = dtype_size(keys->dtype);
    uint32_t seed = (uint32_t)attr_int(call, "seed");
    for (int64_t i = begin; i < end; i++) {
        String key = keys->dtype == DTYPE_UTF8
                         ? string_at(keys, i)
                         : (String){(const char *)keys->data + (size_t)i * size, size};
        ((uint32_t *)call->out[0].data)[i] = murmur3(key, seed);
    }
}

static bool murmur3_kernel(OpCall *call) {
    int64_t count = call->out[0].count;
    return parallel_for(call->context, count,
                        10 + (double)tensor_bytes(&call->in[0]) / (double)count, hash_range, call);
}

const Op hash_ops[] = {
    {"ml.murmur3", "The 32-bit MurmurHash3 of each string, or of each number's bytes.",
     OPERANDS({"data", NUMBERS | STRINGS}), ATTRS(INT_ATTR("seed", ATTR_WIDE, 0)), murmur3_shape,
     murmur3_kernel, .traits = OP_IS_INTERNAL},
    {0},
};
