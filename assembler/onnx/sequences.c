#include "assembler/onnx/sequences.h"

#include "assembler/ir/types.h"

const Type *unite_items(OnnxNode *node, const Type *item, const Type *sequence) {
    for (uint32_t i = 0; !node->failed && i < sequence->count; i++) {
        item = item ? union_of(node, item, sequence->items[i]) : sequence->items[i];
    }
    return item;
}

static IrValue *sequence_of_tuple(OnnxNode *node, IrValue *tuple, const Type *type) {
    size_t count = tuple->type->count;
    IrValue **prefixes = node_allocate(node, count + 1, sizeof(IrValue *));
    if (!prefixes) {
        return NULL;
    }
    prefixes[0] = build_construct(node, type, SEQUENCE_END, NULL);
    for (size_t length = 1; length <= count; length++) {
        IrValue *fields[] = {build_as(node, build_field(node, tuple, length - 1), type->items[0]),
                             build_int(node, (int64_t)length), prefixes[length - 1],
                             prefixes[sequence_jump(length)]};
        prefixes[length] = build_construct(node, type, SEQUENCE_CELL, fields);
    }
    return prefixes[count];
}

IrValue *build_sequence_as(OnnxNode *node, IrValue *sequence, const Type *type) {
    if (node->failed || types_alike(sequence->type, type)) {
        return node_check(node, sequence);
    }
    if (sequence->type->kind == TYPE_TUPLE) {
        return sequence_of_tuple(node, sequence, type);
    }
    IrValue *empty = build_construct(node, type, SEQUENCE_END, NULL);
    return build_append_from(node, empty, sequence, build_int(node, 0));
}

IrValue *build_open_sequence(OnnxNode *node, IrValue *sequence, const Type *fallback) {
    const Type *item = node->failed ? NULL : unite_items(node, NULL, sequence->type);
    return build_sequence_as(node, sequence,
                             open_type_of(node, OPEN_SEQUENCE, item ? &item : &fallback));
}

static IrValue *cell_field(OnnxNode *node, IrValue *sequence, int field) {
    return build_data_field(node, sequence, SEQUENCE_CELL, field);
}

static IrValue *cell_field_or(OnnxNode *node, IrValue *sequence, int field, IrValue *if_empty) {
    Conditional has_cell = begin_if(node, build_is(node, sequence, SEQUENCE_CELL));
    begin_else(node, &has_cell, cell_field(node, sequence, field));
    return end_if(node, &has_cell, if_empty);
}

static IrValue *choose(OnnxNode *node, IrValue *condition, IrValue *if_true, IrValue *if_false) {
    Conditional conditional = begin_if(node, condition);
    begin_else(node, &conditional, if_true);
    return end_if(node, &conditional, if_false);
}

IrValue *build_length(OnnxNode *node, IrValue *sequence) {
    note_read(sequence);
    return sequence && sequence->type->kind == TYPE_TUPLE
               ? build_int(node, sequence->type->count)
               : cell_field_or(node, sequence, CELL_LENGTH, build_int(node, 0));
}

static IrValue **step_back(const Loop *loop, IrValue *index, IrValue *const *carried) {
    (void)index;
    OnnxNode *node = loop->node;
    IrValue *length = (IrValue *)loop->state;
    IrValue *jump = cell_field(node, carried[0], CELL_JUMP);
    IrValue *is_too_far = APPLY(node, "less", build_length(node, jump), length);
    IrValue *next = choose(node, is_too_far, cell_field(node, carried[0], CELL_REST), jump);
    IrValue *goes_on = APPLY(node, "greater", build_length(node, next), length);
    IrValue **step = unconditional_step(node, &next, 1);
    if (step) {
        step[0] = goes_on;
    }
    return step;
}

IrValue *build_prefix(OnnxNode *node, IrValue *sequence, IrValue *length) {
    IrValue *is_longer = APPLY(node, "greater", build_length(node, sequence), length);
    return loop_result(&(Loop){node, step_back, length, NULL, is_longer, &sequence, 1});
}

// A binary search among the fields from `begin` to `end`.
static IrValue *field_at(OnnxNode *node, IrValue *tuple, IrValue *position, size_t begin,
                         size_t end) {
    if (node->failed || end - begin <= 1) {
        return build_field(node, tuple, begin);
    }
    size_t middle = (begin + end) / 2;
    Conditional is_before = begin_if(node, build_with_real(node, "less", position, (double)middle));
    begin_else(node, &is_before, field_at(node, tuple, position, begin, middle));
    return end_uniting_if(node, &is_before, field_at(node, tuple, position, middle, end));
}

IrValue *build_item(OnnxNode *node, IrValue *sequence, IrValue *position) {
    if (sequence && sequence->type->kind == TYPE_TUPLE) {
        return field_at(node, sequence, position, 0, sequence->type->count);
    }
    IrValue *length = build_with_real(node, "add", position, 1);
    return cell_field(node, build_prefix(node, sequence, length), CELL_ITEM);
}

// Two jumps of one size are followed by a jump over both.
IrValue *build_append(OnnxNode *node, IrValue *sequence, IrValue *item) {
    const Type *item_type = node->failed ? NULL : unite_items(node, item->type, sequence->type);
    const Type *type = open_type_of(node, OPEN_SEQUENCE, &item_type);
    IrValue *rest = build_sequence_as(node, sequence, type);
    IrValue *near = cell_field_or(node, rest, CELL_JUMP, rest);
    IrValue *far = cell_field_or(node, near, CELL_JUMP, near);
    IrValue *length = build_length(node, rest);
    IrValue *middle = build_length(node, near);
    IrValue *near_size = APPLY(node, "subtract", length, middle);
    IrValue *far_size = APPLY(node, "subtract", middle, build_length(node, far));
    IrValue *fields[CELL_FIELD_COUNT] = {[CELL_REST] = rest};
    fields[CELL_ITEM] = build_as(node, item, item_type);
    fields[CELL_LENGTH] = build_with_real(node, "add", length, 1);
    fields[CELL_JUMP] = choose(node, APPLY(node, "equal", near_size, far_size), far, rest);
    return build_construct(node, type, SEQUENCE_CELL, fields);
}

// The items that a loop goes through.
typedef struct Traversal {
    IrValue *sequence;
    IrValue *first; // the position of its first step
    const Type *item;
    int axis;
} Traversal;

static IrValue *traverse(OnnxNode *node, const Traversal *items, LoopStep *step, IrValue *initial) {
    IrValue *count = APPLY(node, "subtract", build_length(node, items->sequence), items->first);
    return loop_result(&(Loop){node, step, items, count, build_real(node, DTYPE_BOOL, true),
                               &initial, initial != NULL, initial == NULL});
}

static IrValue *item_of_step(OnnxNode *node, const Traversal *items, IrValue *index) {
    return build_item(node, items->sequence, APPLY(node, "add", items->first, index));
}

static IrValue **step_append(const Loop *loop, IrValue *index, IrValue *const *carried) {
    IrValue *item = item_of_step(loop->node, loop->state, index);
    return unconditional_step(loop->node, IR_VALUES(build_append(loop->node, carried[0], item)));
}

IrValue *build_append_from(OnnxNode *node, IrValue *sequence, IrValue *source, IrValue *position) {
    return traverse(node, &(Traversal){source, position}, step_append, sequence);
}

// With the axis to join along in front, where the VM appends in place.
static IrValue *part_of_step(OnnxNode *node, const Traversal *items, IrValue *index) {
    IrValue *item = build_narrowed(node, item_of_step(node, items, index), items->item,
                                   "expected tensors of one rank");
    return items->axis ? build_move_axis(node, item, items->axis, 0) : item;
}

static IrValue **step_stack(const Loop *loop, IrValue *index, IrValue *const *carried) {
    (void)carried;
    return unconditional_step(loop->node, IR_VALUES(part_of_step(loop->node, loop->state, index)));
}

static IrValue **step_concatenate(const Loop *loop, IrValue *index, IrValue *const *carried) {
    IrValue *part = part_of_step(loop->node, loop->state, index);
    IrValue *joined = APPLY_WITH(loop->node, "concatenate", NAMED({"skip_empty", BOOL_VALUE(true)}),
                                 build_tuple(loop->node, IR_VALUES(carried[0], part)));
    return unconditional_step(loop->node, &joined, 1);
}

IrValue *build_joined(OnnxNode *node, IrValue *sequence, const Type *item, int axis, bool stacks) {
    Traversal items = {sequence, build_int(node, !stacks), item, stacks ? 0 : axis};
    IrValue *joined = stacks ? traverse(node, &items, step_stack, NULL)
                             : traverse(node, &items, step_concatenate,
                                        part_of_step(node, &items, build_int(node, -1)));
    return build_move_axis(node, joined, 0, axis);
}
