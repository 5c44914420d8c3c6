// What the operators of classical models share.
#pragma once

#include "kernels/math/post_transform.h"
#include "vm/op/authoring.h"

// In the order of PostTransform.
#define TRANSFORM_ATTR                                                                             \
    CHOICE_ATTR("transform", "none", "softmax", "logistic", "softmax_zero", "probit")

// Yields a matrix of scores with a row for each of the first operand's, and perhaps its labels.
bool yield_scores(OpCall *call, DType dtype, int64_t columns, bool has_labels);

// Checks that an operand is a vector of this length, which may be unknown.
bool expect_vector(const OpCall *call, int index, int64_t length);
