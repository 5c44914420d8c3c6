// Pooling of channels-last float32 images with small windows, in one pass.
#include "kernels/conv/sliding.h"
#include "kernels/pool/pool.h"
#include "vm/value/scratch.h"

// Whether every window of a maximum is sure to hold an element.
static bool windows_are_filled(const WindowAxis *axis) {
    bool ends_inside =
        dim_is_known(axis->in)
            ? axis->in > 0 && (axis->out - 1) * axis->stride - axis->pad_before < axis->in
            : axis->stride + axis->pad_after <= axis->kernel &&
                  axis->pad_before + axis->pad_after < axis->kernel;
    return axis->dilation == 1 && axis->pad_before < axis->kernel && ends_inside;
}

// Larger windows are faster an axis at a time.
bool pool_suits_sliding(const Pool *pool) {
    int64_t taps = window_taps(&pool->window);
    bool suits = pool->window.rank <= 2 && !pool->is_adaptive && dim_is_known(taps) &&
                 taps <= MOST_SLIDING_TAPS / 4;
    for (int i = 0; suits && !pool->is_average && i < pool->window.rank; i++) {
        suits = windows_are_filled(&pool->window.axes[i]);
    }
    return suits;
}

static const float *find_divisors(Context *context, const Pool *pool, int axis) {
    int64_t count = pool->window.axes[axis].out;
    float *divisors = scratch_buffer(context, count, sizeof *divisors);
    for (int64_t i = 0; divisors && i < count; i++) {
        divisors[i] = (float)pool_divisor(pool, axis, i);
    }
    return divisors;
}

bool pool_sliding(Context *context, const Pool *pool, const Tensor *image,
                  const struct ElementRun *post_ops, const Tensor *out) {
    Sliding sliding = sliding_over(pool->is_average ? SLIDING_AVERAGE : SLIDING_MAXIMUM,
                                   &pool->window, image, out->data);
    sliding.first_row.out_stride = tensor_row_stride(out);
    sliding.first_row.epilogue.post_ops = post_ops;
    if (pool->is_average) {
        int last = pool->window.rank - 1;
        sliding.first_row.divisors = find_divisors(context, pool, last);
        sliding.row_divisors = last ? find_divisors(context, pool, 0) : NULL;
        if (!sliding.first_row.divisors || (last && !sliding.row_divisors)) {
            return false;
        }
    }
    return sliding_run(context, &sliding);
}
