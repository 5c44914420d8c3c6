// Finds numbers or strings among sorted keys.
#include <math.h>

#include "vm/op/authoring.h"
#include "vm/value/real_order.h"
#include "vm/value/string_tensor.h"

static bool lookup_shape(OpCall *call) {
    int has_width = call->in[0].dtype == DTYPE_UTF8;
    Shape shape = tensor_shape(&call->in[0]);
    shape.rank -= has_width;
    return op_expect_rank(call, 1, 1 + has_width, 1 + has_width) &&
           op_yield(call, DTYPE_INT64, &shape);
}

static int compare_with_key(const Tensor *data, int64_t index, const Tensor *keys, int64_t key) {
    if (data->dtype == DTYPE_UTF8) {
        return string_compare(string_at(data, index), string_at(keys, key));
    }
    if (data->dtype == DTYPE_INT64) {
        int64_t a = ((const int64_t *)data->data)[index];
        int64_t b = ((const int64_t *)keys->data)[key];
        return (a > b) - (a < b);
    }
    return compare_reals(&((const double *)data->data)[index], &((const double *)keys->data)[key]);
}

static void look_up_range(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const OpCall *call = data;
    const Tensor *keys = &call->in[1];
    for (int64_t i = begin; i < end; i++) {
        int64_t found = keys->dims[0];
        for (int64_t low = 0, high = found; low < high;) {
            int64_t middle = low + (high - low) / 2;
            int order = compare_with_key(&call->in[0], i, keys, middle);
            found = order ? found : middle;
            low = order >= 0 ? middle + 1 : low;
            high = order <= 0 ? middle : high;
        }
        ((int64_t *)call->out[0].data)[i] = found;
    }
}

static bool lookup_kernel(OpCall *call) {
    const Tensor *in = call->in;
    double cost = 10 + (in[0].dtype == DTYPE_UTF8
                            ? (double)strings_width(&in[0]) + (double)strings_width(&in[1])
                            : 0);
    return parallel_for(call->context, call->out[0].count, cost * log2((double)in[1].dims[0] + 2),
                        look_up_range, call);
}

enum { KEYS = 1 << DTYPE_INT64 | 1 << DTYPE_FLOAT64 | STRINGS };

const Op lookup_ops[] = {
    {"ml.lookup",
     "Where each element is among `keys`, or else their number. They ascend, with NaN first, which "
     "matches NaN.",
     OPERANDS({ "data", KEYS },
              {
                  "keys", KEYS
                  , OPERAND_LIKE_FIRST
              }),
     NULL, lookup_shape, lookup_kernel, .traits = OP_IS_INTERNAL},
    {0},
};
