// What the models of the domain ai.onnx.ml share.
#pragma once

#include "assembler/onnx/build.h"

// The first input as a matrix, with a row for each sample.
IrValue *build_samples(OnnxNode *node, DType dtype);

// Applies the node's post_transform to each row.
IrValue *build_transformed_scores(OnnxNode *node, IrValue *scores);

// Gives the chosen labels, from the attribute that lists them, and sets the second output to the
// transformed scores. Without `choices`, the label that scores best is chosen.
IrValue *build_classes(OnnxNode *node, IrValue *scores, IrValue *choices, const char *attribute);
