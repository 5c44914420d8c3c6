// Runs the graphs that quantisers write in integers. Those have float operators between
// `qnn.dequantize_linear` and `qnn.quantize_linear`. Each lowering takes the bytes behind its
// operands, so the dequantising is left unused.
#pragma once

#include "ops/lower/build.h"

// One scale, which is positive and moderate, and one zero point for a whole tensor of bytes.
typedef struct ByteScale {
    DType dtype;
    float scale;
    int32_t zero;
} ByteScale;

// From a node of either conversion. False if its parameters are anything else.
bool read_byte_scale(const Node *conversion, ByteScale *out_scale);

// Bytes that dequantise to the wire, even if it was moved about since. NULL if there are none.
Wire *find_bytes(Graph *graph, const Wire *wire, ByteScale *out_scale);

Wire *add_dequantize(Graph *graph, Wire *bytes, ByteScale scale);

// The bounds of a relu or a clip. False for any other node, or if they cross.
bool read_clamp(Graph *graph, const Node *node, float *out_low, float *out_high);

// Turns bounds on reals into bounds on steps from the zero point, within the dtype's range.
void bounds_in_steps(ByteScale scale, float *low, float *high);

Lower lower_quantize;
