// The syntax tree, with every name resolved, and the function that parses one.
//
// Variables and type variables are numbered together, as slots. In an annotation, a TYPE_PARAMETER
// is the type variable in that slot. One that no function declares stands for a type left out.
#pragma once

#include "assembler/call_graph.h"
#include "assembler/ir/ir.h"

typedef struct Expr Expr;
typedef struct FunctionSyntax FunctionSyntax;

typedef struct Variable {
    const char *name;
    Span span;
    uint32_t slot;
    const Type *annotation; // may be NULL, but not for a parameter
    const Expr *value;      // if `let` or a graph binding gives it one
} Variable;

// A name that can be used before it is defined.
typedef struct Symbol {
    const char *name;
    Span first_use;
    uint32_t index; // among those of its kind
    bool is_defined;
    union {
        const FunctionSyntax *function;
        const Constructor *constructor;
        DataDeclaration *declaration;
    };
} Symbol;

typedef struct Pattern {
    enum { PATTERN_ANY, PATTERN_TUPLE, PATTERN_CONSTRUCTOR } kind;
    Span span;
    const Variable *variable; // PATTERN_ANY; NULL for `_`
    const Symbol *symbol;     // PATTERN_CONSTRUCTOR
    ARRAY(const struct Pattern *) items;
} Pattern;

// Evaluates `value`, and binds it if there is a variable.
typedef struct Statement {
    const Variable *variable;
    const Expr *value;
} Statement;

typedef ARRAY(Statement) Statements;

typedef enum ExprKind {
    EXPR_CONSTANT,
    EXPR_VARIABLE,
    EXPR_GLOBAL,
    EXPR_FUNCTION,
    EXPR_OPERATOR,  // items: the operands
    EXPR_CONSTRUCT, // items: the fields
    EXPR_CALL,      // items: the callee, then the arguments
    EXPR_TUPLE,
    EXPR_PROJECT,
    EXPR_REF_NEW,
    EXPR_REF_READ,
    EXPR_REF_WRITE,
    EXPR_BLOCK,         // items: the result
    EXPR_IF,            // items: the condition and both branches
    EXPR_MATCH,         // items: the value, then an arm for each pattern
    EXPR_PARTIAL_MATCH, // likewise
} ExprKind;

struct Expr {
    ExprKind kind;
    uint32_t count;
    const Expr *const *items;
    Span span;
    union {
        IrValue *constant;
        const Variable *variable;
        const Symbol *symbol; // a global or a constructor
        const FunctionSyntax *function;
        const IrOperation *operation;
        size_t index;
        const Statements *statements;
        const Pattern *const *patterns;
    };
};

struct FunctionSyntax {
    const char *name; // NULL for an anonymous one
    Span span;        // of its header
    bool is_global;
    uint32_t index;       // among the definitions
    const Variable *self; // how a `fn` refers to itself, or NULL
    // Its type parameters and, if it has any, the types that its parameters leave out.
    ARRAY(uint32_t) type_slots;
    ARRAY(const Variable *) parameters;
    const Type *result;    // may be NULL
    const Expr *body;      // NULL for `extern def`
    bool omits_parameters; // an `extern def` without brackets
};

typedef struct Tree {
    ARRAY(const FunctionSyntax *) definitions; // in the order of the text
    ARRAY(CallNode) calls;                     // for each definition, those that it mentions
    uint32_t slot_count;
} Tree;

// Parses the program's source, and then trims the metadata section off it. Types, constants and
// operations go into the program, and the tree into the arena.
bool parse_program(IrProgram *program, Arena *arena, Tree *out_tree);
