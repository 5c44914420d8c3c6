// What an operator is, and how the assembler, verifier, planner and VM call one.
#pragma once

#include "vm/op/attribute.h"
#include "vm/op/id.h"
#include "vm/value/element_loop.h"
#include "vm/value/journal.h"
#include "vm/value/value.h"

typedef struct Op Op;
typedef struct Lowerings Lowerings;

enum { MAX_RESULTS = 1 << 16 };

// One use of an operator. The shape rule and the kernel both receive it, so they can share the code
// that reads and checks attributes.
typedef struct OpCall {
    Context *context;
    const Op *op;
    const Attr *attrs; // one for each entry of the schema, already checked against it
    const Tensor *in;  // with tuple operands flattened; their dtypes are already checked
    int in_count;
    Tensor *out; // added by the rule with `op_yield`; allocated, uninitialised, before the kernel
    int out_count;
    bool yields_tuple; // the result is a tuple even if it has one field
    bool lacks_values; // the rule wanted an operand's values, so it runs again when they are known
    bool tuned;        // false under -O0: kernels then take their plain path
    StatusCode blame;  // for `op_fail`: STATUS_PROGRAM before the run, STATUS_RUNTIME during it
    const void *state; // what the planner prepared for one of its own operators
    TensorObject **owned; // the results' objects, where `op_run` or `op_allocate` made them
    // To run on each finished range of the result; only for operators that told the planner so.
    const struct ElementRun *epilogue;
    uint32_t site;    // in the module, for errors
    Journal *journal; // may be NULL; see OP_UPDATES
    // For a cache on loan: how many of its last rows are known to be zeros, before and after.
    int64_t given_zero_rows;
    int64_t left_zero_rows;
} OpCall;

// Checks the operands and yields the results' types. It runs on whatever is known: during inference
// and verification, dimensions may be names or `?`, and only constants have data. It must refuse
// everything that the kernel cannot handle, and a result's rank and dtype may not depend on what is
// unknown. Where something was unknown, it runs again on the real operands just before the kernel.
typedef bool ShapeRule(OpCall *call);

// Fills every element of the results, which overlap the operands only as its traits allow. It is
// not called when all results are empty. It fails only on what depends on data, on memory, or when
// told to stop.
typedef bool Kernel(OpCall *call);

// Chooses the loop for a call that the rule has accepted, from dtypes, attributes and constant
// operands. Returns false, with no status, if the operation can fail and so must not be fused.
typedef bool ElementChooser(const OpCall *call, ElementKernel *out_kernel);

// Works out the type of operand `index`, which has no annotation, from the first operand and the
// attributes: a weight or a bias. `call->in[0]` is the only valid operand. False, with no status,
// if they do not decide it.
typedef bool OperandGuesser(const OpCall *call, int index, DType *out_dtype, Shape *out_shape);

// The arithmetic in a call that has run, for profiles. A multiply-add counts as two.
typedef double FlopCounter(const OpCall *call);

// Says which kernel a call runs, and in what form it has its weights, for the plan's listing.
// The call has only its operator and its state.
typedef Label Describer(const OpCall *call);

// Where the results start among the first operand's elements, if they lie there one after another.
// Otherwise NOT_CONTIGUOUS, or DIM_ANY if that or the place depends on what is unknown. The rule
// has accepted the call.
typedef int64_t PartFinder(OpCall *call);
enum { NOT_CONTIGUOUS = -1 };

// Whether the kernel honours the `row_stride` of an operand, or of a result: those count on from
// the operands.
typedef bool StrideTaker(const OpCall *call, int index);

typedef enum Fusion {
    FUSION_OPAQUE,
    FUSION_ELEMENTWISE, // broadcasts its operands; has `choose`
    FUSION_VIEW,        // the result has the first operand's bytes, in another shape or the same
} Fusion;

enum OpTraits {
    // Each result element is a copy of an element of the first operand (of any field, if that is a
    // tuple), so inference can run the kernel on symbolic dimensions.
    OP_MOVES_DATA = 1,
    OP_IS_INTERNAL = 2, // tvmlite's own, not one of Relay's
    // It broadcasts its first operand, so a result with as many elements can be a view of that.
    OP_BROADCASTS = 4,
    // Its one result is its first operand with some elements changed or added, and may be given
    // that operand's memory if they all keep their offsets. The kernel sees that the two have the
    // same `data`, and leaves out the copy. It may fail halfway, so it first saves in the call's
    // `journal` the elements that it overwrites.
    OP_UPDATES = 1 << 6,
    OP_APPENDS = 1 << 7, // likewise, for a result that only adds elements
    // Each run gives other results, so it is never folded, shared, moved or dropped. Its `state` is
    // its `OperatorUse.draws`.
    OP_IS_RANDOM = 1 << 8,
    // Its result is its operands side by side along `axis`. It does not copy one that is there.
    OP_JOINS = 1 << 12,
};

enum OperandFlags {
    OPERAND_LIKE_FIRST = 1, // has the dtype of the first tensor
    OPERAND_TUPLE = 2,      // a non-empty tuple of tensors; all of an operator's tuples are as long
    OPERAND_SHAPE_ONLY = 4, // its elements are never read, and its data may be NULL in the kernel
    OPERAND_OPTIONAL = 8, // may be left out, with all that follow it; not for operators with tuples
};

typedef struct OperandSpec {
    const char *name;
    unsigned dtypes;
    unsigned flags;
} OperandSpec;

#define OPERANDS(...)                                                                              \
    (const OperandSpec[]) {                                                                        \
        __VA_ARGS__, { 0 }                                                                         \
    }

struct Op {
    const char *name;
    const char *summary;         // one sentence, for the reference and the REPL's help
    const OperandSpec *operands; // ends with `{0}`; NULL for none
    const AttrSpec *attrs;
    ShapeRule *shape;
    Kernel *kernel;
    Fusion fusion;
    unsigned traits;
    ElementChooser *choose;
    OperandGuesser *guess;
    OpId id;
    // Tell apart the operators that share a rule or a kernel.
    int variant;
    const void *detail;
    FlopCounter *flops;    // for products and convolutions
    Describer *describe;   // for the planner's own operators
    PartFinder *find_part; // for operators whose results may be views
    StrideTaker *takes_stride;
    // Bit i: the kernel reads operand i only through `view_of`, if at all, so any row stride will
    // do. So it is with the result that takes over such an operand.
    uint8_t viewed_operands;
};

typedef struct OpTable {
    const Op *const *families;  // ends with NULL; each family ends with `{0}`
    const char *const *refused; // Relay's compiler internals, refused by name; ends with NULL
    const Lowerings *lowerings; // the planner's rewrites onto tuned kernels (vm/plan/graph.h)
} OpTable;

// A linear search. NULL, with no status, if there is no such operator.
const Op *op_find(const OpTable *table, const char *name);

// The first operator with this id, which the table must have.
const Op *op_with_id(const OpTable *table, OpId id);

// Likewise for a member of a family, which is defined in the same file as the first.
const Op *op_with_variant(const OpTable *table, OpId id, int variant);

// The operator at `index` in the order of the table, or NULL past the end.
const Op *op_at(const OpTable *table, size_t index);

int op_operand_count(const Op *op); // as written, with the optional ones

Label dtypes_label(unsigned dtypes); // "a float dtype or bool"

// The entry that describes flattened operand `index` of `count`, which `op_check` has accepted.
const OperandSpec *op_operand_spec(const Op *op, int count, int index);

// The three stages of a call. The caller sets `context`, `op`, `attrs`, `in`, `in_count`, `tuned`
// and `blame`. All three use the context's scratch arena, which the caller rewinds afterwards.

// Checks the attributes, and the number and dtypes of the operands.
bool op_check(OpCall *call);

// Runs the shape rule, which sets `out`.
bool op_infer(OpCall *call);

// After `op_infer` on real operands: allocates the results into `owned` and runs the kernel.
// On success the caller releases them, as `op_release_results` does.
bool op_run(OpCall *call);
void op_release_results(OpCall *call);

// Whether the results' shapes are settled, so that the rule need not run again.
bool op_is_static(const OpCall *call);

// One for each element of an elementwise result, and 0 if the operator keeps no count.
double op_flops(const OpCall *call);

// Adds the frame "in divide(Tensor[(4), int32], int32)", and returns false.
bool op_fail_within(const OpCall *call);

// An attribute by name, for `op_attrs`. Lists of them end with `{0}`.
typedef struct NamedAttr {
    const char *name;
    Attr value;
} NamedAttr;

#define NAMED(...)                                                                                 \
    (const NamedAttr[]) {                                                                          \
        __VA_ARGS__, { 0 }                                                                         \
    }

// The operator's attributes: copies of those given (the list may be NULL), and defaults for the
// rest.
Attr *op_attrs(Arena *arena, const Op *op, const NamedAttr *given);
