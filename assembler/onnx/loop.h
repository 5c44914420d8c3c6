// Builds conditionals and loops at a node's builder. They fail as node.h describes.
#pragma once

#include "assembler/onnx/build.h"

// Between these three calls, the node builds into the first branch and then into the second.
typedef struct Conditional {
    IrBuilder outer;
    IrValue *condition;
    IrBlock *if_true;
} Conditional;

Conditional begin_if(OnnxNode *node, IrValue *condition);
void begin_else(OnnxNode *node, Conditional *conditional, IrValue *true_result);
IrValue *end_if(OnnxNode *node, const Conditional *conditional, IrValue *false_result);

typedef struct Loop Loop;

// Builds one step. It gives whether to go on, the carried values and the scanned ones, or NULL. It
// is called again if the carried values' types turn out to vary.
typedef IrValue **LoopStep(const Loop *loop, IrValue *index, IrValue *const *carried);

struct Loop {
    OnnxNode *node;
    LoopStep *step;
    const void *state;  // the step's own
    IrValue *limit;     // on the number of steps: an int64 scalar, or NULL for none
    IrValue *condition; // for the first step: a bool scalar
    IrValue *const *initial;
    size_t carried_count;
    size_t scanned_count;
    const ValueInfoProto *declared; // what the model says of one step's scanned values, or NULL
    bool collects;                  // the scanned values go into sequences, and are not stacked
};

// Gives the final carried values, then each scanned one stacked along a new first axis. Or NULL.
IrValue **build_loop(const Loop *loop);

// The same for a body that the model wrote. If that fails, so do only the runs that take a step.
IrValue **build_model_loop(const Loop *loop);

// The first of those.
IrValue *loop_result(const Loop *loop);

// What a step gives that never ends its loop. `values` may be NULL after a failure.
IrValue **unconditional_step(OnnxNode *node, IrValue *const *values, size_t count);
