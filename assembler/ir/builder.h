// Builds the IR, and types each value as it is added.
//
// A function here that fails returns NULL or false, with the error placed at the builder's span.
// Given a NULL value or type it fails silently, so calls can nest and be checked once. What comes
// back may be an earlier value or a constant, if that is what the operation amounts to.
#pragma once

#include "assembler/ir/ir.h"

// A place where values are added. `(IrBuilder){.program = program}` can start global functions.
typedef struct IrBuilder {
    IrProgram *program;
    IrBlock *block;
    const IrFrame *frame;
    Span span; // for the values that are added next
} IrBuilder;

// Expands to an array of values and its length.
#define IR_VALUES(...) (IrValue *[]){__VA_ARGS__}, LIST_LENGTH(IrValue *, __VA_ARGS__)

// Functions. Start one, add its parameters and code through `out_body`, and end with `ir_return`.
// Names are copied. A closure's may be NULL.
IrFunction *ir_global(const IrBuilder *builder, const char *name, IrBuilder *out_body);
IrFunction *ir_closure(const IrBuilder *builder, const char *name, IrBuilder *out_body);
IrValue *ir_parameter(const IrBuilder *body, const char *name, const Type *type);

// Gives the function its type, after which its body can call it. Otherwise `ir_return` does.
bool ir_declare_result(const IrBuilder *body, const Type *result);
bool ir_return(const IrBuilder *body, IrValue *result);

// Gives a function a new, empty body, without parameters. It keeps its type.
bool ir_restart(IrProgram *program, IrFunction *function, IrBuilder *out_body);

// Conditionals. Start two branches, build them, set each block's `result`, and call `ir_if`.
// Dimensions in which the results differ become `?`.
bool ir_branch(const IrBuilder *builder, IrBuilder *out_branch);
IrValue *ir_if(const IrBuilder *builder, IrValue *condition, IrBlock *if_true, IrBlock *if_false);
IrValue *ir_fail(const IrBuilder *branch, IrValue *unmatched);

// Moves the values of a branch that will be no part of a conditional to the block that it came
// from.
bool ir_splice(const IrBuilder *builder, const IrBlock *branch);

// Whether a value is a constant scalar bool.
bool ir_is_decided(const IrValue *condition, bool *out_truth);

// An operator on operands as they are written, with tuples where it takes tuples. `attrs` may be
// NULL. Small constant operations are folded, and so is arithmetic on shapes that are known.
IrValue *ir_apply(const IrBuilder *builder, const char *op_name, IrValue *const *operands,
                  size_t count, const NamedAttr *attrs);
IrValue *ir_operator(const IrBuilder *builder, const IrOperation *operation,
                     IrValue *const *operands, size_t count);

// Likewise, on the tensors that IR_OPERATOR has as its operands.
IrValue *ir_flat_operator(const IrBuilder *builder, const IrOperation *operation,
                          IrValue *const *tensors, size_t count);

IrValue *ir_tuple(const IrBuilder *builder, IrValue *const *fields, size_t count);
IrValue *ir_project(const IrBuilder *builder, IrValue *tuple, size_t index);

// The callee's named dimensions stand for those of the arguments.
IrValue *ir_call(const IrBuilder *builder, IrValue *callee, IrValue *const *arguments,
                 size_t count);

// The value with exactly this type, which must agree with its own.
IrValue *ir_ascribe(const IrBuilder *builder, IrValue *value, const Type *type);

// The value, checked if the type promises dimensions that its own does not.
IrValue *ir_coerce(const IrBuilder *builder, IrValue *value, const Type *type);

// Keeps a `require` from being dead code, by checking the size of its result.
IrValue *ir_keep_requirement(const IrBuilder *builder, IrValue *requirement);

// Data types and references. The caller has seen that the operands are of the right kinds.
IrValue *ir_construct(const IrBuilder *builder, const Type *type, const Constructor *constructor,
                      IrValue *const *fields);
IrValue *ir_is(const IrBuilder *builder, IrValue *data, const Constructor *constructor);
IrValue *ir_field(const IrBuilder *builder, IrValue *data, const Constructor *constructor,
                  uint32_t index);
IrValue *ir_ref_new(const IrBuilder *builder, IrValue *content);
IrValue *ir_ref_read(const IrBuilder *builder, IrValue *reference);
IrValue *ir_ref_write(const IrBuilder *builder, IrValue *reference, IrValue *content);

// Adds a value without checking it. The draft gives its kind, type and details.
IrValue *ir_append(const IrBuilder *builder, const IrValue *draft, IrValue *const *operands,
                   size_t count);

// Adds an IR_OPERATOR of a block that is being replaced, on operands that are like its own.
IrValue *ir_move(const IrBuilder *builder, IrValue *operation, IrValue *const *operands);

// Reports that the program is refused, at the builder's span. Returns NULL.
void *ir_refuse(const IrBuilder *builder, const char *format, ...) PRINTF_LIKE(2);

// Refuses with "expected WHAT, but found a tuple: (int32, int32)". Returns NULL.
void *ir_refuse_kind(const IrBuilder *builder, const char *what, const Type *found);

// Places a failure's cause at the builder's span, unless it has a place. Returns NULL.
void *ir_failed(const IrBuilder *builder);
