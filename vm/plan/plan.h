// A plan: verified bytecode turned into the steps that the VM runs. It is derived and never stored,
// and all of a module's VMs share it.
#pragma once

#include "vm/plan/weights.h"

typedef enum Home {
    HOME_NOWHERE,   // an argument that the callee was specialised to
    HOME_CONSTANT,  // in the plan
    HOME_SCALAR,    // in a register, unboxed
    HOME_OBJECT,    // in a register
    HOME_WORKSPACE, // a tensor that never leaves its basic block
} Home;

// Whether a result that is a contiguous part of the first operand becomes a view of it.
typedef enum Sharing {
    SHARE_NEVER,
    SHARE_IF_LARGE, // if it is at least half of what it would keep alive
    SHARE_ALWAYS,
} Sharing;

// Where a step finds an operand or leaves a result.
typedef struct Slot {
    Home home;
    union {
        bool is_last_use; // the step moves or releases the operand's register
        bool is_brief;    // the result does not outlive its basic block
    };
    uint8_t sharing;
    // For a result that the function returns: its place among the returned tensors, from 1.
    uint16_t destination;
    size_t index; // a register, or an offset in the workspace
    union {
        Value *constant;           // HOME_CONSTANT
        const struct Whole *whole; // HOME_OBJECT: the concatenation that a result is written into
    };
    union {
        void *data;    // of that constant
        size_t offset; // in bytes: of an operand in its register's tensor, or a result in its whole
    };
} Slot;

// A concatenation in a register, which the first of its parts to be computed allocates.
typedef struct Whole {
    Slot slot;
    Tensor type;
    bool is_static; // otherwise it has its parts' dimensions, but for the last
} Whole;

typedef enum StepKind {
    STEP_LOOP,           // one elementwise loop over a few elements, with nothing to broadcast
    STEP_SCALAR,         // the same on one or two scalars, as counters and conditions are
    STEP_STATIC_KERNEL,  // an operator whose shapes were settled when planning
    STEP_DYNAMIC_KERNEL, // an operator whose rule runs first
    STEP_VIEW,           // the same tensor under other dimensions
    STEP_PARTS,          // an operator whose results may be views of parts of its operand
    STEP_FOREIGN,        // the C function behind an extern function
    STEP_RESERVE,        // makes the workspace large enough for the block
    STEP_GUARD,          // checks the dimensions that later steps rely on
    STEP_CHECK,  // also checks named dimensions; both move the value to their result, if any
    STEP_RECORD, // a tuple, data value, closure or reference
    STEP_PROJECT,
    STEP_IS,
    STEP_FIELD,
    STEP_REF_READ,
    STEP_REF_WRITE,
    // Empties a reference that is about to be written, unless another of its operands is the same
    // reference or the host could see it after a failure.
    STEP_REF_VACATE,
    STEP_RELEASE, // lets go of values that no later step reads
    STEP_BRANCH,
    STEP_JUMP,
    STEP_CALL, // of `routine`, or of the first operand if that is NULL
    STEP_TAIL_CALL,
    // A tail call of the running routine. Its results are the parameters that change, and it goes
    // on at `target`, which is past the first checks if they are sure to hold.
    STEP_REPEAT,
    STEP_RETURN,
    STEP_FAIL,
} StepKind;

typedef struct ShapeMemo ShapeMemo;

typedef struct Step {
    StepKind kind;
    uint32_t site;
    uint32_t in_count;
    uint32_t out_count;
    const Slot *slots; // the operands, then the results
    // For operators: what is known of each slot's tensor.
    const Tensor *views;
    const Op *op;
    const char *name; // the operator's, and those of all that was fused with it
    const Attr *attrs;
    const void *state;
    ShapeMemo *memo; // may be NULL
    union {
        const ElementKernel *element_kernel;
        const Routine *routine;
        const Constructor *constructor;
        const Type *type;
        size_t size;
        uint32_t target;
    };
    union {
        uint32_t field;
        ValueKind record_kind;
        bool is_static;        // STEP_VIEW
        bool reads_parameters; // STEP_REPEAT
    };
    bool releases; // whether any operand is at its last use
    // If nothing else holds the first operand, an operator's result takes over its memory, and a
    // field is moved out of it.
    bool reuses_operand;
} Step;

// A function, specialised to the constants that it is known to receive. Its registers start with
// the parameters, the captures and the running closure, and end with its named dimensions.
struct Routine {
    Module *module;
    const Function *function;
    uint32_t parameter_count;
    bool is_tuned;
    uint32_t boxed_end; // the results that need releasing come first, and end here
    uint32_t register_count;
    uint32_t name_count;
    const int64_t *names; // sorted by `compare_names`
    const Step *steps;
    uint32_t step_count;
};

static inline int compare_names(const void *a, const void *b) {
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

static inline uint32_t routine_input_count(const Routine *routine) {
    return routine->parameter_count + routine->function->capture_count + 1;
}

struct Plan {
    Resource resource;
    Arena arena;
    bool tuned;
    const Routine **entries; // for each public function
    ARRAY(const Routine *) routines;
    ARRAY(Object *) objects; // the constants that steps read
    ARRAY(PackedWeights *) weights;
};

// Plans a verified module unless it has a plan already. `optimise` is false for -O0.
// Several threads may call this at once.
bool module_plan(Context *context, Module *module, bool optimise);
