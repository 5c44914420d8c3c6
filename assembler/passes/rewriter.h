// The engine of passes: it builds each function again, and lets a rule choose what each value
// becomes.
//
// Going through the builder again folds constants, forwards the fields of tuples, sharpens types
// and drops the branches that cannot be taken, so a rule need not. Dead code is left behind.
#pragma once

#include "assembler/ir/builder.h"

typedef struct Rewriter Rewriter;

// Gives what `old` becomes, which it builds with `rewriter->builder` or leaves to `rewrite_as_is`.
// `operands` are what its operands have become, so a pattern can be matched by looking through
// them.
typedef IrValue *RewriteRule(Rewriter *rewriter, IrValue *old, IrValue **operands);

struct Rewriter {
    RewriteRule *rule;
    void *state; // the rule's own
    IrBuilder builder;
    struct Inlining *inlining;
    bool replaces_code; // rather than copying it, so an operator that stays as it is can be moved
};

// Given `(Rewriter){rule, state}`, rewrites one global function.
bool rewrite_function(Rewriter rewriter, IrProgram *program, IrFunction *function);

IrValue *rewrite_as_is(Rewriter *rewriter, IrValue *old, IrValue **operands);

// Rewrites the callee's body in the place of a call. It must not be recursive or use named
// dimensions. Errors in it still name it, and the call.
IrValue *rewrite_inline(Rewriter *rewriter, IrFunction *callee, IrValue *const *arguments);

// Whether a value that was built earlier can be used in the current block.
static inline bool is_in_reach(const IrValue *value, const IrBlock *current) {
    // A block that has no result yet is the current one, or is around it.
    return !value->block || (!value->block->result && value->block->function == current->function);
}
