// Quantisation as ONNX defines it: saturate(round_half_even(real / scale) + zero).
#pragma once

#include <math.h>

#include "kernels/simd/dispatch.h"
#include "vm/core/context.h"
#include "vm/value/element_loop.h"

// NaN gives the lowest integer, as in ONNX Runtime.
static inline double quantize_real(float real, float scale, double zero, double lowest,
                                   double highest) {
    return fmin(fmax(rintf(real / scale) + zero, lowest), highest);
}

// The lowest and highest of some reals and 0. One of them is NaN if a real is.
typedef struct RealRange {
    float low;
    float high;
} RealRange;

// The elementwise loops take data, scales and zero points, and the kernel's first dtype is that of
// the bytes. Those at index `true` read only the first scale and zero point.
typedef struct LinearQuantizationLoops {
    ElementLoop *quantize[2];
    ElementLoop *dequantize[2];
    RealRange (*widen_range)(RealRange range, const float *reals, int64_t count);
} LinearQuantizationLoops;

SIMD_DECLARE(LinearQuantizationLoops, linear_quantization_loops)

typedef struct ByteQuantization {
    float scale;
    uint8_t zero;
} ByteQuantization;

// What spreads the reals' range over uint8. The scale is NaN if a real is.
bool choose_byte_quantization(Context *context, bool tuned, const float *reals, int64_t count,
                              ByteQuantization *out_quantization);
