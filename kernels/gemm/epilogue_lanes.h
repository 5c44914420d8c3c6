// An epilogue's arithmetic on one vector.
#pragma once

#include "kernels/gemm/epilogue.h"
#include "kernels/simd/lanes.h"

ALWAYS_INLINE Floats apply_epilogue(Floats sum, const Epilogue *epilogue, int64_t element,
                                    int64_t column, int lanes) {
    if (epilogue->fuses_scale) {
        sum = multiply_add(sum, load_lanes(epilogue->scale + column, lanes),
                           load_lanes(epilogue->bias + column, lanes));
    } else {
        sum = epilogue->scale ? sum * load_lanes(epilogue->scale + column, lanes) : sum;
        sum = epilogue->bias ? sum + load_lanes(epilogue->bias + column, lanes) : sum;
    }
    if (epilogue->residual) {
        sum += load_lanes(epilogue->residual + element, lanes);
    }
    return at_most(at_least(sum, splat(epilogue->low)), splat(epilogue->high));
}
