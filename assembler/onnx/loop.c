// A loop is a closure that takes at least one step, and makes a tail call of itself for more. It
// carries a stack for each scanned value, to which the VM appends in place.
#include "assembler/onnx/loop.h"

#include "assembler/ir/types.h"
#include "assembler/onnx/file/tensors.h"
#include "assembler/onnx/graph/cases.h"
#include "assembler/onnx/sequences.h"

static void enter_branch(OnnxNode *node, const Conditional *conditional) {
    node->failed = node->failed || !ir_branch(&conditional->outer, &node->builder);
}

Conditional begin_if(OnnxNode *node, IrValue *condition) {
    Conditional conditional = {node->builder, condition};
    enter_branch(node, &conditional);
    return conditional;
}

void begin_else(OnnxNode *node, Conditional *conditional, IrValue *true_result) {
    if (!node->failed) {
        conditional->if_true = node->builder.block;
        conditional->if_true->result = true_result;
    }
    enter_branch(node, conditional);
}

IrValue *end_if(OnnxNode *node, const Conditional *conditional, IrValue *false_result) {
    IrBlock *if_false = node->builder.block;
    node->builder = conditional->outer;
    if (node->failed || !conditional->if_true) {
        return NULL;
    }
    if_false->result = false_result;
    return node_check(
        node, ir_if(&node->builder, conditional->condition, conditional->if_true, if_false));
}

// The closure's parameters are the index, the carried values and the stacks. Its result is laid out
// as a step's is, with the stacks in the place of the scanned values.
typedef struct Closure {
    const Loop *loop;
    IrFunction *function;
    const Type **types; // of the carried values
    IrValue *index;
    IrValue **carried;
    bool never_breaks;
} Closure;

static size_t result_count(const Loop *loop) {
    return 1 + loop->carried_count + loop->scanned_count;
}

static IrValue *add_parameter(OnnxNode *node, const char *name, const Type *type) {
    return node->failed ? NULL : node_check(node, ir_parameter(&node->builder, name, type));
}

static void start_body(Closure *closure) {
    const Loop *loop = closure->loop;
    OnnxNode *node = loop->node;
    IrProgram *program = node->builder.program;
    node->failed = node->failed || !ir_restart(program, closure->function, &node->builder);
    const Type *counter = node->failed ? NULL : type_tensor(&program->types, DTYPE_INT64, 0, NULL);
    closure->index = add_parameter(node, "step", counter);
    for (size_t i = 0; i < loop->carried_count; i++) {
        closure->carried[i] = add_parameter(node, "carried", closure->types[i]);
    }
}

// Makes the carried types admit what a step gave. Returns whether any changed.
static bool widen_types(Closure *closure, IrValue *const *next) {
    OnnxNode *node = closure->loop->node;
    bool changed = false;
    for (size_t i = 0; !node->failed && i < closure->loop->carried_count; i++) {
        const Type *type = closure->types[i];
        closure->types[i] = union_of(node, type, next[i]->type);
        changed |= closure->types[i] != type;
    }
    return changed && !node->failed;
}

// Adds a parameter for a stack of such values, and gives the stack with this one on it. Values
// whose rank is open wait in a sequence.
static IrValue *push_scanned(const Closure *closure, IrValue *scanned) {
    OnnxNode *node = closure->loop->node;
    expect_tensor(node, scanned, "an output of its body");
    if (!node->failed && !closure->loop->collects &&
        type_alternative(scanned->type, 0)->tensor.dtype == DTYPE_UTF8) {
        return node_refuse(node, "cannot stack strings: carry them, or a sequence of them");
    }
    if (!node->failed && (closure->loop->collects || is_open(scanned, OPEN_UNION))) {
        const Type *type = open_type_of(node, OPEN_SEQUENCE, &scanned->type);
        return build_append(node, add_parameter(node, "items", type), scanned);
    }
    IrValue *row = build_unsqueeze(node, scanned, 0, 1);
    if (node->failed) {
        return NULL;
    }
    TypeTable *table = &node->builder.program->types;
    Shape shape = tensor_shape(&row->type->tensor);
    shape.dims[0] = DIM_ANY;
    const Type *type = type_tensor(table, dtype_of(row), shape.rank, shape.dims);
    type = type ? type_without_names(table, type) : NULL;
    node->failed = !type;
    IrValue *stack = add_parameter(node, "stack", type);
    if (tensor_is_static(&row->type->tensor)) {
        return build_concat(node, 0, IR_VALUES(stack, row));
    }
    // Only the first step can tell the shape of a row.
    Conditional is_first = begin_if(node, build_with_real(node, "equal", closure->index, 0));
    begin_else(node, &is_first, row);
    return end_if(node, &is_first, build_concat(node, 0, IR_VALUES(stack, row)));
}

static void declare_result(const Closure *closure, const IrBuilder *body, const IrValue *goes_on) {
    const Loop *loop = closure->loop;
    OnnxNode *node = loop->node;
    const Type **items = node_allocate(node, result_count(loop), sizeof(const Type *));
    for (size_t i = 0; !node->failed && i < result_count(loop); i++) {
        const IrValue *like = i ? closure->function->parameters.items[i] : goes_on;
        items[i] = type_without_names(&body->program->types, like->type);
        node->failed = !items[i];
    }
    node->failed =
        node->failed || !ir_declare_result(body, type_compound(&body->program->types, TYPE_TUPLE,
                                                               items, result_count(loop)));
}

// `state` is laid out as the result is, and the index takes the place of its first item.
static IrValue *call(const Closure *closure, IrValue *index, IrValue *const *state) {
    OnnxNode *node = closure->loop->node;
    size_t count = result_count(closure->loop);
    IrValue **arguments = node_allocate(node, count, sizeof(IrValue *));
    if (!arguments || node->failed) {
        return NULL;
    }
    for (size_t i = 0; i < count; i++) {
        arguments[i] = i ? state[i] : index;
    }
    return node_check(node, ir_call(&node->builder, closure->function->value, arguments, count));
}

static IrValue **unpack(const Loop *loop, IrValue *tuple) {
    IrValue **fields = node_allocate(loop->node, result_count(loop), sizeof(IrValue *));
    for (size_t i = 0; fields && i < result_count(loop); i++) {
        fields[i] = build_field(loop->node, tuple, i);
    }
    return loop->node->failed ? NULL : fields;
}

static IrValue *may_step(const Loop *loop, IrValue *condition, IrValue *index) {
    IrValue *is_due = loop->limit ? APPLY(loop->node, "less", index, loop->limit) : NULL;
    bool truth;
    if (!is_due || !condition) {
        return condition;
    }
    return ir_is_decided(condition, &truth) && truth
               ? is_due
               : APPLY(loop->node, "logical_and", condition, is_due);
}

static IrValue *step_again(const Closure *closure, IrValue **step) {
    const Loop *loop = closure->loop;
    OnnxNode *node = loop->node;
    IrValue *next = build_with_real(node, "add", closure->index, 1);
    Conditional goes_on = begin_if(node, may_step(loop, step[0], next));
    begin_else(node, &goes_on, call(closure, next, step));
    return end_if(node, &goes_on, build_tuple(node, step, result_count(loop)));
}

// Returns whether it must be built again, for wider types.
static bool try_body(Closure *closure) {
    const Loop *loop = closure->loop;
    OnnxNode *node = loop->node;
    start_body(closure);
    IrBuilder body = node->builder;
    IrValue **step = node->failed ? NULL : loop->step(loop, closure->index, closure->carried);
    if (!step || node->failed || widen_types(closure, step + 1)) {
        return !node->failed;
    }
    ir_is_decided(step[0], &closure->never_breaks);
    for (size_t i = 0; i < loop->carried_count; i++) {
        step[1 + i] = build_as(node, step[1 + i], closure->types[i]);
    }
    for (size_t i = 1 + loop->carried_count; i < result_count(loop); i++) {
        step[i] = push_scanned(closure, step[i]);
    }
    declare_result(closure, &body, step[0]);
    IrValue *result = step_again(closure, step);
    node->failed = node->failed || !ir_return(&body, result);
    return false;
}

// A loop is built again with each loop around it. It starts from the types that it last came to
// from the same beginning, or each level of nesting would double the work. This is where they are.
static MapEntry *settled_types(const Closure *closure) {
    const Loop *loop = closure->loop;
    OnnxNode *node = loop->node;
    uintptr_t *key = node_allocate(node, 2 + loop->carried_count, sizeof *key);
    if (!key) {
        return NULL;
    }
    key[0] = node->proto->span.offset;
    key[1] = (uintptr_t)loop->step;
    for (size_t i = 0; i < loop->carried_count; i++) {
        key[2 + i] =
            (uintptr_t)type_without_names(&node->builder.program->types, loop->initial[i]->type);
    }
    MapEntry *entry = map_insert(node->arena, &node->scope->importer->carried_types, key,
                                 (2 + loop->carried_count) * sizeof *key);
    return entry ? entry : (void *)node_check(node, NULL);
}

static void build_closure(Closure *closure) {
    const Loop *loop = closure->loop;
    OnnxNode *node = loop->node;
    IrBuilder outer = node->builder;
    closure->types = node_allocate(node, loop->carried_count, sizeof(const Type *));
    closure->carried = node_allocate(node, loop->carried_count, sizeof(IrValue *));
    for (size_t i = 0; !node->failed && i < loop->carried_count; i++) {
        closure->types[i] = type_without_names(&outer.program->types, loop->initial[i]->type);
        node->failed = !closure->types[i];
    }
    MapEntry *settled = settled_types(closure);
    const Type *const *earlier = settled ? settled->pointer : NULL;
    for (size_t i = 0; earlier && i < loop->carried_count; i++) {
        // Other ranks may have come from values that differ this time.
        closure->types[i] =
            types_alike(earlier[i], closure->types[i]) ? earlier[i] : closure->types[i];
    }
    closure->function = node->failed ? NULL : ir_closure(&outer, "loop", &node->builder);
    node->failed = !closure->function;
    for (bool is_due = !node->failed; is_due;) {
        is_due = try_body(closure);
    }
    settled = settled_types(closure);
    if (settled) {
        settled->pointer = closure->types;
    }
    node->builder = outer;
}

// A dimension that only a step could tell is as the model declares it, or else 0.
static Shape empty_stack(const Tensor *stack, const ValueInfoProto *declared) {
    Shape shape = tensor_shape(stack);
    bool is_declared = declared && declared->dims.count + 1 == (size_t)shape.rank;
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t size = axis && is_declared ? declared->dims.items[axis - 1].size : 0;
        shape.dims[axis] = dim_is_known(shape.dims[axis]) ? shape.dims[axis] : max_int(size, 0);
    }
    return shape;
}

static IrValue *build_empty_stack(const Loop *loop, size_t index, const Tensor *stack) {
    Shape shape = empty_stack(stack, loop->declared ? &loop->declared[index] : NULL);
    return node_apply(
        loop->node, "zeros",
        NAMED({"shape", LIST_VALUE(shape.dims, shape.rank)}, {"dtype", DTYPE_VALUE(stack->dtype)}),
        NULL, 0);
}

// What the loop gives if it takes no step.
static IrValue **first_state(const Closure *closure) {
    const Loop *loop = closure->loop;
    OnnxNode *node = loop->node;
    IrValue **results = node_allocate(node, result_count(loop), sizeof(IrValue *));
    for (size_t i = 0; results && i <= loop->carried_count; i++) {
        results[i] =
            i ? build_as(node, loop->initial[i - 1], closure->types[i - 1]) : loop->condition;
    }
    for (size_t i = 1 + loop->carried_count; results && i < result_count(loop); i++) {
        const Type *type = type_result(closure->function->value->type)->items[i];
        results[i] = type->kind == TYPE_TENSOR
                         ? build_empty_stack(loop, i - 1 - loop->carried_count, &type->tensor)
                         : build_construct(node, type, SEQUENCE_END, NULL);
    }
    return node->failed ? NULL : results;
}

// Where the number of steps is certain, the scanned values' types can say it.
static void state_length(const Closure *closure, IrValue **scanned) {
    const Loop *loop = closure->loop;
    bool starts;
    Ints limit;
    if (closure->never_breaks && ir_is_decided(loop->condition, &starts) && starts &&
        node_constant_ints(loop->node, loop->limit, &limit) && limit.items[0] > 0) {
        for (size_t i = 0; i < loop->scanned_count; i++) {
            int64_t dims[MAX_RANK] = {limit.items[0]};
            if (rank_of(scanned[i])) {
                scanned[i] = build_reshape(loop->node, scanned[i], dims, rank_of(scanned[i]));
            }
        }
    }
}

static IrValue *stack_like(OnnxNode *node, IrValue *item, const void *sequence) {
    return build_joined(node, (IrValue *)sequence, item->type, 0, true);
}

// After no steps, the items count as having the rank that the model declares, or else their lowest.
static IrValue *stack_of_nothing(const Loop *loop, size_t index, const Tensor *lowest) {
    const ValueInfoProto *declared = loop->declared ? &loop->declared[index] : NULL;
    int64_t rank = declared && declared->has_shape ? (int64_t)declared->dims.count : lowest->rank;
    Shape shape = {0};
    while (shape.rank < MAX_RANK && shape.rank <= rank) {
        shape_push(&shape, DIM_ANY);
    }
    Tensor stack = tensor_view(lowest->dtype, shape.rank, shape.dims, NULL);
    return build_empty_stack(loop, index, &stack);
}

static IrValue *stack_sequence(const Loop *loop, size_t index, IrValue *sequence) {
    OnnxNode *node = loop->node;
    Conditional has_items = begin_if(node, build_is(node, sequence, SEQUENCE_CELL));
    IrValue *last = build_data_field(node, sequence, SEQUENCE_CELL, CELL_ITEM);
    begin_else(node, &has_items, build_match(node, last, stack_like, sequence));
    const Tensor *lowest = &type_alternative(sequence->type->items[0], 0)->tensor;
    return end_uniting_if(node, &has_items, stack_of_nothing(loop, index, lowest));
}

IrValue **build_loop(const Loop *loop) {
    OnnxNode *node = loop->node;
    Closure closure = {loop};
    build_closure(&closure);
    IrValue **state = node->failed ? NULL : first_state(&closure);
    if (!state) {
        return NULL;
    }
    IrValue *start = build_int(node, 0);
    Conditional starts = begin_if(node, may_step(loop, loop->condition, start));
    begin_else(node, &starts, call(&closure, start, state));
    IrValue **results =
        unpack(loop, end_if(node, &starts, build_tuple(node, state, result_count(loop))));
    if (results && !loop->collects) {
        IrValue **scanned = results + 1 + loop->carried_count;
        state_length(&closure, scanned);
        for (size_t i = 0; i < loop->scanned_count; i++) {
            if (is_open(scanned[i], OPEN_SEQUENCE)) {
                scanned[i] = stack_sequence(loop, i, scanned[i]);
            }
        }
    }
    return node->failed ? NULL : results + 1;
}

static bool declares_dtypes(const Loop *loop) {
    bool does = true;
    for (size_t i = 0; i < loop->scanned_count; i++) {
        does &= loop->declared[i].is_tensor && loop->declared[i].data_type;
    }
    return does;
}

static IrValue **results_of_no_steps(const Loop *loop) {
    OnnxNode *node = loop->node;
    IrValue **results = node_allocate(node, result_count(loop), sizeof(IrValue *));
    for (size_t i = 0; !node->failed && i < loop->carried_count; i++) {
        results[i] = loop->initial[i];
    }
    for (size_t i = 0; !node->failed && i < loop->scanned_count; i++) {
        Tensor scalar = {0};
        node->failed = !dtype_from_onnx(node->builder.program->context, loop->declared[i].data_type,
                                        &scalar.dtype);
        results[loop->carried_count + i] = stack_of_nothing(loop, i, &scalar);
    }
    return node->failed ? NULL : results;
}

IrValue **build_model_loop(const Loop *loop) {
    OnnxNode *node = loop->node;
    Importer *importer = node->scope->importer;
    IrValue *starts = may_step(loop, loop->condition, build_int(node, 0));
    bool truth;
    if (node->failed || (ir_is_decided(starts, &truth) && truth) || !declares_dtypes(loop)) {
        return node->failed ? NULL : build_loop(loop);
    }
    // A block of its own can be dropped with whatever was half built.
    Conditional draft = begin_if(node, starts);
    IrValue **results = node->failed ? NULL : build_loop(loop);
    const IrBlock *block = node->builder.block;
    node->builder = draft.outer;
    Fault fault;
    if (results) {
        return ir_splice(&node->builder, block) ? results : (void *)node_check(node, NULL);
    }
    if (importer->lacks_support || !take_fault(importer, &fault)) {
        return NULL;
    }
    node->failed = false;
    require_against(node, APPLY(node, "logical_not", starts), fault);
    return results_of_no_steps(loop);
}

IrValue *loop_result(const Loop *loop) {
    IrValue **results = build_loop(loop);
    return results ? results[0] : NULL;
}

IrValue **unconditional_step(OnnxNode *node, IrValue *const *values, size_t count) {
    IrValue *goes_on = build_real(node, DTYPE_BOOL, true);
    IrValue **step = node_allocate(node, count + 1, sizeof(IrValue *));
    if (step) {
        step[0] = goes_on;
        memcpy(step + 1, values, count * sizeof(IrValue *));
    }
    return step;
}
