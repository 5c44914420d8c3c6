// What a layer does to its sums before they leave the registers, or the cache.
#pragma once

#include <math.h>

#include "kernels/gemm/activation.h"
#include "kernels/simd/dispatch.h"

// The last three are only for layers of bytes, which to round need a scale and a bias. Their
// bounds then count quantisation steps.
typedef enum Output {
    OUTPUT_FLOATS,
    OUTPUT_SUMS,    // int32, with none of the epilogue's arithmetic
    OUTPUT_ROUNDED, // to whole numbers, but still float32
    OUTPUT_BYTES,   // rounded, and then moved by the zero point
} Output;

// The steps are taken in this order, and any pointer may be NULL.
typedef struct Epilogue {
    const float *scale; // for each column or channel, as is the bias
    const float *bias;
    const float *residual; // laid out like the result
    float low;             // infinite for no bound
    float high;
    Output output;
    int32_t zero_point;
    // Only for floats, in products and in direct and depthwise convolutions. A product's driver
    // applies it, to each part that the microkernel has just stored.
    const FusedActivation *activation;
    // There are a scale and a bias, and they may be one multiply-add, which is quick even if the
    // product is subnormal.
    bool fuses_scale;
    // Any other elementwise work. The driver runs it on each finished part of the result.
    const struct ElementRun *post_ops;
} Epilogue;

#define NO_EPILOGUE ((Epilogue){.low = -INFINITY, .high = INFINITY})

static inline bool epilogue_has_arithmetic(const Epilogue *epilogue) {
    return epilogue->scale || epilogue->bias || epilogue->residual || epilogue->low != -INFINITY ||
           epilogue->high != INFINITY || epilogue->activation;
}

// Of an element of the result.
static inline int64_t output_size(const Epilogue *epilogue) {
    return epilogue->output == OUTPUT_BYTES ? 1 : sizeof(float);
}

// The same arithmetic, for the part of the result that starts at this element and this column.
// The activation goes on counting channels from the first.
static inline Epilogue epilogue_from(const Epilogue *epilogue, int64_t element, int64_t column) {
    return (Epilogue){epilogue->scale ? epilogue->scale + column : 0,
                      epilogue->bias ? epilogue->bias + column : 0,
                      epilogue->residual ? epilogue->residual + element : 0,
                      epilogue->low,
                      epilogue->high,
                      epilogue->output,
                      epilogue->zero_point,
                      epilogue->activation,
                      epilogue->fuses_scale};
}

// For sums that are already in memory.
typedef struct EpilogueKernels {
    // One row of the result, as the sum of `count` others.
    void (*add_rows)(float *out, const float *const *rows, int64_t count, int64_t columns,
                     const Epilogue *epilogue);
    // In place, on rows that start at this channel.
    void (*activate)(const FusedActivation *activation, int64_t channel, float *data, int64_t rows,
                     int64_t columns, int64_t stride);
    // For a batch normalisation that no layer has absorbed.
    void (*scale_shift)(float *out, const float *data, const float *scale, const float *shift,
                        int64_t count);
    // Multiplies each row, of whole vectors, by its own factor.
    void (*scale_rows)(float *out, const float *data, const float *factors, int64_t rows,
                       int64_t columns);
} EpilogueKernels;

SIMD_DECLARE(EpilogueKernels, epilogue_kernels)
