// What the models of the domain ai.onnx.ml share.
#pragma once

#include "assembler/onnx/build.h"

typedef struct Reals {
    double *items;
    int64_t count;
} Reals;

// The numbers of an attribute that is a list of floats or a tensor, or of the tensor whose name
// adds "_as_tensor". Empty if there is neither.
Reals node_reals(OnnxNode *node, const char *name);
IrValue *build_reals(OnnxNode *node, Reals reals, DType dtype);

// 0, 1 ... count - 1, as a constant however many they are.
IrValue *build_indices(OnnxNode *node, int64_t count);

// The first input as a matrix, with a row for each sample.
IrValue *build_samples(OnnxNode *node, DType dtype);

// The operators' names for ONNX's post transforms, by TreeEnsemble's numbers.
extern const char *const POST_TRANSFORMS[5];
const char *post_transform_name(OnnxNode *node);

// Whether it takes scores for probabilities, and not for margins.
bool keeps_probabilities(const char *transform);

IrValue *build_transformed_scores(OnnxNode *node, IrValue *scores);

// A classifier's labels.
typedef struct Classes {
    int64_t count;
    IrValue *numbers; // the labels, or the indices of those that are strings
    IrValue *strings; // or NULL
} Classes;

Classes read_classes(OnnxNode *node, const char *numbers_attribute);

// Sets a classifier's second output, and gives its first, from a tuple of scores and of labels
// among `classes->numbers`.
IrValue *build_classified(OnnxNode *node, const Classes *classes, IrValue *results);

// The same from scores that are not yet transformed, and the index of each row's class.
IrValue *build_chosen(OnnxNode *node, const Classes *classes, IrValue *scores, IrValue *choices);

// The index of each row's highest score.
IrValue *build_best(OnnxNode *node, IrValue *scores);

// The samples' products with so many rows of the attribute `coefficients`.
IrValue *build_linear_scores(OnnxNode *node, int64_t count);
