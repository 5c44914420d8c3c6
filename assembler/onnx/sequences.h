// Sequences whose length only the run can tell (vm/value/open_types.h), as unions.h describes.
// Lengths and positions are int64 scalars, and the caller has checked the positions.
#pragma once

#include "assembler/onnx/unions.h"

// Unites `item`, which may be NULL, with the types of a sequence's items. NULL if there is no type.
const Type *unite_items(OnnxNode *node, const Type *item, const Type *sequence);

// Either kind of sequence as an open one of this type, which admits its items.
IrValue *build_sequence_as(OnnxNode *node, IrValue *sequence, const Type *type);

// The same with the type that its items have. An empty tuple takes `fallback` as theirs.
IrValue *build_open_sequence(OnnxNode *node, IrValue *sequence, const Type *fallback);

// These two take either kind of sequence, and the rest only open ones.
IrValue *build_length(OnnxNode *node, IrValue *sequence);
IrValue *build_item(OnnxNode *node, IrValue *sequence, IrValue *position);

// The first so many items.
IrValue *build_prefix(OnnxNode *node, IrValue *sequence, IrValue *length);

// Adds an item at the end. The sequence's type widens to admit it.
IrValue *build_append(OnnxNode *node, IrValue *sequence, IrValue *item);

// Adds the items of `source` from a position on.
IrValue *build_append_from(OnnxNode *node, IrValue *sequence, IrValue *source, IrValue *position);

// Concatenates or stacks the items, of which there is at least one. All must be like `item`.
IrValue *build_joined(OnnxNode *node, IrValue *sequence, const Type *item, int axis, bool stacks);
