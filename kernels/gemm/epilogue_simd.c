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

static void scale_shift(float *out, const float *data, const float *scale, const float *shift,
                        int64_t count) {
    for (int64_t i = 0; i < count; i += LANES) {
        int lanes = lanes_left(count - i);
        Floats result = multiply_add(load_lanes(data + i, lanes), load_lanes(scale + i, lanes),
                                     load_lanes(shift + i, lanes));
        store_lanes(out + i, result, lanes);
    }
}

const EpilogueKernels SIMD_SYMBOL(epilogue_kernels) = {add_rows, scale_shift};
