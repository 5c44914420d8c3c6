// What a translation may ask of the run, where the answer decides a rank or a branch.
//
// The first time, a question has no answer and the node fails, without a report. It is then
// translated again for each answer (graph/cases.h). So ask before building what has effects, and
// only at the builder that the node came with.
#pragma once

#include "assembler/onnx/node.h"

// Questions with equal keys have the same answer.
typedef struct QuestionKey {
    int64_t subject; // a symbol, or a value's address
    int64_t detail;
} QuestionKey;

struct Question {
    QuestionKey key;
    IrValue *condition; // a scalar bool; NULL if nothing was asked
    IrValue *choice;    // the union, if the question is whether it holds its first alternative
};

struct Answer {
    QuestionKey key;
    bool truth;
    IrValue *content; // of the union
    const Answer *earlier;
};

// For one of the node's inputs that has one bool.
bool ask_truth(OnnxNode *node, IrValue *input);

bool ask_dim_is(OnnxNode *node, IrValue *value, int axis, int64_t size);

// The value of an int64 scalar, which lies in this range. `source` is the node's input from which
// the translation always works it out.
int ask_count(OnnxNode *node, IrValue *count, int lowest, int highest, const IrValue *source);

// A vector of sizes or axes, with its length in its type. NULL stays NULL.
IrValue *ask_length(OnnxNode *node, IrValue *vector);

// The alternative that a union holds. Other values stay as they are. `source` is the value itself,
// or else the node's input from which the translation always takes it.
IrValue *ask_alternative(OnnxNode *node, IrValue *value, const IrValue *source);

// Replaces the unions among the node's inputs with their alternatives, and settles the sizes that
// decide its results' ranks.
bool ask_inputs(OnnxNode *node);
