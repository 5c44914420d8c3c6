// Sequences and optionals. A sequence stays a tuple while its length is known before the run.
#include "assembler/onnx/graph/graph.h"
#include "assembler/onnx/graph/questions.h"
#include "assembler/onnx/graph/standard.h"
#include "assembler/onnx/sequences.h"

// Editing a tuple copies its fields, so one this long becomes an open sequence.
enum { LONG_TUPLE = 256 };

static bool is_tuple(const IrValue *value) { return value && value->type->kind == TYPE_TUPLE; }

static bool is_sequence(const IrValue *value) {
    return is_tuple(value) || is_open(value, OPEN_SEQUENCE);
}

// The node's first input. NULL on failure.
static IrValue *sequence_input(OnnxNode *node) {
    IrValue *input = ask_alternative(node, node->in[0], node->in[0]);
    if (input && !is_sequence(input)) {
        node_refuse(node, "expected a sequence, but found %s", type_label(input->type).text);
    }
    return node->failed ? NULL : input;
}

static IrValue *integer_input(OnnxNode *node, size_t index, const char *what) {
    IrValue *input = ask_alternative(node, node->in[index], node->in[index]);
    if (input && (input->type->kind != TYPE_TENSOR || !dtype_in(dtype_of(input), INTEGERS))) {
        return node_refuse(node, "expected integers as %s, but found %s", what,
                           type_label(input->type).text);
    }
    return input ? build_cast(node, input, DTYPE_INT64) : NULL;
}

// A position from minus the length up to the last, which it is if the input is left out. That is
// the last item's, or with `has_end` the one after it.
static IrValue *position_input(OnnxNode *node, size_t index, IrValue *sequence, bool has_end) {
    IrValue *given = build_scalar(node, integer_input(node, index, "the position"));
    IrValue *length = build_length(node, sequence);
    IrValue *last = has_end ? length : build_with_real(node, "subtract", length, 1);
    IrValue *position = last;
    if (given) {
        IrValue *from_end = APPLY(node, "add", given, length);
        position = APPLY(node, "where", build_with_real(node, "less", given, 0), from_end, given);
    }
    build_require(node,
                  APPLY(node, "logical_and", build_with_real(node, "greater_equal", position, 0),
                        APPLY(node, "less_equal", position, last)),
                  "was given a position outside its sequence");
    return node->failed ? NULL : position;
}

// Whether the sequence is a tuple, and the position in it a constant.
static bool is_static(const IrValue *sequence, const IrValue *position, size_t *out_index) {
    double index;
    bool is = constant_real(position, &index) && is_tuple(sequence);
    *out_index = is ? (size_t)index : 0;
    return is;
}

// The tuple with an item put in at the index, or without the field there if the item is NULL.
static IrValue *edited_tuple(OnnxNode *node, IrValue *tuple, size_t index, IrValue *item) {
    size_t count = item ? tuple->type->count + 1 : tuple->type->count - 1;
    IrValue **fields = node_allocate(node, count, sizeof(IrValue *));
    for (size_t i = 0; fields && i < count; i++) {
        size_t source = i < index ? i : item ? i - 1 : i + 1;
        fields[i] = item && i == index ? item : build_field(node, tuple, source);
    }
    return build_tuple(node, fields, count);
}

// Inserts the item, or erases one if that is NULL.
static IrValue *edit_sequence(OnnxNode *node, IrValue *item, size_t position_index) {
    IrValue *sequence = sequence_input(node);
    if (item && is_open(sequence, OPEN_SEQUENCE) && !node->in[position_index]) {
        return build_append(node, sequence, item);
    }
    IrValue *position = position_input(node, position_index, sequence, item);
    size_t index;
    if (!position ||
        (is_static(sequence, position, &index) && sequence->type->count < LONG_TUPLE)) {
        return position ? edited_tuple(node, sequence, index, item) : NULL;
    }
    if (!item && !sequence->type->count) {
        return node_refuse(node, "was given an empty sequence");
    }
    sequence = build_open_sequence(node, sequence, item ? item->type : NULL);
    IrValue *start = build_prefix(node, sequence, position);
    return build_append_from(node, item ? build_append(node, start, item) : start, sequence,
                             build_with_real(node, "add", position, !item));
}

static IrValue *translate_sequence_insert(OnnxNode *node) {
    expect_tensor(node, node->in[1], "an item");
    return edit_sequence(node, node->in[1], 2);
}

static IrValue *translate_sequence_erase(OnnxNode *node) { return edit_sequence(node, NULL, 1); }

static IrValue *translate_sequence_construct(OnnxNode *node) {
    for (size_t i = 0; i < node->in_count; i++) {
        expect_tensor(node, node->in[i], "an item");
    }
    return build_tuple(node, node->in, node->in_count);
}

static IrValue *translate_sequence_empty(OnnxNode *node) {
    node_ignore(node, "dtype"); // the tensors that are inserted have their own
    return build_tuple(node, node->in, 0);
}

static IrValue *translate_sequence_length(OnnxNode *node) {
    return build_length(node, sequence_input(node));
}

static IrValue *translate_sequence_at(OnnxNode *node) {
    IrValue *sequence = sequence_input(node);
    IrValue *position = position_input(node, 1, sequence, false);
    size_t index;
    if (position && !sequence->type->count) {
        return node_refuse(node, "was given an empty sequence");
    }
    return is_static(sequence, position, &index) ? build_field(node, sequence, index)
                                                 : build_item(node, sequence, position);
}

static IrValue *concatenate_tuple(OnnxNode *node, IrValue *tuple, int64_t axis) {
    IrValue **parts = node_allocate(node, tuple->type->count, sizeof(IrValue *));
    for (size_t i = 0; parts && i < tuple->type->count; i++) {
        parts[i] = build_field(node, tuple, i);
    }
    Standard concat = {"Concat", .attributes = ATTRIBUTES(int_attribute("axis", axis))};
    return build_standard(node, concat, parts, tuple->type->count);
}

static IrValue *translate_concat_from_sequence(OnnxNode *node) {
    node_required(node, "axis", ATTRIBUTE_INT);
    int64_t axis = node_int(node, "axis", 0);
    bool stacks = node_int(node, "new_axis", 0);
    IrValue *given = sequence_input(node);
    if (!given || !given->type->count) {
        return node_refuse(node, "was given an empty sequence");
    }
    if (type_alternative(given->type->items[0], 0)->tensor.dtype == DTYPE_UTF8) {
        return node_refuse(node, "is not supported with strings");
    }
    if (given->type->is_plain) {
        return stacks ? APPLY_WITH(node, "stack", NAMED({"axis", INT_VALUE(axis)}), given)
                      : concatenate_tuple(node, given, axis);
    }
    IrValue *sequence = build_open_sequence(node, given, NULL);
    build_require(node, build_is(node, sequence, SEQUENCE_CELL), "was given an empty sequence");
    IrValue *last =
        ask_alternative(node, build_data_field(node, sequence, SEQUENCE_CELL, CELL_ITEM), given);
    int place = node_axis(node, axis, rank_of(last) + stacks);
    return node->failed ? NULL : build_joined(node, sequence, last->type, place, stacks);
}

static IrValue *split_statically(OnnxNode *node, int axis, Ints sizes, bool keeps_axis) {
    IrValue *parts = build_split(node, node->in[0], axis, sizes);
    if (keeps_axis) {
        return parts;
    }
    IrValue **slices = node_allocate(node, (size_t)sizes.count, sizeof(IrValue *));
    for (int i = 0; slices && i < sizes.count; i++) {
        slices[i] = build_squeeze(node, build_field(node, parts, (size_t)i), axis);
    }
    return build_tuple(node, slices, (size_t)sizes.count);
}

typedef struct Splitting {
    int axis;
    bool keeps_axis;
    IrValue *bounds; // of the parts, from 0 to the axis's length; NULL for parts of one
} Splitting;

static IrValue **step_split(const Loop *loop, IrValue *index, IrValue *const *carried) {
    (void)carried;
    OnnxNode *node = loop->node;
    const Splitting *how = loop->state;
    IrValue *places = build_unsqueeze(node, index, 0, how->keeps_axis && !how->bounds);
    if (how->bounds) {
        IrValue *begin = build_take(node, how->bounds, index, 0);
        IrValue *end = build_take(node, how->bounds, build_with_real(node, "add", index, 1), 0);
        places = APPLY(node, "add", begin, build_iota(node, APPLY(node, "subtract", end, begin)));
    }
    return unconditional_step(node, IR_VALUES(build_take(node, node->in[0], places, how->axis)));
}

static IrValue *bounds_of_parts(OnnxNode *node, IrValue *split, IrValue *length) {
    if (rank_of(split) == 0) {
        build_require(node, build_with_real(node, "greater", split, 0), "expected a positive size");
        IrValue *whole = APPLY(node, "floor_divide", APPLY(node, "negative", length), split);
        IrValue *indices = build_iota(node, APPLY(node, "subtract", build_int(node, 1), whole));
        return APPLY(node, "minimum", APPLY(node, "multiply", indices, split), length);
    }
    IrValue *sizes = build_concat(node, 0, IR_VALUES(build_ints(node, INT_LIST(0)), split));
    IrValue *is_possible = APPLY(node, "logical_and", APPLY(node, "less_equal", sizes, length),
                                 build_with_real(node, "greater_equal", sizes, 0));
    build_require(node,
                  APPLY(node, "logical_and", is_possible,
                        APPLY(node, "equal", APPLY(node, "sum", sizes), length)),
                  "expected sizes that add up to the axis");
    return APPLY(node, "cumsum", sizes);
}

static IrValue *translate_split_to_sequence(OnnxNode *node) {
    IrValue *split = integer_input(node, 1, "the sizes");
    int axis = node_axis(node, node_int(node, "axis", 0), rank_of(node->in[0]));
    double size_of_all;
    // PyTorch writes unbind with a size of 1, and ONNX Runtime then follows keepdims all the same.
    if (rank_of(split) == 0 && constant_real(split, &size_of_all) && size_of_all == 1) {
        split = NULL;
    }
    bool keeps_axis = node_int(node, "keepdims", 1) || split;
    int64_t length = dim_of(node->in[0], axis);
    Ints sizes = {INT_LIST(1)};
    if (rank_of(split) > 1) {
        return node_refuse(node, "expected one size or a vector of them, but found %s",
                           type_label(split->type).text);
    }
    if ((!split || node_constant_ints(node, split, &sizes)) && sizes.count) {
        int64_t size = sizes.items[0];
        if (rank_of(split)) {
            return split_statically(node, axis, sizes, true);
        }
        if (length > 0 && size > 0 && length / size < MAX_RESULTS) {
            sizes = parts_of_size(node, length, size, (size_t)((length - 1) / size + 1));
            return split_statically(node, axis, sizes, keeps_axis);
        }
    }
    IrValue *count = build_dim(node, node->in[0], axis);
    Splitting how = {axis, keeps_axis, split ? bounds_of_parts(node, split, count) : NULL};
    count = split ? build_with_real(node, "subtract", build_dim(node, how.bounds, 0), 1) : count;
    return loop_result(&(Loop){node, step_split, &how, count, build_real(node, DTYPE_BOOL, true),
                               .scanned_count = 1, .collects = true});
}

typedef struct Mapping {
    const GraphProto *body;
    IrValue **inputs;
} Mapping;

static IrValue **step_map(const Loop *loop, IrValue *index, IrValue *const *carried) {
    (void)carried;
    OnnxNode *node = loop->node;
    const Mapping *mapping = loop->state;
    IrValue **items = node_allocate(node, node->in_count, sizeof(IrValue *));
    for (size_t i = 0; items && i < node->in_count; i++) {
        IrValue *input = mapping->inputs[i];
        items[i] = is_sequence(input) ? build_item(node, input, index) : input;
    }
    return unconditional_step(node, translate_subgraph(node, mapping->body, items, node->in_count),
                              node->out_count);
}

static IrValue *translate_sequence_map(OnnxNode *node) {
    Mapping mapping = {node_subgraph(node, "body", node->out_count),
                       node_allocate(node, node->in_count, sizeof(IrValue *))};
    IrValue *first = sequence_input(node);
    IrValue *length = build_length(node, first);
    for (size_t i = 0; !node->failed && i < node->in_count; i++) {
        IrValue *input = mapping.inputs[i] = node_check(node, i ? node->in[i] : first);
        if (i && is_sequence(input)) {
            build_require(node, APPLY(node, "equal", build_length(node, input), length),
                          "expected sequences of one length");
        }
    }
    if (node->failed) {
        return NULL;
    }
    Loop loop = {node,
                 step_map,
                 &mapping,
                 length,
                 build_real(node, DTYPE_BOOL, true),
                 .scanned_count = node->out_count,
                 .collects = true};
    IrValue **results = first->type->count ? build_loop(&loop) : NULL;
    for (size_t i = 0; i < node->out_count; i++) {
        node->out[i] = results ? results[i] : first;
    }
    return node->out[0];
}

static bool has_element(const IrValue *optional) {
    return optional && !is_open(optional, OPEN_NONE);
}

static IrValue *translate_optional(OnnxNode *node) {
    node_ignore(node, "type"); // of an element that is not there
    return node->in[0] ? node->in[0] : build_none(node);
}

static IrValue *tell_presence(OnnxNode *node, IrValue *optional, const void *state) {
    (void)state;
    return build_real(node, DTYPE_BOOL, has_element(optional));
}

static IrValue *translate_optional_has_element(OnnxNode *node) {
    note_read(node->in[0]);
    bool may_lack = node->in[0] && type_is_optional(node->in[0]->type);
    return may_lack ? build_match(node, node->in[0], tell_presence, NULL)
                    : build_real(node, DTYPE_BOOL, node->in[0] != NULL);
}

static IrValue *translate_optional_get_element(OnnxNode *node) {
    return has_element(node->in[0]) ? node->in[0] : node_refuse(node, "found no element");
}

#define ON_SEQUENCES .takes_sequences = true, .precision = AS_STORED

const Translation sequence_translations[] = {
    {"ConcatFromSequence", 11, 1, translate_concat_from_sequence, ON_SEQUENCES},
    {"Optional", 15, 0, translate_optional, ON_SEQUENCES, .takes_unions = true},
    {"OptionalGetElement", 15, 1, translate_optional_get_element, ON_SEQUENCES},
    {"OptionalHasElement", 15, 0, translate_optional_has_element, ON_SEQUENCES,
     .takes_unions = true},
    {"SequenceAt", 11, 2, translate_sequence_at, ON_SEQUENCES},
    {"SequenceConstruct", 11, 1, translate_sequence_construct, ON_SEQUENCES, .takes_unions = true},
    {"SequenceEmpty", 11, 0, translate_sequence_empty},
    {"SequenceErase", 11, 1, translate_sequence_erase, ON_SEQUENCES},
    {"SequenceInsert", 11, 2, translate_sequence_insert, ON_SEQUENCES, .takes_unions = true},
    {"SequenceLength", 11, 1, translate_sequence_length, ON_SEQUENCES},
    {"SequenceMap", 17, 1, translate_sequence_map, ON_SEQUENCES},
    {"SplitToSequence", 11, 1, translate_split_to_sequence, .precision = AS_STORED},
    {0},
};
