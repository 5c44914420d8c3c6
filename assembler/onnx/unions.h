// Values whose rank, or whose presence, only the run can tell (vm/value/open_types.h).
//
// An ONNX value is a tensor, a sequence, none, or a union of those. A sequence whose length is
// known is a tuple. These functions fail as node.h describes, and accept NULL types too.
#pragma once

#include "assembler/onnx/loop.h"
#include "vm/value/open_types.h"

static inline bool is_open(const IrValue *value, OpenKind kind) {
    return value && type_is_open(value->type, kind);
}

// `arguments` has as many types as the kind takes.
const Type *open_type_of(OnnxNode *node, OpenKind kind, const Type *const *arguments);
const Type *none_type(OnnxNode *node);

// The narrowest type that has the values of both.
const Type *union_of(OnnxNode *node, const Type *a, const Type *b);

// The value as one of a type from `union_of`.
IrValue *build_as(OnnxNode *node, IrValue *value, const Type *type);

// Refuses the node unless every alternative of the value is a tensor.
void expect_tensor(OnnxNode *node, const IrValue *value, const char *what);

IrValue *build_none(OnnxNode *node);

// For any open type.
IrValue *build_construct(OnnxNode *node, const Type *type, int tag, IrValue *const *fields);
IrValue *build_is(OnnxNode *node, IrValue *value, int tag);
IrValue *build_data_field(OnnxNode *node, IrValue *value, int tag, int field);

// As `end_if`, for branches whose results need not have one type.
IrValue *end_uniting_if(OnnxNode *node, Conditional *conditional, IrValue *false_result);

// Builds an arm for each alternative of the value, and unites what they give.
typedef IrValue *MatchArm(OnnxNode *node, IrValue *alternative, const void *state);
IrValue *build_match(OnnxNode *node, IrValue *value, MatchArm *arm, const void *state);

// The alternative that is like `type`. The run fails with the message if the value is another.
IrValue *build_narrowed(OnnxNode *node, IrValue *value, const Type *type, const char *message);
