// What the planner needs to know of the reductions.
#pragma once

#include "vm/op/op.h"
#include "vm/value/axes.h"

// Whether it is a mean, or combines its one operand's elements by the Reduction in its `variant`.
bool is_plain_reduction(const Op *op);

bool reduced_axes(OpCall *call, Axes *out_axes);
