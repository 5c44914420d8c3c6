// Sequences and optionals, whose lengths must be known before the run.
//
// A sequence is a tuple. An optional is its value, or else the empty tuple.
#include "assembler/onnx/build.h"

// The tensors of the node's first input, with room for one more.
static IrValues elements_of(OnnxNode *node) {
    IrValue *sequence = node->in[0];
    if (sequence->type->kind != TYPE_TUPLE) {
        node_refuse(node, "expected a sequence, but found a tensor");
    }
    IrValues elements = {node_allocate(node, sequence->type->count + 1, sizeof(IrValue *))};
    for (; elements.items && elements.count < sequence->type->count; elements.count++) {
        elements.items[elements.count] = build_field(node, sequence, elements.count);
    }
    return elements;
}

// A position from -count up to `last`, which it is if the input is left out.
static size_t read_position(OnnxNode *node, const IrValue *input, size_t count, int64_t last) {
    double position = (double)last;
    if (input && !constant_real(input, &position)) {
        node_refuse(node, "needs a position that is known before the run");
    }
    position += position < 0 ? (double)count : 0;
    if (!(position >= 0 && position <= (double)last)) {
        node_refuse(node, "was given a position outside its sequence of %zu", count);
    }
    return node->failed ? 0 : (size_t)position;
}

static IrValue *translate_sequence_construct(OnnxNode *node) {
    return build_tuple(node, node->in, node->in_count);
}

static IrValue *translate_sequence_empty(OnnxNode *node) {
    node_ignore(node, "dtype"); // the tensors that are inserted have their own
    return build_tuple(node, node->in, 0);
}

static IrValue *translate_sequence_length(OnnxNode *node) {
    return build_int(node, (int64_t)elements_of(node).count);
}

static IrValue *join(OnnxNode *node, const char *op, int64_t axis) {
    return APPLY_WITH(node, op, NAMED({"axis", INT_VALUE(axis)}), node->in[0]);
}

static IrValue *translate_sequence_at(OnnxNode *node) {
    if (node->in[1]->kind != IR_CONSTANT) {
        return build_take(node, join(node, "stack", 0), build_scalar(node, node->in[1]), 0);
    }
    size_t count = node->in[0]->type->count;
    return build_field(node, node->in[0],
                       read_position(node, node->in[1], count, (int64_t)count - 1));
}

static IrValue *translate_sequence_insert(OnnxNode *node) {
    IrValues all = elements_of(node);
    size_t at = read_position(node, node->in[2], all.count, (int64_t)all.count);
    if (node->failed) {
        return NULL;
    }
    memmove(all.items + at + 1, all.items + at, (all.count - at) * sizeof(IrValue *));
    all.items[at] = node->in[1];
    return build_tuple(node, all.items, all.count + 1);
}

static IrValue *translate_sequence_erase(OnnxNode *node) {
    IrValues all = elements_of(node);
    size_t at = read_position(node, node->in[1], all.count, (int64_t)all.count - 1);
    if (node->failed) {
        return NULL;
    }
    memmove(all.items + at, all.items + at + 1, (all.count - at - 1) * sizeof(IrValue *));
    return build_tuple(node, all.items, all.count - 1);
}

static IrValue *translate_concat_from_sequence(OnnxNode *node) {
    node_required(node, "axis", ATTRIBUTE_INT);
    return join(node, node_int(node, "new_axis", 0) ? "stack" : "concatenate",
                node_int(node, "axis", 0));
}

// Parts of one size, of which the last may be shorter.
static Ints equal_parts(OnnxNode *node, int64_t length, int64_t size) {
    if (!dim_is_known(length) || size < 1 || length / size >= MAX_RESULTS) {
        node_refuse(node, "needs a number of parts that is known before the run, below %d",
                    MAX_RESULTS);
        return (Ints){0};
    }
    return parts_of_size(node, length, size, (size_t)ceil_divide(length, size));
}

static IrValue *translate_split_to_sequence(OnnxNode *node) {
    IrValue *data = node->in[0];
    IrValue *split = node->in[1];
    int axis = node_axis(node, node_int(node, "axis", 0), rank_of(data));
    Ints sizes = {INT_LIST(1)};
    if (split && !node_constant_ints(node, split, &sizes)) {
        return node_refuse(node, "needs sizes that are known before the run");
    }
    sizes = rank_of(split) ? sizes : equal_parts(node, dim_of(data, axis), sizes.items[0]);
    IrValue *parts = build_split(node, data, axis, sizes);
    if (node_int(node, "keepdims", 1) || split) {
        return parts;
    }
    IrValue **slices = node_allocate(node, (size_t)sizes.count, sizeof(IrValue *));
    for (int i = 0; slices && i < sizes.count; i++) {
        slices[i] = build_squeeze(node, build_field(node, parts, (size_t)i), axis);
    }
    return build_tuple(node, slices, (size_t)sizes.count);
}

static bool has_element(const IrValue *optional) {
    return optional && (optional->type->kind != TYPE_TUPLE || optional->type->count);
}

static IrValue *translate_optional(OnnxNode *node) {
    node_ignore(node, "type"); // of an element that is not there
    return node->in[0] ? node->in[0] : build_tuple(node, node->in, 0);
}

static IrValue *translate_optional_has_element(OnnxNode *node) {
    note_read(node->in[0]);
    return build_real(node, DTYPE_BOOL, has_element(node->in[0]));
}

static IrValue *translate_optional_get_element(OnnxNode *node) {
    return has_element(node->in[0]) ? node->in[0] : node_refuse(node, "found no element");
}

const Translation sequence_translations[] = {
    {"ConcatFromSequence", 11, 1, translate_concat_from_sequence, .takes_sequences = true,
     .precision = AS_STORED},
    {"Optional", 15, 0, translate_optional, .takes_sequences = true, .precision = AS_STORED},
    {"OptionalGetElement", 15, 1, translate_optional_get_element, .takes_sequences = true,
     .precision = AS_STORED},
    {"OptionalHasElement", 15, 0, translate_optional_has_element, .takes_sequences = true,
     .precision = AS_STORED},
    {"SequenceAt", 11, 2, translate_sequence_at, .takes_sequences = true, .precision = AS_STORED},
    {"SequenceConstruct", 11, 1, translate_sequence_construct, .precision = AS_STORED},
    {"SequenceEmpty", 11, 0, translate_sequence_empty},
    {"SequenceErase", 11, 1, translate_sequence_erase, .takes_sequences = true,
     .precision = AS_STORED},
    {"SequenceInsert", 11, 2, translate_sequence_insert, .takes_sequences = true,
     .precision = AS_STORED},
    {"SequenceLength", 11, 1, translate_sequence_length, .takes_sequences = true,
     .precision = AS_STORED},
    {"SplitToSequence", 11, 1, translate_split_to_sequence, .precision = AS_STORED},
    {0},
};
