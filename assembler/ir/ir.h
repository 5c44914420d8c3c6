// The intermediate form: typed, monomorphic and single-assignment, with nested blocks and
// functions.
//
// A value can be used later in its own block, and in the blocks and functions nested there.
// Constants and global functions belong to no block, and can be used anywhere.
#pragma once

#include "vm/bytecode/properties.h"
#include "vm/op/op.h"
#include "vm/value/type.h"

typedef struct IrBlock IrBlock;
typedef struct IrFunction IrFunction;
typedef struct IrValue IrValue;

// `a`, `b`... are the operands.
typedef enum IrKind {
    IR_CONSTANT,
    IR_PARAMETER,
    IR_FUNCTION,  // a global or a closure. Inside a closure, this is also how it calls itself.
    IR_OPERATOR,  // on (a...), with tuple operands flattened
    IR_TUPLE,     // (a...)
    IR_PROJECT,   // a.index
    IR_CONSTRUCT, // constructor(a...)
    IR_IS,        // whether the constructor made a
    IR_FIELD,     // field `index` of a, which the constructor made
    IR_REF_NEW,   // ref(a)
    IR_REF_READ,  // ref_read(a)
    IR_REF_WRITE, // ref_write(a, b)
    IR_CHECK,     // a, with this value's type. Nothing else that is known of a shows through.
    IR_CALL,      // a(b...)
    IR_IF,        // the result of branches[0] if a is true, otherwise of branches[1]
    IR_FAIL,      // no arm fits a. Only as the result of a second branch.
} IrKind;

// The function that a value was written in and, if that was inlined, the calls that led to it.
typedef struct IrFrame {
    const char *function; // as errors name it: "@main", "%loop" or "fn"
    Span call;
    const struct IrFrame *caller;
} IrFrame;

// An operator with its attributes. Within one program, equal ones are the same pointer.
typedef struct IrOperation {
    const Op *op;
    const Attr *attrs;
} IrOperation;

struct IrValue {
    IrKind kind;
    uint32_t count;
    IrValue **operands;
    const Type *type;
    IrBlock *block; // a parameter's is its function's body
    Span span;
    const IrFrame *frame;
    union {
        TensorObject *tensor;           // IR_CONSTANT
        const char *name;               // IR_PARAMETER
        IrFunction *function;           // IR_FUNCTION
        const IrOperation *operation;   // IR_OPERATOR
        const Constructor *constructor; // IR_CONSTRUCT, IR_IS, IR_FIELD
        IrBlock **branches;             // IR_IF
    };
    const int64_t *elements; // of a small integer tensor, as dimensions; or NULL
    uint32_t index;          // IR_PROJECT, IR_FIELD
    bool is_from_shapes;     // a constant that was worked out from the shapes of other values
    bool is_read;            // by the translation of the ONNX node that it is an input of

    // For whichever pass is running.
    bool is_live;
    uint32_t number;
    IrValue *image;
};

typedef ARRAY(IrValue *) IrValues;

struct IrBlock {
    IrFunction *function;
    IrValues values;
    IrValue *result; // NULL while the block is being built
    uint32_t depth;  // of its nesting in its function
    bool has_effects;
};

struct IrFunction {
    const char *name; // without its sigil
    IrFrame frame;
    Span span;
    IrValue *value;     // its type is the function's type
    IrFunction *parent; // NULL for a global
    IrValues parameters;
    IrBlock *body;  // NULL if the host supplies it. Its result is checked against the type's.
    uint32_t index; // among the program's globals
    bool is_public;

    // What the inliner goes by. The first two include nested functions.
    uint32_t size;
    uint32_t depth;
    uint32_t uses;
    bool has_names; // it checks named dimensions, which mean something only within one call
    bool is_recursive;
    bool is_being_copied;
};

// What becomes the module's `DefaultInputs`.
typedef struct IrDefaults {
    IrFunction *unfolded;         // NULL if there are no `values`
    ARRAY(TensorObject *) values; // of its last parameters
    ARRAY(const char *) fixed_names;
} IrDefaults;

// It must not move once it is open.
typedef struct IrProgram {
    Context *context;
    const OpTable *ops;
    Source source;
    bool names_are_hints;
    IrDefaults defaults;   // of @main
    Properties properties; // in `arena`
    ARRAY(IrFunction *) globals;
    ARRAY(const DataDeclaration *) declarations; // in the order in which they were written
    Arena code;                                  // functions, blocks and values
    Arena arena;                                 // the rest, which outlasts `ir_discard_code`
    TypeTable types;
    Map operators_by_name;
    Map operations;
    Map constants_by_content;
    ARRAY(TensorObject *) tensors;
} IrProgram;

// The source's name and text must outlast the program.
void ir_open(IrProgram *program, Context *context, const OpTable *ops, Source source);
void ir_close(IrProgram *program);

// Removes every function, and keeps types, operations and constants.
void ir_discard_code(IrProgram *program);

// NULL, with no status, if there is no such operator.
const Op *ir_find_op(IrProgram *program, const char *name, size_t length);

// `attrs` has an entry for each attribute of the schema. They are checked, and copied.
const IrOperation *ir_operation(IrProgram *program, const Op *op, const Attr *attrs);

// Takes over the reference, also on failure. Equal constants give the same value.
IrValue *ir_adopt_constant(IrProgram *program, TensorObject *tensor);

// A constant with a copy of the view's elements.
IrValue *ir_constant(IrProgram *program, const Tensor *view);
IrValue *ir_bool(IrProgram *program, bool truth);

// What is known of a value that is a tensor.
Tensor ir_tensor(const IrValue *value);

// The value may be NULL.
static inline bool is_op(const IrValue *value, OpId id) {
    return value && value->kind == IR_OPERATOR && value->operation->op->id == id;
}

// For reading the attributes of a value that is an operator.
#define CALL_OF(value) (&(OpCall){.op = (value)->operation->op, .attrs = (value)->operation->attrs})

// Whether it must be computed even if nothing uses it.
bool ir_has_effects(const IrValue *value);

// The blocks inside a value that is in a block itself: a closure's body, or two branches.
static inline int ir_block_count(const IrValue *value) {
    return value->kind == IR_IF ? 2 : value->kind == IR_FUNCTION;
}

static inline IrBlock *ir_block(const IrValue *value, int index) {
    return value->kind == IR_IF ? value->branches[index] : value->function->body;
}

// An anonymous closure has no sigil before its name, which is "fn".
static inline bool ir_is_named(const IrFunction *function) {
    return function->name != function->frame.function;
}
