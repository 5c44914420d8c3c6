// Prepares a call for one of the two tuned forms of attention, and chooses between them.
#include "kernels/attention/rows.h"
#include "vm/value/scratch.h"

// So few queries do not repay packing the keys and values.
enum { MOST_UNPACKED_QUERIES = 2 };

// Each row of the mask must be contiguous, so one that repeats along the keys is written out.
static bool spread_mask(Context *context, const Tensor *in, int index, AttentionInputs *inputs) {
    const Attention *a = &inputs->attention;
    if (!inputs->in[index].data) {
        return true;
    }
    Tensor mask = in[index];
    Shape rows = mask.rank ? tensor_shape(&mask) : (Shape){1, {1}};
    if (rows.dims[rows.rank - 1] == a->keys) {
        return true;
    }
    rows.dims[rows.rank - 1] = a->keys;
    View repeated = view_broadcast(&mask, rows.dims, rows.rank);
    if (!scratch_tensor(context, mask.dtype, &rows, &mask)) {
        return false;
    }
    inputs->in[index] =
        view_broadcast(&mask, (int64_t[]){a->batch, a->heads, a->queries, a->keys}, 4);
    return view_pack(context, mask.data, &repeated);
}

static int64_t most_keys(const AttentionInputs *inputs) {
    int64_t most = 1;
    for (int64_t batch = 0; batch < inputs->attention.batch; batch++) {
        KeySpan reach = attention_span(inputs, batch, 0, inputs->attention.queries - 1);
        most = max_int(most, reach.end - reach.begin);
    }
    return most;
}

bool attention_compute(Context *context, const AttentionInputs *inputs, const Tensor *in,
                       void *out) {
    const AttentionKernels *kernels = attention_kernels();
    const Attention *a = &inputs->attention;
    TunedAttention call = {context,
                           *inputs,
                           out,
                           (int64_t)dtype_size(inputs->dtype),
                           inputs->dtype == DTYPE_FLOAT64 ? &kernels->float64 : &kernels->float32,
                           most_keys(inputs)};
    bool packs = a->queries > MOST_UNPACKED_QUERIES && a->depth > 0;
    // A row that saw a stop is not mended, even in a job too small for `parallel_for` to poll.
    return spread_mask(context, in, ATTENTION_MASK, &call.inputs) &&
           spread_mask(context, in, ATTENTION_KEEP, &call.inputs) &&
           (packs ? attend_by_blocks : attend_by_query)(context, &call) && context_poll(context);
}
