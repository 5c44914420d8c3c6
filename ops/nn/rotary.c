// Rotary position embedding.
#include "kernels/attention/scores.h"
#include "kernels/copy/strided.h"
#include "kernels/reduce/normalise_rows.h"
#include "ops/elementwise/formula.h"
#include "vm/op/halves.h"

enum { DATA, COS, SIN, OPERAND_COUNT };

static bool rotary_shape(OpCall *call) {
    Shape shape = {0};
    int64_t width = DIM_ANY;
    for (int i = 0; i < OPERAND_COUNT; i++) {
        const Tensor *operand = &call->in[i];
        if (!op_expect_rank(call, i, 1, MAX_RANK) ||
            !op_expect_dim(call, "the last dimension", width, operand->dims[operand->rank - 1]) ||
            !op_broadcast(call, &shape, operand->dims, operand->rank)) {
            return false;
        }
        width = dim_merge(width, operand->dims[operand->rank - 1]);
    }
    if (dim_is_known(width) && width % 2 != 0) {
        return op_fail(call, "expected an even last dimension, but found %" PRId64, width);
    }
    return op_yield(call, call->in[DATA].dtype, &shape);
}

typedef struct Rotation {
    const Tensor *out;
    int64_t width;
    View in[OPERAND_COUNT];
} Rotation;

// Where each operand's row lies.
static void find_rows(const Rotation *job, int64_t row, const char **out_rows) {
    for (int i = 0; i < OPERAND_COUNT; i++) {
        out_rows[i] = job->in[i].data;
    }
    for (int axis = job->out->rank - 2; row > 0; row /= job->out->dims[axis--]) {
        for (int i = 0; i < OPERAND_COUNT; i++) {
            out_rows[i] += row % job->out->dims[axis] * job->in[i].axes[axis].stride;
        }
    }
}

static void rotate_rows(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Rotation *job = data;
    const AttentionKernels *kernels = attention_kernels();
    int inner = (int)max_int(job->out->rank - 2, 0);
    int64_t run = job->out->dims[inner];
    for (int64_t row = begin; row < end;) {
        const char *first[OPERAND_COUNT];
        find_rows(job, row, first);
        for (int64_t k = 0, count = min_int(run - row % run, end - row); k < count; k++, row++) {
            const float *in[OPERAND_COUNT];
            for (int i = 0; i < OPERAND_COUNT; i++) {
                in[i] = (const float *)(first[i] + k * job->in[i].axes[inner].stride);
            }
            kernels->rotate_halves((float *)job->out->data + row * job->width, in[DATA], in[COS],
                                   in[SIN], job->width / 2);
        }
    }
}

// The plain path swaps the halves in scratch, and is then elementwise.
static bool rotate_by_passes(const OpCall *call, int64_t width) {
    const Tensor *data = &call->in[DATA];
    const int64_t dims[] = {data->count / width, 2, width / 2};
    Shape shape = tensor_shape(data);
    View halves = view_reshaped(data, dims, COUNT_OF(dims));
    view_slice(&halves, 1, 1, 2, -1);
    Tensor turned;
    if (!op_temporary(call, data->dtype, &shape, &turned) ||
        !view_pack(call->context, turned.data, &halves)) {
        return false;
    }
    uint64_t storage[2];
    element_set_real(storage, data->dtype, 0, -1);
    element_set_real(storage, data->dtype, 1, 1);
    const Tensor signs = tensor_view(data->dtype, 2, (const int64_t[]){2, 1}, storage);
    const Tensor split = tensor_view(data->dtype, COUNT_OF(dims), dims, turned.data);
    if (!run_binary(call, &split, OP_MULTIPLY, &split, &signs)) {
        return false;
    }
    Formula formula = {call};
    Term kept = formula_with(&formula, OP_MULTIPLY, formula_input(&formula, data), &call->in[COS]);
    Term moved =
        formula_with(&formula, OP_MULTIPLY, formula_input(&formula, &turned), &call->in[SIN]);
    return formula_run(&formula, formula_binary(&formula, OP_ADD, kept, moved), &call->out[0]);
}

static bool rotary(OpCall *call) {
    const Tensor *out = &call->out[0];
    Rotation job = {out, out->dims[out->rank - 1]};
    if (!call->tuned || out->dtype != DTYPE_FLOAT32 || job.width > LONGEST_VECTOR_ROW) {
        return rotate_by_passes(call, job.width);
    }
    for (int i = 0; i < OPERAND_COUNT; i++) {
        job.in[i] = view_broadcast(&call->in[i], out->dims, out->rank);
    }
    return parallel_for(call->context, out->count / job.width, 10 + 0.5 * (double)job.width,
                        rotate_rows, &job);
}

const Op rotary_ops[] = {
    {"nn.rotary",
     "Gives data * cos + concatenate(-b, a) * sin, where a and b are the halves of the data's last "
     "axis.",
     OPERANDS({"data", FLOATS}, {"cos", FLOATS, OPERAND_LIKE_FIRST},
              {"sin", FLOATS, OPERAND_LIKE_FIRST}),
     NULL, rotary_shape, WITHOUT_HALVES(rotary), .traits = OP_IS_INTERNAL, .id = OP_ROTARY},
    {0},
};
