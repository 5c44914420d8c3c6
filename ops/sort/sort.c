// Sorting along an axis, in whole or in part.
#include "kernels/reduce/arg_reduce.h"
#include "kernels/sort/network.h"
#include "kernels/sort/order.h"
#include "ops/elementwise/channel.h"
#include "ops/elementwise/operation.h"
#include "ops/index/offsets.h"
#include "ops/sort/results.h"

// The results of a sort, in the order of topk's `ret_type`.
typedef enum Results { BOTH, VALUES, INDICES } Results;

enum { SORT_COST = 20, SCAN_COST = 2 };

static Results wanted_results(const OpCall *call) {
    return attr_is_set(call, "ret_type") ? attr_choice(call, "ret_type") : call->op->variant;
}

// Yields the first `count` elements along the axis, or all of them if that is below 1.
static bool yield_sorted(OpCall *call, int64_t count) {
    const Tensor *data = &call->in[0];
    Results results = wanted_results(call);
    int axis;
    if (!channel_axis(call, &axis)) {
        return false;
    }
    int64_t length = data->dims[axis];
    if (dim_is_known(length) && count > length) {
        return op_fail(
            call, "expected k to be at most %" PRId64 ", the size of axis %d, but found %" PRId64,
            length, axis, count);
    }
    Shape shape = tensor_shape(data);
    if (!dim_is_known(count) || count >= 1) {
        shape.dims[axis] = dim_is_known(count) ? count : DIM_ANY;
    }
    return (results == INDICES || op_yield(call, data->dtype, &shape)) &&
           (results == VALUES ||
            (expect_index_fits(call, index_dtype(call), dim_subtract(length, 1)) &&
             op_yield(call, index_dtype(call), &shape)));
}

static bool shape_sort(OpCall *call) { return yield_sorted(call, attr_int(call, "k")); }

static bool shape_dynamic_topk(OpCall *call) {
    Ints k;
    return op_operand_ints(call, 1, &k) &&
           op_expect_dim(call, "the number of elements of k", 1, k.count) &&
           yield_sorted(call, k.items[0]);
}

// Its tensors have contiguous rows.
typedef struct Sort {
    const Context *context;
    Tensor data;
    Tensor values; // either of these two may have no data
    Tensor indices;
    int64_t length;
    int64_t wanted;
    bool descends;
    const Network *network;     // if it can sort the values by themselves
    bool has_workspace_per_row; // where there are fewer rows than workers
    int64_t workspace_size;     // in bytes
    char *workspaces;
} Sort;

ALWAYS_INLINE void copy_ranked(char *to, const char *row, const Ranked *ranked, int64_t count,
                               int64_t size) {
    for (int64_t i = 0; i < count; i++) {
        copy_run(to + i * size, row + ranked[i].index * size, size);
    }
}

static void write_row(const Sort *sort, int64_t row, const Ranked *ranked) {
    const int64_t size = element_size(&sort->data);
    const char *from = (const char *)sort->data.data + row * sort->length * size;
    const Tensor indices = sort->indices;
    for (int64_t first = 0; first < sort->wanted && !stops_at(sort->context, max_int(first - 1, 0));
         first += KEY_BATCH) {
        const int64_t count = min_int(KEY_BATCH, sort->wanted - first);
        const int64_t at = row * sort->wanted + first;
        if (sort->values.data) {
            SPECIALISE_BY_ELEMENT(size, copy_ranked, (char *)sort->values.data + at * size, from,
                                  ranked + first, count);
        }
        for (int64_t i = 0; indices.data && i < count; i++) {
            set_index(&indices, at + i, ranked[first + i].index);
        }
    }
}

static void sort_rows(void *data, int64_t begin, int64_t end, int worker) {
    const Sort *sort = data;
    const int64_t row_size = sort->length * element_size(&sort->data);
    void *workspace =
        sort->workspaces + (sort->has_workspace_per_row ? begin : worker) * sort->workspace_size;
    for (int64_t row = begin; row < end; row++) {
        const Sequence sequence = {(const char *)sort->data.data + row * row_size, sort->data.dtype,
                                   sort->length, 1, sort->descends};
        if (sort->network &&
            sort->network->sort(sort->context, (char *)sort->values.data + row * row_size,
                                sequence.data, sort->length, sequence.dtype, sort->descends,
                                workspace)) {
            continue;
        }
        if (!sequence_rank(sort->context, sequence, sort->wanted, workspace)) {
            return;
        }
        write_row(sort, row, workspace);
    }
}

static bool sort_contiguous(const OpCall *call, Sort *sort) {
    const int64_t rows = sort->data.count / sort->length;
    const int64_t entries = rank_workspace(sort->length, sort->wanted);
    sort->has_workspace_per_row = rows < call->context->thread_count;
    sort->workspace_size = round_up(entries * (int64_t)sizeof(Ranked), WIDEST_VECTOR);
    sort->workspaces =
        op_scratch(call, min_int(rows, call->context->thread_count), (size_t)sort->workspace_size);
    double cost = SORT_COST * (double)entries + SCAN_COST * (double)sort->length;
    return sort->workspaces && parallel_for(call->context, rows, cost, sort_rows, sort);
}

// Narrow dtypes are widened for the network, except long rows of bytes, which one radix pass sorts.
static const Network *choose_network(const OpCall *call, int64_t length, DType *dtype) {
    const size_t size = dtype_size(*dtype);
    const Network *network = size == 8 ? &networks()->of_8_bytes : &networks()->of_4_bytes;
    if (!call->tuned || length > (size == 1 ? min_int(network->longest, 1024) : network->longest)) {
        return NULL;
    }
    if (size < 4) {
        *dtype = dtype_in(*dtype, FLOATS) ? DTYPE_FLOAT32 : DTYPE_INT32;
    }
    return network;
}

// Copies a tensor of `split.outer` matrices with each transposed, unless that would change nothing.
static bool transpose_slabs(const OpCall *call, void *to, const Tensor *from, AxisSplit split) {
    const int64_t dims[] = {split.outer, split.length, split.inner};
    const Tensor matrices = tensor_view(from->dtype, 3, dims, from->data);
    return to == from->data ||
           copy_transposed(call->context, to, &matrices, (const int[]){0, 2, 1});
}

// Where to keep a tensor's elements with its lines as rows: in the tensor itself if they are so.
static bool stage_rows(const OpCall *call, const Tensor *tensor, AxisSplit split,
                       Tensor *out_rows) {
    *out_rows = *tensor;
    out_rows->data = split.inner == 1 ? tensor->data
                                      : op_scratch(call, tensor->count, dtype_size(tensor->dtype));
    return out_rows->data;
}

static bool sort_lines(const OpCall *call, Sort *sort, AxisSplit split) {
    const Tensor data = sort->data;
    const Tensor values = sort->values;
    const Tensor indices = sort->indices;
    const AxisSplit sorted = {split.outer, split.inner, sort->wanted};
    return stage_rows(call, &data, split, &sort->data) &&
           transpose_slabs(call, sort->data.data, &data, split) &&
           (!values.data || stage_rows(call, &values, split, &sort->values)) &&
           (!indices.data || stage_rows(call, &indices, split, &sort->indices)) &&
           sort_contiguous(call, sort) &&
           transpose_slabs(call, values.data, &sort->values, sorted) &&
           transpose_slabs(call, indices.data, &sort->indices, sorted);
}

// The first in order is what argmax or argmin finds, unless NaN must rank last.
static bool take_extremes(const OpCall *call, const Sort *sort, int axis) {
    Shape shape = tensor_shape(&call->out[0]);
    Tensor positions;
    if (!op_temporary(call, DTYPE_INT32, &shape, &positions) ||
        !arg_reduce(call->context, call->tuned, sort->descends ? REDUCE_MAX : REDUCE_MIN,
                    &sort->data, 1U << axis, false, positions.data)) {
        return false;
    }
    return (!sort->indices.data || op_convert_into(call, &positions, &sort->indices)) &&
           (!sort->values.data || gather_along_axis(call, &sort->data, &positions,
                                                    axis_of(&sort->data, axis), sort->values.data));
}

static bool kernel_sort(OpCall *call) {
    const Results results = wanted_results(call);
    int axis;
    if (!channel_axis(call, &axis)) {
        return false;
    }
    const AxisSplit split = split_at_axis(&call->in[0], axis);
    Sort sort = {.context = call->context,
                 .data = call->in[0],
                 .values = results == INDICES ? (Tensor){0} : call->out[0],
                 .indices = results == VALUES ? (Tensor){0} : call->out[call->out_count - 1],
                 .length = split.length,
                 .wanted = call->out[0].dims[axis],
                 .descends = !attr_bool(call, "is_ascend")};
    DType dtype = sort.data.dtype;
    if (call->tuned && sort.wanted == 1 && sort.length <= INT32_MAX &&
        !dtype_in(dtype, sort.descends ? HALVES : FLOATS)) {
        return take_extremes(call, &sort, axis);
    }
    if (results != VALUES || sort.wanted < sort.length ||
        !(sort.network = choose_network(call, sort.length, &dtype))) {
        return sort_lines(call, &sort, split);
    }
    Tensor values;
    if (!op_convert(call, &call->in[0], dtype, &sort.data) ||
        !op_stage(call, &call->out[0], dtype, &values)) {
        return false;
    }
    sort.values = values;
    return sort_lines(call, &sort, split) && op_convert_into(call, &values, &call->out[0]);
}

#define SORT_ATTRS(ascends)                                                                        \
    INT_ATTR("axis", 0, -1), BOOL_ATTR("is_ascend", ascends), OPTIONAL_ATTR("dtype", ATTR_DTYPE, 0)
#define TOPK_ATTRS SORT_ATTRS(false), CHOICE_ATTR("ret_type", "both", "values", "indices")

const Op sort_ops[] = {
    {"sort", "Sorts along an axis, with NaN above everything.", ONE_OPERAND(ANY_DTYPE),
     ATTRS(SORT_ATTRS(true)), shape_sort, kernel_sort, .variant = VALUES},
    {"argsort", "The indices that sort an axis; equal elements keep their order.",
     ONE_OPERAND(ANY_DTYPE), ATTRS(SORT_ATTRS(true)), shape_sort, kernel_sort, .variant = INDICES},
    {"topk", "The k largest or smallest elements along an axis, in order; all if k is below 1.",
     ONE_OPERAND(ANY_DTYPE), ATTRS(INT_ATTR("k", 0, 1), TOPK_ATTRS), shape_sort, kernel_sort},
    {"dyn.topk", "The same as topk, with k as an operand.",
     OPERANDS({"data", ANY_DTYPE}, {"k", NUMBERS}), ATTRS(UNUSED_ATTR("k"), TOPK_ATTRS),
     shape_dynamic_topk, kernel_sort},
    {0},
};
