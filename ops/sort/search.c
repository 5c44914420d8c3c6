// What rests on sorted order: searchsorted, unique and the ranks of rows.
#include <math.h>

#include "kernels/sort/order.h"
#include "ops/elementwise/operation.h"
#include "ops/sort/results.h"
#include "ops/transform/results.h"
#include "vm/core/processor.h"

enum { SEARCH_COST = 40, SEARCH_BATCH = 128 };

static Sequence flattened(const Tensor *tensor) {
    return (Sequence){tensor->data, tensor->dtype, tensor->count, 1};
}

static bool shape_search(OpCall *call) {
    const Tensor *sorted = &call->in[0];
    const Tensor *values = &call->in[1];
    if (!op_expect_rank(call, 0, 1, MAX_RANK) ||
        (sorted->rank > 1 && !op_expect_rank(call, 1, sorted->rank, sorted->rank))) {
        return false;
    }
    for (int axis = 0; axis < sorted->rank - 1; axis++) {
        if (!op_expect_dim(call, "an outer dimension of the values", sorted->dims[axis],
                           values->dims[axis])) {
            return false;
        }
    }
    return expect_index_fits(call, index_dtype(call), sorted->dims[sorted->rank - 1]) &&
           op_yield_like(call, index_dtype(call), values);
}

ALWAYS_INLINE void fetch_each(char *to, const char *from, const int64_t *places, int64_t count,
                              int64_t size) {
    for (int64_t i = 0; i < count; i++) {
        copy_run(to + i * size, from + places[i] * size, size);
    }
}

WIDE_LOOP(pass_lesser, WIDEST_VECTOR / sizeof(int64_t),
          (int64_t * places, const uint64_t *middles, const uint64_t *keys, bool passes_equals,
           int64_t step),
          (places, middles, keys, passes_equals, step)) {
    const int64_t step_if_equal = passes_equals ? step : 0;
#pragma omp simd
    for (int64_t i = begin; i < end; i++) {
        places[i] += middles[i] < keys[i] ? step : middles[i] == keys[i] ? step_if_equal : 0;
    }
}

// Takes each step of a binary search for many values at once, so that their loads overlap.
static void search_batch(const OpCall *call, int64_t first, int64_t count) {
    const Tensor *sorted = &call->in[0];
    const Tensor *values = &call->in[1];
    const int64_t size = element_size(sorted);
    const int64_t length = sorted->dims[sorted->rank - 1];
    const int64_t row_values = sorted->rank > 1 ? values->dims[values->rank - 1] : values->count;
    const bool passes_equals = attr_bool(call, "right");
    _Alignas(WIDEST_VECTOR) struct {
        uint64_t keys[SEARCH_BATCH];
        uint64_t middle_keys[SEARCH_BATCH];
        int64_t starts[SEARCH_BATCH];
        int64_t places[SEARCH_BATCH];
        char middles[SEARCH_BATCH * sizeof(uint64_t)];
    } batch;
    sequence_keys(flattened(values), first, count, batch.keys);
    for (int64_t i = 0, start = first / row_values * length, column = first % row_values; i < count;
         i++) {
        batch.places[i] = batch.starts[i] = start;
        if (++column == row_values) {
            column = 0;
            start += length;
        }
    }
    for (int64_t left = length; left > 0; left /= 2) {
        SPECIALISE_BY_ELEMENT(size, fetch_each, batch.middles,
                              (const char *)sorted->data + left / 2 * size, batch.places, count);
        sequence_keys((Sequence){batch.middles, sorted->dtype, count, 1}, 0, count,
                      batch.middle_keys);
        pass_lesser(batch.places, batch.middle_keys, batch.keys, passes_equals, left - left / 2,
                    count);
    }
    const Tensor out = call->out[0];
    for (int64_t i = 0; i < count; i++) {
        set_index(&out, first + i, batch.places[i] - batch.starts[i]);
    }
}

static void search_values(void *call, int64_t begin, int64_t end, int worker) {
    (void)worker;
    for (; begin < end; begin += SEARCH_BATCH) {
        search_batch(call, begin, min_int(SEARCH_BATCH, end - begin));
    }
}

static bool kernel_search(OpCall *call) {
    return parallel_for(call->context, call->in[1].count, SEARCH_COST, search_values, call);
}

enum { DISTINCT, FIRST_INDICES, INVERSE, DISTINCT_COUNT, OCCURRENCES };

static bool shape_unique(OpCall *call) {
    const Tensor *data = &call->in[0];
    return op_expect_rank(call, 0, 1, 1) && expect_index_fits(call, DTYPE_INT32, data->dims[0]) &&
           shape_like_first(call) && op_yield_like(call, DTYPE_INT32, data) &&
           op_yield_like(call, DTYPE_INT32, data) &&
           op_yield(call, DTYPE_INT32, &(Shape){1, {1}}) &&
           (!attr_bool(call, "return_counts") || op_yield_like(call, DTYPE_INT32, data));
}

// As in TVM, a NaN equals no other.
static bool repeats_previous(const Tensor *data, const Ranked *entry) {
    return entry->key == entry[-1].key &&
           !(dtype_in(data->dtype, FLOATS) &&
             isnan(element_as_real(data->data, data->dtype, entry->index)));
}

// Numbers the distinct values as it meets them, in sorted order or in the data's. On entry the
// inverse holds each element's first occurrence, which either order visits before the others.
static void number_distinct(const OpCall *call, const Ranked *ranked) {
    const Tensor *out = call->out;
    int32_t *inverse = out[INVERSE].data;
    int32_t *occurrences = call->out_count > OCCURRENCES ? out[OCCURRENCES].data : NULL;
    bool is_sorted = attr_bool(call, "sorted");
    int32_t distinct = 0;
    for (int64_t i = 0; i < call->in[0].count && !stops_at(call->context, i); i++) {
        int64_t index = is_sorted ? ranked[i].index : i;
        if (inverse[index] == index) {
            copy_element(&out[DISTINCT], distinct, &call->in[0], index);
            set_index(&out[FIRST_INDICES], distinct, index);
            inverse[index] = distinct++;
        } else {
            inverse[index] = inverse[inverse[index]];
        }
        if (occurrences) {
            occurrences[inverse[index]]++;
        }
    }
    set_index(&out[DISTINCT_COUNT], 0, distinct);
}

static bool kernel_unique(OpCall *call) {
    const Tensor *data = &call->in[0];
    Ranked *ranked = op_scratch(call, rank_workspace(data->count, data->count), sizeof *ranked);
    bool ok = ranked;
    for (int i = 0; ok && i < call->out_count; i++) {
        ok = fill_with_bool(call, &call->out[i], false);
    }
    if (!ok) {
        return false;
    }
    if (sequence_rank(call->context, flattened(data), data->count, ranked)) {
        for (int64_t i = 0, first = 0; i < data->count && !stops_at(call->context, i); i++) {
            first = i > 0 && repeats_previous(data, &ranked[i]) ? first : ranked[i].index;
            set_index(&call->out[INVERSE], ranked[i].index, first);
        }
    }
    if (!context_poll(call->context)) {
        return false;
    }
    number_distinct(call, ranked);
    return context_poll(call->context);
}

static bool shape_rank_rows(OpCall *call) {
    return op_expect_rank(call, 0, 2, 2) &&
           op_yield(call, DTYPE_INT64, &(Shape){1, {call->in[0].dims[0]}});
}

// Sorts the rows by their rank so far and then by one more column, and ranks them anew.
static bool refine_ranks(const OpCall *call, int64_t column, uint64_t *keys, Ranked *ranked) {
    const Tensor *data = &call->in[0];
    int64_t rows = data->dims[0];
    int64_t *ranks = call->out[0].data;
    Sequence sequences[] = {
        {(const char *)data->data + column * element_size(data), data->dtype, rows, data->dims[1]},
        {(const char *)keys, DTYPE_UINT64, rows, 1}};
    for (int pass = 0; pass < 2 && sequence_rank(call->context, sequences[pass], rows, ranked);
         pass++) {
        for (int64_t i = 0, rank = 0; i < rows; i++) {
            int64_t row = ranked[i].index;
            rank += i > 0 && ranked[i].key != ranked[i - 1].key;
            if (pass == 0) {
                keys[row] = (uint64_t)ranks[row] * (uint64_t)rows + (uint64_t)rank;
            } else {
                ranks[row] = rank;
            }
        }
    }
    return context_poll(call->context);
}

static bool kernel_rank_rows(OpCall *call) {
    int64_t rows = call->in[0].dims[0];
    uint64_t *keys = op_scratch(call, rows, sizeof *keys);
    Ranked *ranked = op_scratch(call, rank_workspace(rows, rows), sizeof *ranked);
    bool ok = keys && ranked && expect_index_fits(call, DTYPE_UINT32, rows) &&
              fill_result(call, (Element){0});
    for (int64_t column = 0; ok && column < call->in[0].dims[1]; column++) {
        ok = refine_ranks(call, column, keys, ranked);
    }
    return ok;
}

const Op search_ops[] = {
    {"searchsorted", "Where each value would go in its sorted row: before its equals, or after.",
     OPERANDS({"sorted_sequence", ANY_DTYPE}, {"values", ANY_DTYPE, OPERAND_LIKE_FIRST}),
     ATTRS(BOOL_ATTR("right", false), DTYPE_ATTR("dtype", DTYPE_INT32)), shape_search,
     kernel_search},
    {"unique",
     "A vector's distinct values and their first indices, padded with zeros; each element's place "
     "among them; their number; and optionally their counts.",
     ONE_OPERAND(ANY_DTYPE), ATTRS(BOOL_ATTR("sorted", true), BOOL_ATTR("return_counts", false)),
     shape_unique, kernel_unique},
    {"rank_rows", "For each row of a matrix, how many distinct rows sort before it.",
     OPERANDS(DATA_OPERAND), NULL, shape_rank_rows, kernel_rank_rows, .traits = OP_IS_INTERNAL},
    {0},
};
