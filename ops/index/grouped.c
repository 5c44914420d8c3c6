// Products in which indices choose each row's matrix, as in a mixture of experts. The rows are
// sorted by their choices, so that each matrix is read once and never copied.
#include "ops/index/offsets.h"
#include "ops/table.h"

enum { ROWS, MATRICES, CHOICES };

static bool grouped_shape(OpCall *call) {
    const Tensor *in = call->in;
    bool transposes = attr_bool(call, "transpose_b");
    return op_expect_rank(call, ROWS, 2, 2) && op_expect_rank(call, MATRICES, 3, 3) &&
           op_expect_rank(call, CHOICES, 2, 2) &&
           op_expect_dim(call, "the matrices' depth", in[ROWS].dims[1],
                         in[MATRICES].dims[1 + transposes]) &&
           op_expect_dim(call, "the number of rows of indices", in[ROWS].dims[0],
                         in[CHOICES].dims[0]) &&
           op_yield(call, in[ROWS].dtype,
                    &(Shape){3,
                             {dim_merge(in[ROWS].dims[0], in[CHOICES].dims[0]), in[CHOICES].dims[1],
                              in[MATRICES].dims[2 - transposes]}});
}

static bool apply(const OpCall *call, const char *name, const Tensor *in, int count,
                  const NamedAttr *attrs, Tensor *result) {
    return op_apply(call, op_find(&OP_TABLE, name), in, count, attrs, result);
}

// Multiplies the rows of `count` choices of one group, and puts the results in their places.
static bool multiply_group(const OpCall *call, int64_t group, const int64_t *places,
                           int64_t count) {
    const Tensor *matrices = &call->in[MATRICES];
    if (group < 0 || group >= matrices->dims[0]) {
        return op_fail(call, "expected an index of one of %" PRId64 " matrices, but found %" PRId64,
                       matrices->dims[0], group);
    }
    int64_t *rows = op_scratch(call, count, sizeof *rows);
    for (int64_t i = 0; rows && i < count; i++) {
        rows[i] = places[i] / call->in[CHOICES].dims[1];
    }
    Tensor factors[2] = {{0}, tensor_view(matrices->dtype, 2, matrices->dims + 1, matrices->data)};
    if (matrices->count) {
        factors[1].data = (char *)matrices->data + (size_t)group * tensor_bytes(&factors[1]);
    }
    Tensor product = {0};
    bool done =
        rows &&
        apply(call, "take", (Tensor[]){call->in[ROWS], tensor_view(DTYPE_INT64, 1, &count, rows)},
              2, NAMED({"axis", INT_VALUE(0)}), &factors[0]) &&
        apply(call, "matmul", factors, 2, NAMED({"transpose_b", *attr_get(call, "transpose_b")}),
              &product);
    size_t size = (size_t)call->out[0].dims[2] * dtype_size(matrices->dtype);
    for (int64_t i = 0; done && i < count; i++) {
        memcpy((char *)call->out[0].data + (size_t)places[i] * size,
               (char *)product.data + (size_t)i * size, size);
    }
    return done && context_poll(call->context);
}

static bool grouped_kernel(OpCall *call) {
    Tensor choices;
    Tensor order = {0};
    if (!op_convert(call, &call->in[CHOICES], DTYPE_INT64, &choices)) {
        return false;
    }
    const int64_t *groups = choices.data;
    Tensor flat = tensor_view(DTYPE_INT64, 1, &choices.count, choices.data);
    bool done =
        apply(call, "argsort", &flat, 1, NAMED({"dtype", DTYPE_VALUE(DTYPE_INT64)}), &order);
    const int64_t *places = order.data;
    for (int64_t begin = 0, end = 0; done && begin < choices.count; begin = end) {
        while (end < choices.count && groups[places[end]] == groups[places[begin]]) {
            end++;
        }
        Arena mark = call->context->scratch;
        done = multiply_group(call, groups[places[begin]], places + begin, end - begin);
        arena_rewind(&call->context->scratch, mark);
    }
    return done;
}

const Op grouped_ops[] = {
    {"grouped_matmul",
     "Multiplies each row by each of the matrices that its row of indices chooses.",
     OPERANDS({"rows", FLOATS}, {"matrices", FLOATS, OPERAND_LIKE_FIRST}, {"indices", INTEGERS}),
     ATTRS(BOOL_ATTR("transpose_b", false)), grouped_shape, grouped_kernel,
     .traits = OP_IS_INTERNAL},
    {0},
};
