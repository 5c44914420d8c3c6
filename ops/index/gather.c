// Operators that read elements at given indices.
#include "ops/index/offsets.h"

static bool yield_picked(OpCall *call, const Shape *shape) {
    return op_yield(call, call->in[0].dtype, shape) &&
           expect_indexable(call, &call->in[0], &call->out[0]);
}

// Fills the result with one run of the data for each offset.
static bool gather_result(const OpCall *call, Offsets offsets) {
    const Tensor *result = &call->out[0];
    Gather gather = {result->data, call->in[0].data, element_size(result), offsets};
    gather.run_length = result->count / offsets.count;
    gather.rounds = 1;
    return gather_runs(call->context, &gather);
}

// The data and the indices begin with the same axes.
static bool match_batches(const OpCall *call, const int64_t *index_dims, int count, Shape *shape) {
    for (int i = 0; i < count; i++) {
        if (!op_expect_dim(call, "a batch dimension of the indices", call->in[0].dims[i],
                           index_dims[i])) {
            return false;
        }
        shape->dims[i] = dim_merge(call->in[0].dims[i], index_dims[i]);
    }
    return true;
}

typedef struct Take {
    Tensor data; // flattened if there is no axis
    int axis;
    int batch_rank;
} Take;

static bool take_geometry(const OpCall *call, Take *take) {
    if (!read_axis_or_flatten(call, &take->data, &take->axis)) {
        return false;
    }
    int64_t given = attr_int(call, "batch_dims");
    int64_t limit = min_int(take->axis, call->in[1].rank);
    take->batch_rank = (int)(given < 0 ? given + call->in[1].rank : given);
    return (take->batch_rank >= 0 && take->batch_rank <= limit) ||
           op_fail(call,
                   "expected batch_dims to count from 0 to %" PRId64 " axes, but found %" PRId64,
                   limit, given);
}

static bool take_shape(OpCall *call) {
    const Tensor *indices = &call->in[1];
    Take take;
    if (!take_geometry(call, &take)) {
        return false;
    }
    Shape shape = {0};
    shape_extend(&shape, take.data.dims, take.axis);
    shape_extend(&shape, indices->dims + take.batch_rank, indices->rank - take.batch_rank);
    shape_extend(&shape, take.data.dims + take.axis + 1, take.data.rank - take.axis - 1);
    return match_batches(call, indices->dims, take.batch_rank, &shape) &&
           yield_picked(call, &shape);
}

static bool take_kernel(OpCall *call) {
    const Tensor *indices = &call->in[1];
    const Tensor *result = &call->out[0];
    Take take;
    if (!take_geometry(call, &take)) {
        return false;
    }
    IndexedAxis axis = axis_of(&take.data, take.axis);
    axis.mode = (IndexMode)attr_choice(call, "mode");
    if (take.data.rank == 1) {
        const Tensor flat = tensor_view(indices->dtype, 1, &indices->count, indices->data);
        return gather_along_axis(call, &take.data, &flat, axis, result->data);
    }
    Offsets offsets = {.count = indices->count};
    if (!offsets_advance(call, &offsets, indices->data, indices->dtype, axis)) {
        return false;
    }
    int64_t batches = dims_product(take.data.dims, take.batch_rank);
    Gather gather = {
        .element_size = element_size(result),
        .offsets.count = offsets.count / batches,
        .run_length = axis.stride,
        .rounds = dims_product(take.data.dims + take.batch_rank, take.axis - take.batch_rank),
        .round_length = axis.size * axis.stride,
    };
    int64_t read = gather.rounds * gather.round_length * gather.element_size;
    int64_t written = gather.rounds * gather.offsets.count * axis.stride * gather.element_size;
    bool done = true;
    for (int64_t batch = 0; done && batch < batches; batch++) {
        gather.to = (char *)result->data + batch * written;
        gather.from = (const char *)take.data.data + batch * read;
        gather.offsets.items = offsets.items + batch * gather.offsets.count;
        done = gather_runs(call->context, &gather) && context_poll(call->context);
    }
    return done;
}

// An index that is out of range is left for the kernel to report.
static int64_t find_taken(OpCall *call) {
    const Tensor *indices = &call->in[1];
    Take take;
    if (dims_differ(indices->count, 1) || !take_geometry(call, &take)) {
        return NOT_CONTIGUOUS;
    }
    int64_t position = DIM_ANY;
    if (indices->data && tensor_is_static(&take.data)) {
        IndexedAxis axis = axis_of(&take.data, take.axis);
        axis.mode = (IndexMode)attr_choice(call, "mode");
        position =
            resolve_index(&axis, element_as_int(indices->data, indices->dtype, 0), indices->dtype);
        if (position < 0) {
            return NOT_CONTIGUOUS;
        }
    }
    return start_if_outermost(&take.data, take.axis, position);
}

static bool gather_shape(OpCall *call) {
    int axis;
    return expect_indices_along_axis(call, &axis) &&
           op_yield_like(call, call->in[0].dtype, &call->in[1]);
}

static bool gather_kernel(OpCall *call) {
    int axis;
    return expect_indices_along_axis(call, &axis) &&
           gather_along_axis(call, &call->in[0], &call->in[1], axis_of(&call->in[0], axis),
                             call->out[0].data);
}

static bool gather_nd_shape(OpCall *call) {
    const Tensor *indices = &call->in[1];
    int batch_rank = (int)attr_int(call, "batch_dims");
    Shape shape;
    return op_expect_rank(call, 0, batch_rank, MAX_RANK) &&
           shape_selected_by_rows(call, batch_rank, &shape) &&
           (!attr_is_set(call, "index_rank") ||
            op_expect_dim(call, "the number of index rows", attr_int(call, "index_rank"),
                          indices->dims[0])) &&
           match_batches(call, indices->dims + 1, batch_rank, &shape) && yield_picked(call, &shape);
}

static bool gather_nd_kernel(OpCall *call) {
    const Tensor *data = &call->in[0];
    const Tensor *indices = &call->in[1];
    int batch_rank = (int)attr_int(call, "batch_dims");
    int64_t batches = dims_product(data->dims, batch_rank);
    int64_t dims[] = {batches,
                      dims_product(indices->dims + 1 + batch_rank, indices->rank - 1 - batch_rank)};
    if (data->rank == 1 && indices->dims[0] == 1 && batch_rank == 0) {
        const Tensor flat = tensor_view(indices->dtype, 1, &indices->count, indices->data);
        return gather_along_axis(call, data, &flat, axis_of(data, 0), call->out[0].data);
    }
    Offsets offsets = {.count = dims[1]};
    return (batches == 1 ||
            offsets_of_grid(call, dims, (int64_t[]){data->count / batches, 0}, 2, &offsets)) &&
           offsets_advance_rows(call, &offsets, indices, data, batch_rank) &&
           gather_result(call, offsets);
}

static bool broadcast_indices(const OpCall *call, Shape *out_shape) {
    *out_shape = (Shape){0};
    for (int i = 1; i < call->in_count; i++) {
        const Tensor *indices = &call->in[i];
        if (!dtype_in(indices->dtype, INTEGERS)) {
            return op_fail(call, "expected indices to have an integer dtype, but found %s",
                           dtype_name(indices->dtype));
        }
        if (!op_broadcast(call, out_shape, indices->dims, indices->rank)) {
            return false;
        }
    }
    return true;
}

static bool adv_index_shape(OpCall *call) {
    const Tensor *data = &call->in[0];
    int indexed = call->in_count - 1;
    if (indexed < 1 || indexed > data->rank) {
        return op_fail(call, "expected from 1 to %d index tensors after the data, but found %d",
                       data->rank, indexed);
    }
    Shape shape;
    if (!broadcast_indices(call, &shape)) {
        return false;
    }
    shape_extend(&shape, data->dims + indexed, data->rank - indexed);
    return yield_picked(call, &shape);
}

static bool adv_index_kernel(OpCall *call) {
    Shape shape;
    if (!broadcast_indices(call, &shape)) {
        return false;
    }
    Offsets offsets = {.count = dims_product(shape.dims, shape.rank)};
    for (int i = 1; i < call->in_count; i++) {
        Tensor indices = call->in[i];
        View repeated = view_broadcast(&indices, shape.dims, shape.rank);
        if (indices.count != offsets.count &&
            !(op_temporary(call, indices.dtype, &shape, &indices) &&
              view_pack(call->context, indices.data, &repeated))) {
            return false;
        }
        if (!offsets_advance(call, &offsets, indices.data, indices.dtype,
                             axis_of(&call->in[0], i - 1))) {
            return false;
        }
    }
    return gather_result(call, offsets);
}

static const OperandSpec DATA_AND_INDICES[] = {DATA_OPERAND, {"indices", INTEGERS}, {0}};

const Op gather_ops[] = {
    {
        .name = "take",
        .id = OP_TAKE,
        .summary = "Picks positions of an axis, or of the flattened data if axis is None. An index "
                   "out of range is clipped, wrapped or, in mode \"fast\", an error.",
        .operands = DATA_AND_INDICES,
        .attrs = ATTRS(INT_ATTR("batch_dims", 0, 0), OPTIONAL_ATTR("axis", ATTR_INT, 0),
                       CHOICE_ATTR("mode", "clip", "wrap", "fast")),
        .shape = take_shape,
        .kernel = take_kernel,
        .traits = OP_MOVES_DATA,
        .find_part = find_taken,
    },
    {
        .name = "gather",
        .summary = "For each index, the element at its position but with the index on one axis.",
        .operands = DATA_AND_INDICES,
        .attrs = ATTRS(REQUIRED_ATTR("axis", ATTR_INT, 0)),
        .shape = gather_shape,
        .kernel = gather_kernel,
        .traits = OP_MOVES_DATA,
    },
    {
        .name = "gather_nd",
        .summary = "Picks slices by coordinates, which run along the first axis of the indices.",
        .operands = DATA_AND_INDICES,
        .attrs = ATTRS(INT_ATTR("batch_dims", ATTR_NON_NEGATIVE, 0),
                       OPTIONAL_ATTR("index_rank", ATTR_INT, ATTR_NON_NEGATIVE)),
        .shape = gather_nd_shape,
        .kernel = gather_nd_kernel,
        .traits = OP_MOVES_DATA,
    },
    {
        .name = "adv_index",
        .summary = "Indexes a tuple's first tensor with the others, as NumPy's data[i, j] does.",
        .operands = OPERANDS({"data_and_indices", ANY_DTYPE, OPERAND_TUPLE}),
        .shape = adv_index_shape,
        .kernel = adv_index_kernel,
    },
    {0},
};
