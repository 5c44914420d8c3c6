// Attention within the windows of an image, as in Swin. Its batch runs over images and windows, and
// exporters view the scores as (images, windows, heads, queries, keys) to add each window's mask.
#pragma once

#include "assembler/passes/patterns/match.h"

// The operand of a view that merges images and windows again.
IrValue *flattened_windows(Matcher *matcher, const IrValue *value);

// The view by window, if the sum adds to it a mask that suits every image. That loses its axis for
// the images.
const IrValue *masked_by_window(Matcher *matcher, IrValue *sum, IrValue **out_mask);

// Unless the batch is one image's windows, their masks do not broadcast along it.
bool has_several_images(Matcher *matcher, const IrValue *windowed);

// Counts windows among the heads instead, in the query, key, value and mask. False if it cannot.
bool make_windows_heads(Matcher *matcher, const IrValue *windowed, IrValue *operands[4]);

// The reverse, for the result.
IrValue *make_windows_batch(Matcher *matcher, const IrValue *windowed, IrValue *result);
