// Convolutions in one to three dimensions, transposed or not: their geometry and their operators.
#pragma once

#include "kernels/conv/conv.h"
#include "ops/nn/window/layout.h"
#include "ops/nn/window/window.h"

// An operator's `variant` is its spatial rank, with this flag or not.
enum { CONV_TRANSPOSED = 4 };

// The logical shape of the data is (batch, in_channels, in...), and the weight's is one of:
//   (out_channels, in_channels / groups, kernel...)  ordinarily;
//   (groups, out_channels / groups, kernel...)       for TVM's depthwise form, in which
//                                                    `in_channels` is `groups`. In logical order
//                                                    its elements lie as the ordinary form's do;
//   (out_channels / groups, in_channels, kernel...)  if transposed.
// Before the run, sizes other than `groups` may be unknown.
typedef struct Conv {
    ConvShape shape; // its padding may be negative; output_padding only shows in `out`
    Layout data;
    Layout weight;
    Layout result;
    DType dtype; // of the result
} Conv;

// Checks the call's first two operands against each other and the attributes.
bool conv_geometry(const OpCall *call, Conv *out_conv);

bool conv_check_groups(const OpCall *call, const Conv *conv);

// Computes a result that is not empty. The tensors are in their layouts, and may have any dtypes.
bool conv_compute(const OpCall *call, const Conv *conv, const Tensor *data, const Tensor *weight,
                  const Tensor *out);

// The same for tensors in logical order, which all have the dtype that the sums are made in.
bool conv_of_planes(const OpCall *call, const ConvShape *shape, const void *data,
                    const void *weight, const Tensor *out);

// Adds the result that the geometry describes.
bool conv_yield(OpCall *call, const Conv *conv);

FlopCounter conv_flops;
OperandGuesser conv_guess;
extern const AttrSpec CONV2D_ATTRS[];
extern const AttrSpec CONV2D_TRANSPOSE_ATTRS[];
