// What turns a row of a classical model's scores into probabilities, as ONNX's post_transform does.
#pragma once

#include <stdint.h>

typedef enum PostTransform {
    TRANSFORM_NONE,
    TRANSFORM_SOFTMAX,
    TRANSFORM_LOGISTIC,
    TRANSFORM_SOFTMAX_ZERO, // leaves out the scores that are about zero
    TRANSFORM_PROBIT,
} PostTransform;

void post_transform(PostTransform transform, double *scores, int64_t count);
