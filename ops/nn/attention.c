#include "ops/nn/attention.h"

#include <math.h>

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
    for (int i = ATTENTION_MASK; done && i < min_int(call->in_count, ATTENTION_OFFSETS); i++) {
        done = op_expect_rank(call, i, 0, 4) &&
               op_broadcast(call, out_scores, call->in[i].dims, call->in[i].rank);
    }
    return done;
}

static bool check_sequence_operands(const OpCall *call, int64_t batch) {
    for (int i = ATTENTION_OFFSETS; i < call->in_count; i++) {
        int64_t count = call->in[i].count;
        if (!op_expect_rank(call, i, 0, 1) ||
            (count != 1 &&
             !op_expect_dim(call, "the number of offsets or lengths", batch, count))) {
            return false;
        }
    }
    return true;
}

static int64_t read_window(const OpCall *call, const char *name) {
    return attr_is_set(call, name) ? min_int(attr_int(call, name), WIDEST_WINDOW) : WIDEST_WINDOW;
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
                                 .softcap = attr_real(call, "softcap"),
                                 .fill = attr_real(call, "fill"),
                                 .left_window = read_window(call, "left_window"),
                                 .right_window = read_window(call, "right_window"),
                                 .zeroes_nan = attr_bool(call, "zero_nan"),
                                 .skips_masked = attr_bool(call, "skip_masked")};
    return check_sequence_operands(call, out_attention->batch) &&
           op_expect_dim(call, "the key's depth", out_attention->depth, key[3]) &&
           op_expect_dim(call, "the value's length", out_attention->keys, value[2]);
}

static bool attention_shape(OpCall *call) {
    Attention a;
    return attention_geometry(call, &a) &&
           op_yield(call, call->in[0].dtype,
                    &(Shape){4, {a.batch, a.heads, a.queries, a.value_depth}});
}

typedef struct PlainJob {
    AttentionInputs inputs;
    Tensor out;
    double *scratch;
} PlainJob;

static void define_rows(void *data, int64_t begin, int64_t end, int worker) {
    const PlainJob *job = data;
    const Attention *a = &job->inputs.attention;
    size_t row_size = (size_t)a->value_depth * dtype_size(job->out.dtype);
    for (int64_t i = begin; i < end; i++) {
        AttentionRow row = {i / a->queries / a->heads, i / a->queries % a->heads, i % a->queries};
        attention_define_row(&job->inputs, row, job->scratch + worker * attention_scratch_count(a),
                             (char *)job->out.data + (size_t)i * row_size);
    }
}

static bool attention_kernel(OpCall *call) {
    PlainJob job;
    Attention *a = &job.inputs.attention;
    DType dtype = call->out[0].dtype == DTYPE_FLOAT64 ? DTYPE_FLOAT64 : DTYPE_FLOAT32;
    Tensor in[ATTENTION_OPERANDS] = {0};
    bool done = attention_geometry(call, a) && op_stage(call, &call->out[0], dtype, &job.out);
    for (int i = 0; done && i < call->in_count; i++) {
        done =
            op_convert(call, &call->in[i], i <= ATTENTION_MASK ? dtype : call->in[i].dtype, &in[i]);
    }
    if (!done) {
        return false;
    }
    attention_view_inputs(&job.inputs, in, call->in_count, (bool[ATTENTION_OPERANDS]){0});
    job.scratch = op_scratch(call, attention_scratch_count(a),
                             (size_t)call->context->thread_count * sizeof(double));
    double cost = ((double)a->keys + 1) * (double)(40 + a->depth + a->value_depth);
    return job.scratch &&
           parallel_for(call->context, a->batch * a->heads * a->queries, cost, define_rows, &job) &&
           op_convert_into(call, &job.out, &call->out[0]);
}

static double attention_flops(const Attention *attention) {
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
     "depth); scores become fill where keep is false. A sequence's query i sees only the keys that "
     "are within the windows around i + its offset, and before its length.",
     OPERANDS({"query", FLOATS}, {"key", FLOATS, OPERAND_LIKE_FIRST},
              {"value", FLOATS, OPERAND_LIKE_FIRST},
              {"mask", FLOATS, OPERAND_LIKE_FIRST | OPERAND_OPTIONAL},
              {"keep", 1 << DTYPE_BOOL, OPERAND_OPTIONAL},
              {"offsets", 1 << DTYPE_INT64, OPERAND_OPTIONAL},
              {"lengths", 1 << DTYPE_INT64, OPERAND_OPTIONAL}),
     ATTRS(REAL_ATTR("scale", 1), BOOL_ATTR("zero_nan", false),
           OPTIONAL_ATTR("repeats", ATTR_INT, ATTR_POSITIVE), REAL_ATTR("fill", -INFINITY),
           REAL_ATTR("softcap", 0),
           OPTIONAL_ATTR("left_window", ATTR_INT, ATTR_NON_NEGATIVE | ATTR_WIDE),
           OPTIONAL_ATTR("right_window", ATTR_INT, ATTR_NON_NEGATIVE | ATTR_WIDE),
           BOOL_ATTR("skip_masked", false)),
     attention_shape, attention_kernel, .traits = OP_IS_INTERNAL, .flops = count_flops,
     .id = OP_ATTENTION},
    {0},
};
