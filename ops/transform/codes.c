// Small unsigned codes, packed into a stream of bits along the last axis.
//
// A group of codes is the digits of one number, lowest first, and those numbers follow one another
// from the lowest bit of a row's first word.
#include "ops/transform/results.h"

// So many groups fill whole bytes, whatever their width.
enum { GROUPS_PER_CHUNK = 8, MAX_RADIX = 256 };

typedef struct Coding {
    uint64_t radix;
    int64_t group_size;
    int width;     // of a group, in bits
    int64_t count; // of codes in a row
    int64_t row_bytes;
    int64_t chunks; // in a row
    uint8_t *codes;
    uint8_t *bytes;
    bool packs;
    atomic_bool is_out_of_range;
} Coding;

static bool read_coding(const OpCall *call, Coding *coding) {
    int64_t radix = attr_int(call, "radix");
    int64_t group_size = attr_int(call, "group_size");
    int64_t limit = 1;
    bool fits = radix >= 2 && radix <= MAX_RADIX;
    for (int64_t i = 0; fits && i < group_size; i++) {
        fits = !__builtin_mul_overflow(limit, radix, &limit);
    }
    if (!fits) {
        return op_fail(call,
                       "expected a radix from 2 to %d and groups that fit 63 bits, but found "
                       "%" PRId64 " digits of radix %" PRId64,
                       MAX_RADIX, group_size, radix);
    }
    coding->radix = (uint64_t)radix;
    coding->group_size = group_size;
    coding->width = 64 - __builtin_clzll((uint64_t)limit - 1);
    return op_expect_rank(call, 0, 1, MAX_RANK);
}

static int64_t word_count(const Coding *coding, int64_t count, DType dtype) {
    if (!dim_is_known(count)) {
        return DIM_ANY;
    }
    int64_t bits = dim_multiply(ceil_divide(count, coding->group_size), coding->width);
    return bits == DIM_TOO_LARGE ? bits : ceil_divide(bits, 8 * (int64_t)dtype_size(dtype));
}

static bool pack_group(const Coding *coding, const uint8_t *codes, int64_t count, uint8_t *bytes,
                       int64_t bit) {
    uint64_t number = 0;
    bool fits = true;
    for (int64_t i = count; i-- > 0;) {
        fits &= codes[i] < coding->radix;
        number = number * coding->radix + codes[i];
    }
    for (int i = 0; i < coding->width; i++, bit++) {
        bytes[bit / 8] |= (uint8_t)((number >> i & 1) << bit % 8);
    }
    return fits;
}

static void unpack_group(const Coding *coding, uint8_t *codes, int64_t count, const uint8_t *bytes,
                         int64_t bit) {
    uint64_t number = 0;
    for (int i = 0; i < coding->width; i++, bit++) {
        number |= (uint64_t)(bytes[bit / 8] >> bit % 8 & 1) << i;
    }
    for (int64_t i = 0; i < count; i++, number /= coding->radix) {
        codes[i] = (uint8_t)(number % coding->radix);
    }
}

static void convert_chunks(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    Coding *coding = data;
    for (int64_t chunk = begin; chunk < end; chunk++) {
        uint8_t *codes = coding->codes + chunk / coding->chunks * coding->count;
        uint8_t *bytes = coding->bytes + chunk / coding->chunks * coding->row_bytes;
        int64_t first = chunk % coding->chunks * GROUPS_PER_CHUNK;
        for (int64_t group = first; group < first + GROUPS_PER_CHUNK; group++) {
            int64_t at = group * coding->group_size;
            int64_t count = min_int(coding->group_size, coding->count - at);
            if (count > 0 && !coding->packs) {
                unpack_group(coding, codes + at, count, bytes, group * coding->width);
            } else if (count > 0 &&
                       !pack_group(coding, codes + at, count, bytes, group * coding->width)) {
                coding->is_out_of_range = true;
            }
        }
    }
}

static bool convert(const OpCall *call, const Tensor *codes, const Tensor *words, bool packs) {
    Coding coding = {.count = codes->dims[codes->rank - 1],
                     .row_bytes = words->dims[words->rank - 1] * element_size(words),
                     .codes = codes->data,
                     .bytes = words->data,
                     .packs = packs};
    if (!read_coding(call, &coding)) {
        return false;
    }
    coding.chunks = ceil_divide(coding.count, GROUPS_PER_CHUNK * coding.group_size);
    double cost = GROUPS_PER_CHUNK * (double)(3 * coding.width + 20 * coding.group_size);
    return parallel_for(call->context, codes->count / coding.count * coding.chunks, cost,
                        convert_chunks, &coding) &&
           (!coding.is_out_of_range ||
            op_fail(call, "expected codes below the radix %" PRIu64 ", but found a larger one",
                    coding.radix));
}

enum { CODES = 1 << DTYPE_UINT8, WORDS = CODES | 1 << DTYPE_UINT32 };

static bool pack_shape(OpCall *call) {
    Coding coding = {0};
    DType dtype = attr_dtype(call, "dtype", DTYPE_UINT8);
    if (!dtype_in(dtype, WORDS)) {
        return op_fail(call, "expected words of uint8 or uint32, but found %s", dtype_name(dtype));
    }
    if (!read_coding(call, &coding)) {
        return false;
    }
    Shape shape = tensor_shape(&call->in[0]);
    shape.dims[shape.rank - 1] = word_count(&coding, shape.dims[shape.rank - 1], dtype);
    return op_yield(call, dtype, &shape);
}

static bool pack_kernel(OpCall *call) {
    return fill_result(call, (Element){0}) && convert(call, &call->in[0], &call->out[0], true);
}

static bool unpack_shape(OpCall *call) {
    Coding coding = {0};
    int64_t count;
    if (!read_coding(call, &coding) || !read_integer(call, "count", 1, &count)) {
        return false;
    }
    Shape shape = tensor_shape(&call->in[0]);
    int64_t words = shape.dims[shape.rank - 1];
    shape.dims[shape.rank - 1] = count;
    return op_yield(call, DTYPE_UINT8, &shape) &&
           op_expect_dim(call, "the number of words in a row",
                         word_count(&coding, count, call->in[0].dtype), words);
}

static bool unpack_kernel(OpCall *call) {
    return convert(call, &call->out[0], &call->in[0], false);
}

#define CODING_ATTRS INT_ATTR("radix", ATTR_POSITIVE, 2), INT_ATTR("group_size", ATTR_POSITIVE, 1)

const Op codes_ops[] = {
    {"pack_codes",
     "Packs each group of digits along the last axis into as few bits as hold it, lowest first.",
     OPERANDS({"codes", CODES}), ATTRS(CODING_ATTRS, OPTIONAL_ATTR("dtype", ATTR_DTYPE, 0)),
     pack_shape, pack_kernel, .traits = OP_IS_INTERNAL},
    {"unpack_codes", "Undoes pack_codes, for rows of so many codes.",
     OPERANDS({"words", WORDS}, {"count", INTEGERS}), ATTRS(CODING_ATTRS), unpack_shape,
     unpack_kernel, .traits = OP_IS_INTERNAL},
    {0},
};
