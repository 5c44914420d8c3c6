// Support vector machines with a decision for each pair of classes. A regressor has one class, and
// one decision.
#pragma once

#include "kernels/gemm/weights.h"
#include "kernels/math/post_transform.h"
#include "kernels/svm/similarities.h"

typedef struct Svm {
    SvmKernel kernel;
    Weights vectors;    // float32, with a column for each, class after class
    const void *packed; // those, or NULL to take the plain path
    int64_t class_count;
    const int64_t *vectors_per_class;
    // A vector's weights against each other class in turn, in as many rows, or in one.
    const float *coefficients;
    const float *offsets;      // for each decision
    const float *platt_slopes; // likewise, or NULL unless the scores are probabilities
    const float *platt_offsets;
    const int64_t *labels; // for each class, or NULL
    bool gives_signs;      // a decision's score is only 1 or -1
    PostTransform transform;
} Svm;

static inline int64_t svm_coefficient_rows(int64_t classes) { return max_int(classes - 1, 1); }
static inline int64_t svm_decision_count(int64_t classes) {
    return max_int(classes * (classes - 1) / 2, 1);
}

// The scores are the probabilities, or else the decisions. Two classes get their one decision's
// negative, and then the decision.
static inline int64_t svm_score_count(int64_t classes, bool has_probabilities) {
    return has_probabilities || classes == 2 ? classes : svm_decision_count(classes);
}

bool svm_run(Context *context, const Svm *svm, const float *rows, int64_t row_count, float *scores,
             int64_t *labels);
