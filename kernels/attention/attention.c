#include "kernels/attention/attention.h"

static bool changes_nothing(const Tensor *mask) {
    return mask->count == 1 &&
           element_as_real(mask->data, mask->dtype, 0) == (mask->dtype == DTYPE_BOOL);
}

void attention_view_inputs(AttentionInputs *inputs, const Tensor *in, int count,
                           const bool is_swapped[ATTENTION_OPERANDS]) {
    const Attention *a = &inputs->attention;
    inputs->dtype = in[ATTENTION_QUERY].dtype;
    inputs->cache_dtype = in[ATTENTION_KEY].dtype;
    for (int i = 0; i < ATTENTION_OPERANDS; i++) {
        View *view = &inputs->in[i];
        view->data = NULL;
        if (i <= ATTENTION_VALUE) {
            int64_t heads = i == ATTENTION_QUERY ? a->heads : a->key_heads;
            int64_t length = i == ATTENTION_QUERY ? a->queries : a->keys;
            int64_t dims[] = {a->batch, is_swapped[i] ? length : heads,
                              is_swapped[i] ? heads : length,
                              i == ATTENTION_VALUE ? a->value_depth : a->depth};
            *view = view_broadcast(&in[i], dims, 4);
            *view = is_swapped[i] ? view_permuted(view, (int[]){0, 2, 1, 3}) : *view;
        } else if (i < count && i >= ATTENTION_OFFSETS) {
            *view = view_broadcast(&in[i], &a->batch, 1);
        } else if (i < count && !changes_nothing(&in[i])) {
            *view = view_broadcast(&in[i], (int64_t[]){a->batch, a->heads, a->queries, a->keys}, 4);
        }
    }
}

static int64_t clamp_int(int64_t value, int64_t low, int64_t high) {
    return min_int(max_int(value, low), high);
}

static int64_t sequence_value(const View *view, int64_t batch, int64_t fallback) {
    return view->data ? *(const int64_t *)(view->data + batch * view->axes[0].stride) : fallback;
}

KeySpan attention_span(const AttentionInputs *inputs, int64_t batch, int64_t first, int64_t last) {
    const Attention *a = &inputs->attention;
    int64_t offset = clamp_int(sequence_value(&inputs->in[ATTENTION_OFFSETS], batch, 0),
                               -WIDEST_WINDOW / 2, WIDEST_WINDOW / 2);
    int64_t length =
        clamp_int(sequence_value(&inputs->in[ATTENTION_LENGTHS], batch, a->keys), 0, a->keys);
    return (KeySpan){clamp_int(offset + first - a->left_window, 0, length),
                     clamp_int(offset + last + a->right_window + 1, 0, length)};
}
