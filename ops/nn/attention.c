#include "ops/nn/attention.h"

#include <math.h>

#include "ops/table.h"

static bool count_heads(const OpCall *call, int64_t key_heads, int64_t *out_heads) {
    int64_t heads = call->in[ATTENTION_QUERY].dims[1];
    if (attr_is_set(call, "repeats")) {
        *out_heads = dim_multiply(key_heads, attr_int(call, "repeats"));
        return true;
    }
    *out_heads = heads;
    return !dim_is_known(heads) || !dim_is_known(key_heads) ||
           (key_heads ? heads % key_heads : heads) == 0 ||
           op_fail(call,
                   "expected the key's heads to divide the query's %" PRId64 ", but found %" PRId64,
                   heads, key_heads);
}

// The shape of the scores, once they are masked.
static bool find_scores(const OpCall *call, const Shape *key_batch, Shape *out_scores) {
    const int64_t *query = call->in[ATTENTION_QUERY].dims;
    int64_t keys[] = {key_batch->dims[0], 0, 1, call->in[ATTENTION_KEY].dims[2]};
    *out_scores = (Shape){4, {query[0], query[1], query[2], 1}};
    bool done =
        count_heads(call, key_batch->dims[1], &keys[1]) && op_broadcast(call, out_scores, keys, 4);
    for (int i = ATTENTION_MASK; done && i < call->in_count; i++) {
        done = op_expect_rank(call, i, 0, 4) &&
               op_broadcast(call, out_scores, call->in[i].dims, call->in[i].rank);
    }
    return done;
}

bool attention_geometry(const OpCall *call, Attention *out_attention) {
    for (int i = ATTENTION_QUERY; i <= ATTENTION_VALUE; i++) {
        if (!op_expect_rank(call, i, 4, 4)) {
            return false;
        }
    }
    const int64_t *key = call->in[ATTENTION_KEY].dims;
    const int64_t *value = call->in[ATTENTION_VALUE].dims;
    Shape key_batch = {2, {key[0], key[1]}};
    Shape scores;
    if (!op_broadcast(call, &key_batch, value, 2) || !find_scores(call, &key_batch, &scores)) {
        return false;
    }
    *out_attention = (Attention){.batch = scores.dims[0],
                                 .heads = scores.dims[1],
                                 .key_heads = key_batch.dims[1],
                                 .queries = scores.dims[2],
                                 .keys = scores.dims[3],
                                 .depth = call->in[ATTENTION_QUERY].dims[3],
                                 .value_depth = value[3],
                                 .scale = attr_real(call, "scale"),
                                 .fill = attr_real(call, "fill"),
                                 .zeroes_nan = attr_bool(call, "zero_nan")};
    return op_expect_dim(call, "the key's depth", out_attention->depth, key[3]) &&
           op_expect_dim(call, "the value's length", out_attention->keys, value[2]);
}

static bool attention_shape(OpCall *call) {
    Attention a;
    return attention_geometry(call, &a) &&
           op_yield(call, call->in[0].dtype,
                    &(Shape){4, {a.batch, a.heads, a.queries, a.value_depth}});
}

// `*running` may be where an operand was copied from.
static bool apply(const OpCall *call, const char *name, const Tensor *in, int count,
                  const NamedAttr *attrs, Tensor *running) {
    *running = (Tensor){0};
    return op_apply(call, op_find(&OP_TABLE, name), in, count, attrs, running);
}

#define TENSORS(...) (const Tensor[]){__VA_ARGS__}, LIST_LENGTH(Tensor, __VA_ARGS__)

static Tensor scalar_in(uint64_t *storage, DType dtype, double value) {
    element_set_real(storage, dtype, 0, value);
    return tensor_view(dtype, 0, NULL, storage);
}

static bool find_weights(const OpCall *call, const Attention *attention, const Tensor *in,
                         Tensor *weights) {
    uint64_t storage[2];
    Tensor scale = scalar_in(&storage[0], in[0].dtype, attention->scale);
    Tensor fill = scalar_in(&storage[1], in[0].dtype, attention->fill);
    if (!apply(call, "matmul", TENSORS(in[ATTENTION_QUERY], in[ATTENTION_KEY]),
               NAMED({"transpose_b", BOOL_VALUE(true)}), weights) ||
        !apply(call, "multiply", TENSORS(*weights, scale), NULL, weights) ||
        (call->in_count > ATTENTION_KEEP &&
         !apply(call, "where", TENSORS(call->in[ATTENTION_KEEP], *weights, fill), NULL, weights)) ||
        (call->in_count > ATTENTION_MASK &&
         !apply(call, "add", TENSORS(*weights, in[ATTENTION_MASK]), NULL, weights)) ||
        !apply(call, "nn.softmax", TENSORS(*weights), NULL, weights)) {
        return false;
    }
    for (int64_t i = 0; attention->zeroes_nan && i < weights->count; i++) {
        if (isnan(element_as_real(weights->data, weights->dtype, i))) {
            element_set_real(weights->data, weights->dtype, i, 0);
        }
    }
    return true;
}

// One head stands for all, if every operand has only one.
static bool spread_into_result(const OpCall *call, Tensor *result) {
    return apply(call, "broadcast_to_like", TENSORS(*result, call->out[0]), NULL, result) &&
           op_convert_into(call, result, &call->out[0]);
}

// The plain path is the definition, in other operators, on float32 at least.
static bool attention_kernel(OpCall *call) {
    Attention attention;
    if (!attention_geometry(call, &attention)) {
        return false;
    }
    DType dtype = call->out[0].dtype == DTYPE_FLOAT64 ? DTYPE_FLOAT64 : DTYPE_FLOAT32;
    const NamedAttr *each_head = NAMED(
        {"repeats", INT_VALUE(attention.heads / attention.key_heads)}, {"axis", INT_VALUE(1)});
    Tensor in[ATTENTION_MASK + 1] = {0};
    for (int i = 0; i < min_int(call->in_count, COUNT_OF(in)); i++) {
        bool is_shared = (i == ATTENTION_KEY || i == ATTENTION_VALUE) &&
                         call->in[i].dims[1] != attention.heads && call->in[i].dims[1] != 1;
        if (!op_convert(call, &call->in[i], dtype, &in[i]) ||
            (is_shared && !apply(call, "repeat", TENSORS(in[i]), each_head, &in[i]))) {
            return false;
        }
    }
    Tensor result;
    return find_weights(call, &attention, in, &result) &&
           apply(call, "matmul", TENSORS(result, in[ATTENTION_VALUE]), NULL, &result) &&
           spread_into_result(call, &result);
}

double attention_flops(const Attention *attention) {
    const Attention *a = attention;
    return 2 * (double)(a->batch * a->heads * a->queries) * (double)a->keys *
           (double)(a->depth + a->value_depth);
}

static double count_flops(const OpCall *call) {
    Attention attention;
    return attention_geometry(call, &attention) ? attention_flops(&attention) : 0;
}

const Op attention_ops[] = {
    {"nn.attention",
     "For each head, softmax(query x key' * scale + mask) x value, on (batch, heads, length, "
     "depth); scores become fill where keep is false.",
     OPERANDS({"query", FLOATS}, {"key", FLOATS, OPERAND_LIKE_FIRST},
              {"value", FLOATS, OPERAND_LIKE_FIRST},
              {"mask", FLOATS, OPERAND_LIKE_FIRST | OPERAND_OPTIONAL},
              {"keep", 1 << DTYPE_BOOL, OPERAND_OPTIONAL}),
     ATTRS(REAL_ATTR("scale", 1), BOOL_ATTR("zero_nan", false),
           OPTIONAL_ATTR("repeats", ATTR_INT, ATTR_POSITIVE), REAL_ATTR("fill", -INFINITY)),
     attention_shape, attention_kernel, .traits = OP_IS_INTERNAL, .flops = count_flops,
     .id = OP_ATTENTION},
    {0},
};
