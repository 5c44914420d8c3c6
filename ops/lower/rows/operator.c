// The operator that runs a fused group row by row. Where dimensions that were unknown turn out not
// to be the domain's, or it is empty, the members run one at a time instead.
#include "ops/lower/rows/rows.h"
#include "vm/op/authoring.h"

// The domain and the inputs, as they are in one call.
typedef struct Sizes {
    RowDomain domain;
    Shape inputs[2 * MAX_PROGRAM_INPUTS];
} Sizes;

// False if a dimension is not the domain's, which it otherwise helps to settle.
static bool settle_input(const RowInput *input, const Tensor *operand, RowDomain *domain,
                         Shape *out_shape) {
    *out_shape = input->shape;
    for (int axis = 0; axis < domain->wide.rank; axis++) {
        if (!dim_is_known(input->shape.dims[axis])) {
            bool is_reduced = input->form != FORM_WIDE && has_axis(domain->axes, axis);
            int64_t *expected = &(is_reduced ? &domain->narrow : &domain->wide)->dims[axis];
            out_shape->dims[axis] = operand->dims[input->own_axes[axis]];
            if (dims_differ(out_shape->dims[axis], *expected)) {
                return false;
            }
            *expected = out_shape->dims[axis];
        }
    }
    return true;
}

// False, with no status, if the program cannot take these operands.
static bool settle_sizes(const OpCall *call, Sizes *out_sizes) {
    const FusedRows *fused = call->state;
    RowDomain *domain = &out_sizes->domain;
    *domain = fused->domain;
    for (int i = 0; i < fused->input_count; i++) {
        const RowInput *input = &fused->inputs[i];
        if (!settle_input(input, &call->in[input->operand], domain, &out_sizes->inputs[i])) {
            return false;
        }
    }
    const Tensor wide = tensor_view(DTYPE_FLOAT64, domain->wide.rank, domain->wide.dims, NULL);
    domain->narrow = reduced_shape(&wide, domain->axes);
    return wide.count > 0 && wide.count <= INT64_MAX / (int64_t)sizeof(double);
}

// Infers each member's result, and if `computes` also runs it. Gives the last.
static bool take_members(OpCall *call, bool computes, Tensor *out_result) {
    const FusedRows *fused = call->state;
    Tensor *values = op_scratch(call, call->in_count + fused->member_count, sizeof *values);
    if (!values) {
        return false;
    }
    memcpy(values, call->in, (size_t)call->in_count * sizeof *values);
    for (int i = 0; i < fused->member_count; i++) {
        const RowMember *member = &fused->members[i];
        Tensor *result = &values[call->in_count + i];
        Tensor *in = op_scratch(call, member->operand_count, sizeof *in);
        for (int k = 0; in && k < member->operand_count; k++) {
            in[k] = values[member->operands[k]];
        }
        OpCall own = fused_member_call(call, &member->original, in, member->operand_count);
        if (!in || !fused_infer_member(call, &own, result)) {
            return false;
        }
        if (computes) {
            result->data = own.out[0].data =
                i + 1 == fused->member_count
                    ? call->out[0].data
                    : op_scratch(call, result->count, dtype_size(result->dtype));
            if (!result->data || (result->count && !own.op->kernel(&own))) {
                return false;
            }
        }
        *out_result = *result;
    }
    return true;
}

static bool fused_rows_shape(OpCall *call) {
    const FusedRows *fused = call->state;
    Sizes sizes;
    if (!settle_sizes(call, &sizes)) {
        Tensor result;
        return take_members(call, false, &result) && op_yield_like(call, result.dtype, &result);
    }
    if (fused->result_form == FORM_DROPPED) {
        sizes.domain.narrow = dropped_shape(&sizes.domain);
    }
    return op_yield(call, fused->result_dtype,
                    fused->result_form == FORM_WIDE ? &sizes.domain.wide : &sizes.domain.narrow);
}

static bool fused_rows_kernel(OpCall *call) {
    const FusedRows *fused = call->state;
    Sizes sizes;
    if (!fused->is_static && !settle_sizes(call, &sizes)) {
        Tensor result;
        return take_members(call, true, &result);
    }
    const RowDomain *domain = fused->is_static ? &fused->domain : &sizes.domain;
    const int rank = domain->wide.rank;
    RowOperands operands;
    operands.split = split_domain(domain);
    operands.wide_shape = tensor_view(fused->result_dtype, rank, domain->wide.dims, NULL);
    operands.narrow_shape = tensor_view(fused->result_dtype, rank, domain->narrow.dims, NULL);
    for (int i = 0; i < fused->program.wide.input_count; i++) {
        operands.wide[i] = (Tensor){fused->wide_dtypes[i]};
    }
    for (int i = 0; i < fused->program.narrow.input_count; i++) {
        operands.narrow[i] = (Tensor){fused->narrow_dtypes[i]};
    }
    for (int i = 0; i < fused->input_count; i++) {
        const RowInput *input = &fused->inputs[i];
        const Tensor *operand = &call->in[input->operand];
        const Shape *shape = fused->is_static ? &input->shape : &sizes.inputs[i];
        (input->form == FORM_WIDE ? operands.wide : operands.narrow)[input->slot] =
            (Tensor){operand->dtype, rank, shape->dims, operand->count, operand->data};
    }
    return row_program_run(call->context, &fused->program, &operands, &call->out[0]);
}

static double fused_rows_flops(const OpCall *call) {
    const FusedRows *fused = call->state;
    Sizes sizes;
    if (!settle_sizes(call, &sizes)) {
        return 0;
    }
    const RowDomain *domain = &sizes.domain;
    return (double)dims_product(domain->wide.dims, domain->wide.rank) *
               fused->program.wide.step_count +
           (double)dims_product(domain->narrow.dims, domain->narrow.rank) *
               fused->program.narrow.step_count;
}

static Label describe_fused_rows(const OpCall *call) {
    (void)call;
    return (Label){"by rows"};
}

const Op FUSED_ROWS_OP = {.shape = fused_rows_shape,
                          .kernel = fused_rows_kernel,
                          .flops = fused_rows_flops,
                          .describe = describe_fused_rows};
