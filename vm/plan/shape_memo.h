// The sizes that a step's shape rule last saw and gave, so that it need not run for them again.
// All of a plan's VMs share them, under a sequence lock for which nobody waits.
#pragma once

#include "vm/plan/plan.h"

enum { MOST_MEMO_DIMS = 48 };

// Gives the step a memo if it can use one.
bool shape_memo_create(Arena *arena, Step *step);

// If the step has last run on operands of these sizes, describes its results in `call->out`, whose
// dimensions then lie in `dims`.
bool shape_memo_recall(const Step *step, OpCall *call, int64_t dims[MOST_MEMO_DIMS]);

// Runs `infer`, which is the rule and the checks on its results, and remembers what it gives.
typedef bool StepRule(const Step *step, OpCall *call);
bool shape_memo_infer(const Step *step, OpCall *call, StepRule *infer);
