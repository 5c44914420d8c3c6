// Makes zeros of data that is too small to change a layer's sums, but would slow its products. A
// layer has a floor for each channel, or else NULL.
#pragma once

#include "kernels/gemm/prologue.h"
#include "vm/core/context.h"
#include "vm/value/tensor.h"

// Points dense data at a copy in scratch, if it seems to have any such elements.
bool apply_floors(Context *context, const float *floors, Tensor *data);

static inline void apply_floors_in_place(const float *floors, float *data, int64_t stride,
                                         int64_t pixels, int64_t channels) {
    if (floors) {
        prologue_kernel()->apply((Prologue){.floors = floors}, data, stride, data, stride, pixels,
                                 channels);
    }
}
