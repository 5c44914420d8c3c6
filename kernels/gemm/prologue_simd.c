#include "kernels/gemm/prologue.h"
#include "kernels/simd/lanes.h"

ALWAYS_INLINE Floats apply_to_lanes(const Prologue *prologue, const float *row, int64_t channel,
                                    int lanes) {
    Floats x = load_lanes(row + channel, lanes);
    if (prologue->scale) {
        x = multiply_add(x, load_lanes(prologue->scale + channel, lanes),
                         load_lanes(prologue->shift + channel, lanes));
        x = at_most(at_least(x, splat(prologue->low)), splat(prologue->high));
    }
    if (prologue->floors) {
        x = choose(magnitude_of(x) < load_lanes(prologue->floors + channel, lanes), splat(0), x);
    }
    return x;
}

static void apply(Prologue given, float *out, int64_t out_stride, const float *in,
                  int64_t in_stride, int64_t rows, int64_t channels) {
    const Prologue prologue = given;
    for (int64_t row = 0; row < rows; row++) {
        const float *from = in + row * in_stride;
        float *to = out + row * out_stride;
        // The processor does not foresee the gaps between rows.
        const float *later = row + 4 < rows ? from + 4 * in_stride : from;
        int64_t channel = 0;
        for (; channel + LANES <= channels; channel += LANES) {
            __builtin_prefetch(later + channel);
            store(to + channel, apply_to_lanes(&prologue, from, channel, LANES));
        }
        if (channel < channels) {
            int lanes = (int)(channels - channel);
            store_lanes(to + channel, apply_to_lanes(&prologue, from, channel, lanes), lanes);
        }
    }
}

const PrologueKernel SIMD_SYMBOL(prologue_kernel) = {apply};
