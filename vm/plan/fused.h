// The operator that fusion makes: a run of elementwise operators, perhaps after a tuned one.
#pragma once

#include "vm/plan/graph.h"
#include "vm/value/broadcast.h"

// An operator that was fused. Its own rule still checks it, so errors read as they do under -O0.
typedef struct FusedMember {
    const Op *op;
    const Attr *attrs;
    uint32_t site;
} FusedMember;

static inline FusedMember fused_member_of(const Node *node) {
    return (FusedMember){node->op, node->attrs, node->site};
}

OpCall fused_member_call(const OpCall *call, const FusedMember *member, const Tensor *in,
                         int count);

// On failure the member takes the place of the fused call, so that the error names the member.
bool fused_infer_member(OpCall *call, OpCall *member, Tensor *out_result);

// The operands are the head's, and then the program's inputs. With a head, the program's first
// input is the head's result, which is not an operand.
typedef struct Fused {
    Op op;
    ElementProgram program;
    const FusedMember *members; // one for each step
    FusedMember head;           // its `op` is NULL if there is none
    const void *head_state;
    int head_operand_count;
    bool is_static;
} Fused;

bool fused_shape(OpCall *call);
bool fused_kernel(OpCall *call);
FlopCounter fused_flops;
Describer fused_describe;
StrideTaker fused_takes_stride;
