#include "kernels/gemm/activation_lanes.h"
#include "kernels/gemm/epilogue_lanes.h"

static void add_rows(float *out, const float *const *rows, int64_t count, int64_t columns,
                     const Epilogue *epilogue) {
    for (int64_t column = 0; column < columns; column += LANES) {
        int lanes = lanes_left(columns - column);
        Floats sum = {0};
        for (int64_t i = 0; i < count; i++) {
            sum += load_lanes(rows[i] + column, lanes);
        }
        store_lanes(out + column, apply_epilogue(sum, epilogue, column, column, lanes), lanes);
    }
}

ALWAYS_INLINE void activate_column(ActivationKind kind, const FusedActivation *activation,
                                   const ChannelTerms *terms, float *data, int64_t rows,
                                   int64_t stride, int lanes) {
    for (int64_t at = 0; at != rows * stride; at += stride) {
        Floats x = apply_function(kind, activation, terms, load_lanes(data + at, lanes));
        rescale_and_clamp(activation, terms, &x, 1);
        store_lanes(data + at, x, lanes);
    }
}

// It takes a column of vectors at a time, whose terms then stay in registers.
static void activate(const FusedActivation *given, int64_t channel, float *data, int64_t rows,
                     int64_t columns, int64_t stride) {
    const FusedActivation activation = *given;
    for (int64_t column = 0; column < columns; column += LANES) {
        int lanes = lanes_left(columns - column);
        ChannelTerms terms = load_channel_terms(&activation, channel + column, lanes);
#define APPLY(kind) activate_column(kind, &activation, &terms, data + column, rows, stride, lanes);
        SWITCH_ON_KIND(&activation, APPLY)
    }
}

static void scale_shift(float *out, const float *data, const float *scale, const float *shift,
                        int64_t count) {
    for (int64_t i = 0; i < count; i += LANES) {
        int lanes = lanes_left(count - i);
        Floats result = multiply_add(load_lanes(data + i, lanes), load_lanes(scale + i, lanes),
                                     load_lanes(shift + i, lanes));
        store_lanes(out + i, result, lanes);
    }
}

static void scale_rows(float *out, const float *data, const float *factors, int64_t rows,
                       int64_t columns) {
    for (int64_t column = 0; column < columns; column += LANES) {
        for (int64_t row = 0, at = column; row < rows; row++, at += columns) {
            store(out + at, load(data + at) * factors[row]);
        }
    }
}

const EpilogueKernels SIMD_SYMBOL(epilogue_kernels) = {add_rows, activate, scale_shift, scale_rows};
