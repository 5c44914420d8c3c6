// A program as bytecode: typed registers, about twenty opcodes, and unfused operators.
//
// Each register is written by exactly one instruction, or is a parameter or a capture. Jumps only
// go forward, and loops are tail calls. A conditional always has this form, and nests:
//
//         branch  r1, else
//         ...                    the block for True
//         jump    r5, end        or return, tail_call, fail
//   else: ...                    the block for False
//         jump    r8, end        or return, tail_call, fail
//   end:  r9 = join              only if a block jumps; otherwise the enclosing block is over too
//
// A register that is written inside a block cannot be read after the block ends.
#pragma once

#include "vm/bytecode/properties.h"
#include "vm/op/op.h"
#include "vm/value/type.h"

#define NO_INDEX UINT32_MAX

// The numbers are stored in bytecode files. `a`, `b`... are the instruction's operand registers.
typedef enum Opcode {
    OPCODE_CONSTANT,   // result = constants[index]
    OPCODE_OPERATOR,   // result = operators[index](a...): tensors in, a tensor or a tuple out
    OPCODE_TUPLE,      // result = (a...)
    OPCODE_PROJECT,    // result = a.index
    OPCODE_CONSTRUCT,  // result = constructor `index` of the result's type, on (a...)
    OPCODE_IS,         // result = whether a was made by constructor `index`
    OPCODE_FIELD,      // result = field `field` of a; fails unless constructor `index` made it
    OPCODE_CLOSURE,    // result = functions[index], capturing (a...)
    OPCODE_SELF,       // result = the closure that is running
    OPCODE_REF_NEW,    // result = ref(a)
    OPCODE_REF_READ,   // result = ref_read(a)
    OPCODE_REF_WRITE,  // result = (), after ref_write(a, b)
    OPCODE_CHECK,      // result = a; fails unless its tensors have the result type's dimensions
    OPCODE_CALL,       // result = functions[index](a...), which captures nothing
    OPCODE_CALL_VALUE, // result = a(b...)
    OPCODE_JOIN,       // result = the value that the jump carried
    OPCODE_BRANCH,     // goes on if the scalar bool a is true, otherwise to `index`
    OPCODE_JUMP,       // carries a to the join at `index`
    OPCODE_TAIL_CALL,  // returns functions[index](a...)
    OPCODE_TAIL_CALL_VALUE, // returns a(b...)
    OPCODE_RETURN,          // returns a
    OPCODE_FAIL,            // no arm of a `match?` fits the value a
    OPCODE_COUNT,
} Opcode;

static inline bool opcode_has_result(Opcode opcode) { return opcode <= OPCODE_JOIN; }

typedef struct Instruction {
    Opcode opcode;
    uint32_t result; // a register, or NO_INDEX
    uint32_t index;
    uint32_t field;
    uint32_t site;
    uint32_t operand_count;
    const uint32_t *operands;
} Instruction;

// Where an instruction came from. Inlined code keeps the chain of calls that led to it.
typedef struct Site {
    Span span;
    const char *function; // as errors name it: "@main", "%loop" or "fn"
    uint32_t caller;      // the site of the inlined call, which is a lower index; or NO_INDEX
} Site;

typedef struct OperatorUse {
    const Op *op;
    const Attr *attrs;
    _Atomic uint64_t draws; // how often a random operator has run from its own seed
} OperatorUse;

// What the host has supplied for an extern function: C, or another module's function. Never stored.
typedef struct Link {
    void (*function)(void);
    const Routine *routine;
    Object *owner; // of the routine
} Link;

// The registers start with the parameters, and then the captures. Named dimensions in their types,
// and in those of `check` results and the function's result, must agree within one call.
typedef struct Function {
    const char *name; // without the `@`
    bool is_public;   // a `def` that the host can call; its name is unique and it captures nothing
    bool is_extern;   // has no code: the host supplies it
    const Type *type; // TYPE_FUNCTION
    const char *const *parameter_names;
    // For each parameter, the constant that is bound to it, or NO_INDEX. NULL if none is bound.
    // The host passes only the unbound ones. Calls within the module pass all of them.
    uint32_t *bindings;
    uint32_t capture_count;
    uint32_t register_count;
    const Type *const *register_types;
    uint32_t instruction_count;
    const Instruction *instructions;
    uint32_t site; // of its header
    Link link;
} Function;

static inline uint32_t function_arity(const Function *function) {
    return function->type->count - 1;
}

// A function's results are the fields of the tuple that it returns, or else the one value.
static inline uint32_t function_result_count(const Function *function) {
    const Type *type = type_result(function->type);
    return type->kind == TYPE_TUPLE ? type->count : 1;
}

static inline const Type *function_result_type(const Function *function, size_t index) {
    const Type *type = type_result(function->type);
    return type->kind == TYPE_TUPLE ? type->items[index] : type;
}

static inline bool function_binds(const Function *function, size_t parameter) {
    return function->bindings && function->bindings[parameter] != NO_INDEX;
}

// Gives the function `bindings` that bind nothing, unless it has some.
bool function_allow_bindings(Function *function, Arena *arena);

// An ONNX model's inputs that have initializers. The entry function has those folded in as
// constants. Its unfolded twin is the same graph with `count` more parameters, which are bound to
// the initializers, and takes the entry's place once the host gives one of them another value.
typedef struct DefaultInputs {
    uint32_t entry;
    uint32_t unfolded; // equal to `entry` if that is the twin already, or if `count` is 0
    uint32_t count;
    uint32_t fixed_count; // of the inputs that can only be constants
    const char *const *fixed_names;
} DefaultInputs;

// The source of a program that was linked into a module. The sites from `first_site` on lie in it,
// as far as the next one's.
typedef struct LinkedSource {
    Source source;
    bool names_are_hints;
    uint32_t first_site;
} LinkedSource;

typedef struct Plan Plan;

// Everything lives in the arena, apart from the constants. Whoever adds to a module first points
// `arena.context` at their own context. Once planned, only its atomics change, and threads may
// share it.
typedef struct Module {
    Resource resource;
    Arena arena;
    const OpTable *ops;
    Source source;
    ARRAY(LinkedSource) linked_sources;
    TypeTable types;
    bool names_are_hints;            // named dimensions are not checked, as ONNX has it
    ARRAY(TensorObject *) constants; // once planning starts, see `module_read_constant`
    ARRAY(OperatorUse) operators;
    ARRAY(Site) sites;
    ARRAY(Function) functions;
    DefaultInputs defaults; // zeroed if there are none
    Properties properties;
    bool is_verified;
    Plan *draft_plan;   // complete but perhaps for its packed weights
    Plan *_Atomic plan; // the same, once it is ready to run
    atomic_int planner; // the process whose thread is planning it, or 0
} Module;

Module *module_create(Context *context, const OpTable *ops);

static inline void module_release(Module *module) { object_release((Object *)module); }

// Adds a constant, and retains it.
bool module_add_constant(Module *module, TensorObject *tensor, uint32_t *out_index);

// The same, unless `pool` has the constant's address already. `pool` lives in the arena.
bool module_pool_constant(Module *module, Arena *arena, Map *pool, TensorObject *tensor,
                          uint32_t *out_index);

// Adds an operator, with a copy of its attributes.
bool module_add_operator(Module *module, const Op *op, const Attr *attrs);

// For each function, whether any instruction names it. In the arena.
bool *module_find_mentions(const Module *module, Arena *arena);

// Which source a site lies in: 0 for the module's own, and from 1 for the linked ones.
size_t module_source_index(const Module *module, uint32_t site);

static inline const Source *module_source(const Module *module, size_t index) {
    return index ? &module->linked_sources.items[index - 1].source : &module->source;
}

static inline const Source *module_source_at(const Module *module, uint32_t site) {
    return module_source(module, module_source_index(module, site));
}

bool function_names_are_hints(const Module *module, const Function *function);

// Places the newest status frame at a site, adds a frame for each function that the site is in,
// and returns false.
bool module_fail_at(Context *context, const Module *module, uint32_t site);

// Adds a located frame for a call that was under way at a site, and for each that it is inlined in.
void module_fail_through(Context *context, const Module *module, uint32_t site);
