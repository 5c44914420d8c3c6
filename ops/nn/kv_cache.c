// The cache of keys or values that a decoder carries from call to call.
#include "ops/transform/results.h"

enum { CACHE, ROWS, STARTS, CAPACITY };
enum { BATCH, HEADS, LENGTH, DEPTH };

static bool update_cache_shape(OpCall *call) {
    int64_t capacity = 0;
    if (!op_expect_rank(call, CACHE, 4, 4) || !op_expect_rank(call, ROWS, 4, 4) ||
        !read_integer(call, "capacity", CAPACITY, &capacity)) {
        return false;
    }
    Shape shape = tensor_shape(&call->in[ROWS]);
    int64_t length = shape.dims[LENGTH] = call->in[CACHE].dims[LENGTH];
    if (!expect_shape(call, CACHE, &shape) ||
        !expect_shape(call, STARTS, &(Shape){1, {shape.dims[BATCH]}})) {
        return false;
    }
    bool is_known = dim_is_known(length) && dim_is_known(capacity);
    shape.dims[LENGTH] = is_known ? max_int(length, capacity) : DIM_ANY;
    return op_yield(call, call->in[CACHE].dtype, &shape);
}

static bool is_zero_row(const View *sequence, int64_t row) {
    int bits = 0;
    for (int64_t head = 0; head < sequence->axes[HEADS].size; head++) {
        const char *bytes = sequence->data + head * sequence->axes[HEADS].stride +
                            row * sequence->axes[LENGTH].stride;
        for (int64_t i = 0; i < sequence->axes[DEPTH].size * sequence->element_size; i++) {
            bits |= bytes[i];
        }
    }
    return !bits;
}

// Where the rows after `end` that need clearing stop. A cache that is on loan remembers its zeros,
// so that its spare rows cost a token nothing.
static int64_t find_stale_end(const OpCall *call, const View *sequence, int64_t end) {
    int64_t length = sequence->axes[LENGTH].size;
    int64_t row = max_int(length - call->given_zero_rows, min_int(end, length));
    while (call->journal && row > end && is_zero_row(sequence, row - 1)) {
        row--;
    }
    return row;
}

static bool clear_rows(const OpCall *call, const View *sequence, int64_t begin, int64_t end) {
    if (begin >= end) {
        return true;
    }
    View rows = view_part(sequence, LENGTH, begin, end - begin);
    return view_fill(call->context, &rows, &(Element){0});
}

static bool update_sequence(OpCall *call, int64_t index) {
    int64_t start = ((const int64_t *)call->in[STARTS].data)[index];
    int64_t count = call->in[ROWS].dims[LENGTH];
    int64_t capacity = call->out[0].dims[LENGTH];
    int64_t latest = min_int(call->in[CACHE].dims[LENGTH], capacity - count);
    if (start < 0 || start > latest) {
        return op_fail(call,
                       "expected sequence %" PRId64 " to have from 0 to %" PRId64
                       " tokens in the cache, but found %" PRId64,
                       index, latest, start);
    }
    const Tensor *tensors[] = {&call->out[0], &call->in[CACHE], &call->in[ROWS]};
    View views[COUNT_OF(tensors)];
    for (size_t i = 0; i < COUNT_OF(tensors); i++) {
        views[i] = view_of(tensors[i]);
        view_slice(&views[i], BATCH, index, 1, 1);
    }
    int64_t end = start + count;
    call->left_zero_rows = min_int(call->left_zero_rows, capacity - end);
    int64_t length = call->in[CACHE].dims[LENGTH];
    View old = view_part(&views[1], LENGTH, 0, start);
    View kept = view_part(&views[0], LENGTH, 0, start);
    if (call->out[0].data != call->in[CACHE].data && !view_copy(call->context, &kept, &old)) {
        return false;
    }
    int64_t stale_end = find_stale_end(call, &views[1], end);
    View overwritten = view_part(&views[0], LENGTH, start, stale_end - start);
    View rows = view_part(&views[0], LENGTH, start, count);
    return save_view(call, &overwritten) && view_copy(call->context, &rows, &views[2]) &&
           clear_rows(call, &views[0], end, stale_end) &&
           clear_rows(call, &views[0], max_int(end, length), capacity);
}

static bool update_cache(OpCall *call) {
    bool done = true;
    call->left_zero_rows = call->out[0].dims[LENGTH];
    for (int64_t i = 0; done && i < call->in[STARTS].count; i++) {
        done = update_sequence(call, i) && context_poll(call->context);
    }
    return done;
}

const Op kv_cache_ops[] = {
    {"nn.update_cache",
     "On (batch, heads, length, depth): each sequence's cache up to its start, then its new rows, "
     "then zeros up to the cache's length or the capacity, whichever is greater.",
     OPERANDS({"cache", FLOATS}, {"rows", FLOATS, OPERAND_LIKE_FIRST}, {"starts", 1 << DTYPE_INT64},
              {"capacity", INTEGERS}),
     NULL, update_cache_shape, update_cache, .traits = OP_IS_INTERNAL | OP_UPDATES,
     .viewed_operands = 1},
    {0},
};
