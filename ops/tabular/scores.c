#include "ops/tabular/scores.h"

bool yield_scores(OpCall *call, DType dtype, int64_t columns, bool has_labels) {
    int64_t rows = call->in[0].dims[0];
    return op_yield(call, dtype, &(Shape){2, {rows, columns}}) &&
           (!has_labels || op_yield(call, DTYPE_INT64, &(Shape){1, {rows}}));
}

bool expect_vector(const OpCall *call, int index, int64_t length) {
    if (!op_expect_rank(call, index, 1, 1)) {
        return false;
    }
    int64_t found = call->in[index].dims[0];
    return !dims_differ(length, found) ||
           op_fail(call, "expected %s to have %" PRId64 " elements, but found %" PRId64,
                   call->op->operands[index].name, length, found);
}

static bool post_transform_shape(OpCall *call) {
    return op_expect_rank(call, 0, 2, 2) && shape_like_first(call);
}

typedef struct Transforming {
    PostTransform transform;
    Tensor scores; // float64
} Transforming;

static void transform_rows(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Transforming *job = data;
    int64_t columns = job->scores.dims[1];
    for (int64_t row = begin; row < end; row++) {
        post_transform(job->transform, (double *)job->scores.data + row * columns, columns);
    }
}

static bool post_transform_kernel(OpCall *call) {
    const int64_t *dims = call->out[0].dims;
    Transforming job = {(PostTransform)attr_choice(call, "transform")};
    return op_stage(call, &call->out[0], DTYPE_FLOAT64, &job.scores) &&
           op_convert_into(call, &call->in[0], &job.scores) &&
           parallel_for(call->context, dims[0], 40 * (double)dims[1], transform_rows, &job) &&
           op_convert_into(call, &job.scores, &call->out[0]);
}

const Op scores_ops[] = {
    {"ml.post_transform", "Transforms each row of a matrix of scores, as ONNX's classifiers do.",
     OPERANDS({"scores", FLOATS}), ATTRS(TRANSFORM_ATTR), post_transform_shape,
     post_transform_kernel, .traits = OP_IS_INTERNAL},
    {0},
};
