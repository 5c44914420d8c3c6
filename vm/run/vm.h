// The register VM: runs planned modules on heap frames, one thread at a time.
#pragma once

#include "vm/plan/plan.h"
#include "vm/run/cycles.h"

// A call that is waiting for its callee.
typedef struct Frame {
    const Routine *routine;
    const Step *step;
} Frame;

// An operator's step that has just run.
typedef struct Observation {
    const Module *module;
    const char *name;
    const OpCall *call;
    double seconds;
} Observation;

typedef struct Vm {
    Context context;
    // These grow on demand, and are kept while calls need them. Registers that no frame uses are
    // empty.
    Value *registers;
    size_t register_capacity;
    Frame *frames;
    size_t frame_capacity;
    void *workspace_block;
    char *workspace; // aligned within its block; what the planner's offsets refer to
    size_t workspace_size;
    TensorObject *spare; // released, and ready for reuse within the call
    unsigned calls_since_trim;
    Cycles cycles;
    bool shares_references; // the running call's arguments lead to some, which outlive a failure
    // The other modules whose code the call has entered. Frames do not hold them.
    Object **modules;
    size_t module_count;
    size_t module_capacity;
    // Of the running call: where its results may be written, in order.
    TensorObject *const *destinations;
    size_t destination_count;
    // Whether the running call has arguments on loan, and what it has overwritten in them.
    bool has_loans;
    size_t lent_bytes;
    Journal journal;
    // May be NULL. Returning false fails the call.
    bool (*observer)(struct Vm *vm, const Observation *observation);
} Vm;

// Returns false, with no status, when memory ran out. Close the VM either way.
bool vm_open(Vm *vm, const Allocator *allocator);
void vm_close(Vm *vm);

// Between calls: gives back all memory that is kept only for speed.
void vm_shrink(Vm *vm);

// Calls a public function of a planned module with its unbound parameters. The caller has checked
// the arguments against their types (named dimensions are checked here). Those that the call takes
// over are left empty, and the caller releases any others.
bool vm_call(Vm *vm, Module *module, uint32_t function, Value *arguments, Value *out_result);

// Lets the next call update an argument in place. The caller holds the only reference besides the
// argument, and sets the loan back to LOAN_NONE afterwards. With LOAN_MOVABLE, that tensor and any
// of the results may come to have a row stride, so the function must pass only tensors and tuples.
void vm_lend(Vm *vm, TensorObject *tensor, Loan loan);

// After the call: keeps its updates, or undoes them.
void vm_end_loans(Vm *vm, bool succeeded);

// Like `vm_call` for a function that returns tensors and tuples of them, but leaves the tensors, in
// depth-first order, in the destinations' elements. Kernels write there directly where they can.
// A wrong count, dtype or shape fails as STATUS_INPUT. After a failure the elements are undefined,
// unless they are an argument's.
bool vm_call_into(Vm *vm, Module *module, uint32_t function, Value *arguments,
                  TensorObject *const *destinations, size_t destination_count);
