// The operator of support vector machines, for its lowering.
#pragma once

#include "kernels/svm/svm.h"
#include "vm/op/authoring.h"

enum { SVM_DATA, SVM_VECTORS, SVM_COEFFICIENTS, SVM_RHO, SVM_LABELS, SVM_PROB_A, SVM_PROB_B };

Weights svm_vectors(const Tensor *stored);

// `packed` is NULL for the plain path.
bool run_svm(const OpCall *call, const void *packed);
