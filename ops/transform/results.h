// Whole-tensor copies and fills, for the operators that create and move data.
#pragma once

#include "kernels/copy/strided.h"
#include "vm/op/arguments.h"

// The first positions of each axis: the tensor itself if that is all of them, or a scratch copy.
bool crop_to_shape(const OpCall *call, const Tensor *tensor, const Shape *shape,
                   Tensor *out_cropped);

// Sets every element of the first result.
bool fill_result(const OpCall *call, Element element);

// Starts the first result as a copy of an operand of its size, unless it has its memory.
bool copy_to_result(const OpCall *call, int index);

// Saves the elements in the call's journal, if it has one, before they are overwritten.
bool save_view(const OpCall *call, const View *view);

// Whether it is cheaper to save or convert all of the target than the places that are updated.
bool is_large_update(const Tensor *target, const Tensor *updates);
