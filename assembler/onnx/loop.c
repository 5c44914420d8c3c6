// A loop is a closure that takes at least one step, and calls itself for more.
//
// With nothing to scan, that is a tail call. Otherwise the closure does each half of its range of
// steps by a call and joins what they scanned, so n steps copy each element log n times, not n.
#include "assembler/onnx/loop.h"

#include "assembler/ir/types.h"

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

// The closure's parameters are the index, the end of its range if it scans, and the carried values.
// Its result is laid out as a step's is.
typedef struct Closure {
    const Loop *loop;
    IrFunction *function;
    const Type **types; // of the carried values
    IrValue *index;
    IrValue *end;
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
    closure->end = loop->scanned_count ? add_parameter(node, "end", counter) : NULL;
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
        if (!types_alike(type, next[i]->type)) {
            return node_refuse(node,
                               "expected carried value %zu to keep its rank and dtype, or its "
                               "length as a sequence, but found %s and then %s",
                               i, type_label(type).text, type_label(next[i]->type).text);
        }
        closure->types[i] = type_join(&node->builder.program->types, type, next[i]->type);
        node->failed = !closure->types[i];
        changed |= closure->types[i] != type;
    }
    return changed && !node->failed;
}

// The scanned values already have their new axis.
static void declare_result(const Closure *closure, const IrBuilder *body, IrValue **step) {
    const Loop *loop = closure->loop;
    OnnxNode *node = loop->node;
    TypeTable *table = &body->program->types;
    const Type **items = node_allocate(node, result_count(loop), sizeof(const Type *));
    for (size_t i = 0; !node->failed && i < result_count(loop); i++) {
        items[i] = i && i <= loop->carried_count ? closure->types[i - 1] : step[i]->type;
        if (i > loop->carried_count) {
            Shape shape = tensor_shape(&items[i]->tensor);
            shape.dims[0] = DIM_ANY;
            items[i] = type_tensor(table, dtype_of(step[i]), shape.rank, shape.dims);
        }
        items[i] = items[i] ? type_without_names(table, items[i]) : NULL;
        node->failed = !items[i];
    }
    node->failed = node->failed || !ir_declare_result(body, type_compound(table, TYPE_TUPLE, items,
                                                                          result_count(loop)));
}

static IrValue *call(const Closure *closure, IrValue *index, IrValue *end,
                     IrValue *const *carried) {
    OnnxNode *node = closure->loop->node;
    IrValue **arguments = node_allocate(node, closure->loop->carried_count + 2, sizeof(IrValue *));
    if (!arguments) {
        return NULL;
    }
    size_t count = closure->end ? 2 : 1;
    arguments[0] = index;
    arguments[1] = end;
    for (size_t i = 0; i < closure->loop->carried_count; i++) {
        arguments[count++] = carried[i];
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
    begin_else(node, &goes_on, call(closure, next, NULL, step + 1));
    return end_if(node, &goes_on, build_tuple(node, step, result_count(loop)));
}

static IrValue *step_by_halves(const Closure *closure, IrValue *length) {
    const Loop *loop = closure->loop;
    OnnxNode *node = loop->node;
    IrValue *middle =
        APPLY(node, "add", closure->index, build_with_real(node, "divide", length, 2));
    IrValue *first_half = call(closure, closure->index, middle, closure->carried);
    IrValue **first = unpack(loop, first_half);
    if (!first) {
        return NULL;
    }
    Conditional goes_on = begin_if(node, first[0]);
    IrValue **both = unpack(loop, call(closure, middle, closure->end, first + 1));
    for (size_t i = 1 + loop->carried_count; both && i < result_count(loop); i++) {
        both[i] = build_concat(node, 0, IR_VALUES(first[i], both[i]));
    }
    begin_else(node, &goes_on, build_tuple(node, both, result_count(loop)));
    return end_if(node, &goes_on, first_half);
}

// Returns whether it must be built again, for wider types.
static bool try_body(Closure *closure) {
    const Loop *loop = closure->loop;
    OnnxNode *node = loop->node;
    start_body(closure);
    IrBuilder body = node->builder;
    IrValue *length = closure->end ? APPLY(node, "subtract", closure->end, closure->index) : NULL;
    Conditional is_single =
        length ? begin_if(node, build_with_real(node, "equal", length, 1)) : (Conditional){0};
    IrValue **step = node->failed ? NULL : loop->step(loop, closure->index, closure->carried);
    if (!step || node->failed || widen_types(closure, step + 1)) {
        return !node->failed;
    }
    ir_is_decided(step[0], &closure->never_breaks);
    for (size_t i = 1 + loop->carried_count; i < result_count(loop); i++) {
        step[i] = build_unsqueeze(node, step[i], 0, 1);
    }
    declare_result(closure, &body, step);
    if (length) {
        begin_else(node, &is_single, build_tuple(node, step, result_count(loop)));
    }
    IrValue *result = length ? end_if(node, &is_single, step_by_halves(closure, length))
                             : step_again(closure, step);
    node->failed = node->failed || !ir_return(&body, result);
    return false;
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
    closure->function = node->failed ? NULL : ir_closure(&outer, "loop", &node->builder);
    node->failed = !closure->function;
    for (bool is_due = !node->failed; is_due;) {
        is_due = try_body(closure);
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

static IrValue *without_steps(const Closure *closure) {
    const Loop *loop = closure->loop;
    OnnxNode *node = loop->node;
    IrValue **results = node_allocate(node, result_count(loop), sizeof(IrValue *));
    for (size_t i = 0; results && i <= loop->carried_count; i++) {
        results[i] = i ? loop->initial[i - 1] : loop->condition;
    }
    for (size_t i = 1 + loop->carried_count; results && i < result_count(loop); i++) {
        const Tensor *scanned = &type_result(closure->function->value->type)->items[i]->tensor;
        Shape shape = empty_stack(
            scanned, loop->declared ? &loop->declared[i - 1 - loop->carried_count] : NULL);
        results[i] = node_apply(node, "zeros",
                                NAMED({"shape", LIST_VALUE(shape.dims, shape.rank)},
                                      {"dtype", DTYPE_VALUE(scanned->dtype)}),
                                NULL, 0);
    }
    return build_tuple(node, results, result_count(loop));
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
            scanned[i] = build_reshape(loop->node, scanned[i], dims, rank_of(scanned[i]));
        }
    }
}

IrValue **build_loop(const Loop *loop) {
    OnnxNode *node = loop->node;
    Closure closure = {loop};
    build_closure(&closure);
    if (node->failed) {
        return NULL;
    }
    IrValue *start = build_int(node, 0);
    IrValue *end = loop->limit ? loop->limit : build_int(node, INT64_MAX);
    Conditional starts = begin_if(node, may_step(loop, loop->condition, start));
    begin_else(node, &starts, call(&closure, start, end, loop->initial));
    IrValue **results = unpack(loop, end_if(node, &starts, without_steps(&closure)));
    if (results) {
        state_length(&closure, results + 1 + loop->carried_count);
    }
    return node->failed ? NULL : results + 1;
}
