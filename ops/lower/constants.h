// Reads the constant operands of the elementwise operators that follow a layer.
#pragma once

#include "vm/plan/graph.h"

// Whether the wire has one element, or one for each channel of `data`, which is channels-last.
bool fits_channels(const Wire *data, const Wire *wire);

static inline float channel_value(const Tensor *tensor, int64_t channel) {
    return ((const float *)tensor->data)[tensor->count == 1 ? 0 : channel];
}

// These two give a float for each channel, which lasts as long as the plan.

float *repeat_for_channels(Graph *graph, const Wire *data, double value);

// NULL unless the wire is a constant that fits the channels. `sign` is 1 or -1.
float *read_channel_values(Graph *graph, const Wire *data, const Wire *wire, int sign);

// The one float32 number that a binary operator applies to its other operand, whose shape it keeps.
// Only a divisor counts in a division.
bool read_scalar_operand(const Node *node, double *out_number);

// data * scale + sign * shift. One of the two may be NULL.
typedef struct Affine {
    const Wire *scale;
    const Wire *shift;
    int sign;
} Affine;

// Whether the node is such a step, with constants that fit the channels.
bool read_affine(const Node *node, const Wire *data, Affine *out_step);

// Makes data * scales + shifts do the step's work too. Either may be NULL, for none. False, with no
// change, if that would do more than change the rounding.
bool merge_affine(Graph *graph, const Wire *data, Affine step, const float **scales,
                  const float **shifts);

// If the node is a relu, a clip, or a maximum or minimum with a number, makes these the bounds of
// one clamp that does its work too.
bool narrow_bounds(Graph *graph, const Node *node, float *low, float *high);
