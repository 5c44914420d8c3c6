// Open types: data types in which the ONNX importer keeps what only the run can tell.
//
//     type OnnxUnion[A, B] { OnnxFirst(A), OnnxOther(B) }      B may be a union again
//     type OnnxSequence[T] { OnnxEnd, OnnxCell(T, int64, OnnxSequence[T], OnnxSequence[T]) }
//     type OnnxNone { OnnxAbsent }
//
// A tensor of unknown rank is a union of one tensor type for each rank, and an optional is a union
// with OnnxNone. To the verifier and the VM they are ordinary data types. The API hides them.
#pragma once

#include "vm/value/type.h"

// The highest rank of an input whose shape is not stated.
enum { MAX_OPEN_RANK = 8 };

typedef enum OpenKind { OPEN_UNION, OPEN_SEQUENCE, OPEN_NONE, OPEN_KIND_COUNT } OpenKind;

// Constructors' tags.
enum { UNION_FIRST, UNION_OTHER };
enum { SEQUENCE_END, SEQUENCE_CELL };

// A sequence is Myers's applicative random-access stack. A cell has the last item, the length, the
// sequence before that item, and a jump further back. So appending takes constant time, and
// finding an item logarithmic time.
enum { CELL_ITEM, CELL_LENGTH, CELL_REST, CELL_JUMP, CELL_FIELD_COUNT };

// The length of the sequence that a cell of this length jumps to.
size_t sequence_jump(size_t length);

const DataDeclaration *open_type_declare(TypeTable *table, OpenKind kind);

// It goes by names and counts. A program may have given the fields other types.
bool declaration_is_open(const DataDeclaration *declaration, OpenKind kind);
bool type_is_open(const Type *type, OpenKind kind);

// NULL past the last. A type that is no union is its own only alternative.
const Type *type_alternative(const Type *type, size_t index);

bool type_is_optional(const Type *type);

// As `type_print`, but with open types as a program has to write them.
void type_print_exactly(Text *text, const Type *type);
