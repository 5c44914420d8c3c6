// Prepares a call for one of the two tuned forms of attention, and chooses between them.
#include "kernels/attention/rows.h"

// So few queries do not repay packing the keys and values.
enum { MOST_UNPACKED_QUERIES = 2 };

static int64_t most_keys(const AttentionInputs *inputs) {
    int64_t most = 1;
    for (int64_t batch = 0; batch < inputs->attention.batch; batch++) {
        KeySpan reach = attention_span(inputs, batch, 0, inputs->attention.queries - 1);
        most = max_int(most, reach.end - reach.begin);
    }
    return most;
}

bool attention_compute(Context *context, const AttentionInputs *inputs, void *out) {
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
    return (packs ? attend_by_blocks : attend_by_query)(context, &call) && context_poll(context);
}
