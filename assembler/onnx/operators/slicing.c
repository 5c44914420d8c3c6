// Operators that cut, join, repeat and pad tensors along their axes.
#include "assembler/onnx/build.h"

// Whether a part may be empty along the axis, and have other sizes that differ from the rest's.
// A size that the model fixes stays binding, or the result's would not be known.
static bool may_skip_part(IrValue *const *parts, size_t count, int axis) {
    bool may = false;
    for (size_t i = 0; i < count; i++) {
        const IrValue *other = parts[(i + 1) % count];
        for (int k = 0; dim_of(parts[i], axis) < 1 && k < rank_of(parts[i]); k++) {
            int64_t size = dim_of(parts[i], k);
            bool differs = k != axis && size != dim_of(other, k);
            if (differs && dim_is_known(size)) {
                return false;
            }
            may |= differs;
        }
    }
    return may;
}

// As in ONNX Runtime, an empty part may have any shape. A Loop that takes no step makes such parts.
static IrValue *translate_concat(OnnxNode *node) {
    node_required(node, "axis", ATTRIBUTE_INT);
    int64_t given_axis = node_int(node, "axis", 0);
    IrValue **parts = node_allocate(node, node->in_count, sizeof(IrValue *));
    size_t count = 0;
    for (size_t i = 0; parts && i < node->in_count; i++) {
        IrValue *part = node_check(node, node->in[i]);
        bool is_empty = dim_of(part, (int)min_int(max_int(given_axis, -MAX_RANK), MAX_RANK)) == 0 ||
                        (rank_of(part) == 1 && dim_of(part, 0) == 0);
        parts[count] = part;
        count += !is_empty || dtype_of(part) != dtype_of(node->in[0]);
    }
    if (!parts || !count) {
        return node->in[0];
    }
    int axis = node_axis(node, given_axis, rank_of(parts[0]));
    const NamedAttr *attrs = NAMED({"axis", INT_VALUE(axis)},
                                   {"skip_empty", BOOL_VALUE(may_skip_part(parts, count, axis))});
    return count == 1 ? parts[0]
                      : APPLY_WITH(node, "concatenate", attrs, build_tuple(node, parts, count));
}

static bool takes_everything(Ints begin, Ints end, Ints steps) {
    bool does = begin.count == end.count;
    for (int i = 0; does && i < begin.count; i++) {
        does = begin.items[i] == 0 && end.items[i] == INT64_MAX &&
               (i >= steps.count || steps.items[i] == 1);
    }
    return does;
}

// A list whose length the operator knows, even where shapes do not show it.
static IrValue *of_length(OnnxNode *node, IrValue *list, int64_t length) {
    return dim_is_known(dim_of(list, 0)) ? list : build_reshape(node, list, &length, 1);
}

static IrValue *slice_listed_axes(OnnxNode *node, IrValue *starts, IrValue *ends, Ints axes,
                                  IrValue *steps) {
    IrValue *data = node->in[0];
    NamedAttr axes_attr = {"axes", LIST_VALUE(axes.items, axes.count)};
    Ints begin;
    Ints end;
    Ints strides;
    if (!node_constant_ints(node, starts, &begin) || !node_constant_ints(node, ends, &end) ||
        !node_constant_ints(node, steps, &strides)) {
        return APPLY_WITH(node, "dyn.strided_slice", NAMED(axes_attr), data,
                          of_length(node, starts, axes.count), of_length(node, ends, axes.count),
                          of_length(node, steps, axes.count));
    }
    if (takes_everything(begin, end, strides)) {
        return data;
    }
    return APPLY_WITH(node, "strided_slice",
                      NAMED({"begin", LIST_VALUE(begin.items, begin.count)},
                            {"end", LIST_VALUE(end.items, end.count)},
                            {"strides", LIST_VALUE(strides.items, strides.count)}, axes_attr),
                      data);
}

static bool are_at_least(OnnxNode *node, const IrValue *value, int64_t lowest) {
    Ints list;
    bool are = node_constant_ints(node, value, &list);
    for (int i = 0; i < list.count; i++) {
        are &= list.items[i] >= lowest;
    }
    return are;
}

// A backward slice that starts before the first element takes that one, where Python takes none.
static IrValue *clamped_starts(OnnxNode *node, IrValue *starts, IrValue *axes, IrValue *steps) {
    if (are_at_least(node, steps, 1) || are_at_least(node, starts, -1)) {
        return starts;
    }
    IrValue *sizes = build_take(node, build_shape(node, node->in[0]), axes, 0);
    return APPLY(node, "maximum", build_cast(node, starts, DTYPE_INT64),
                 APPLY(node, "negative", sizes));
}

static IrValue *translate_slice(OnnxNode *node) {
    IrValue *data = node->in[0];
    IrValue *starts = node_input_or_ints(node, 1, "starts");
    IrValue *ends = node_input_or_ints(node, 2, "ends");
    IrValue *axes = node_input_or_ints(node, 3, "axes");
    IrValue *steps = node->in[4] ? node->in[4] : APPLY(node, "ones_like", starts);
    axes = axes ? axes : build_iota(node, build_dim(node, starts, 0));
    starts = clamped_starts(node, starts, axes, steps);
    Ints list;
    if (node_constant_ints(node, axes, &list)) {
        return slice_listed_axes(node, starts, ends, list, steps);
    }
    int rank = rank_of(data);
    return APPLY(node, "dyn.strided_slice", data, build_per_axis(node, rank, 0, axes, starts),
                 build_per_axis(node, rank, INT64_MAX, axes, ends),
                 build_per_axis(node, rank, 1, axes, steps));
}

enum { FIRST_OPSET_WITH_UNEVEN_PARTS = 18 };

// Equal parts. Newer opsets make them long enough to cover the axis, and the last shorter.
static IrValue *even_sizes(OnnxNode *node, IrValue *length) {
    int64_t count = max_int((int64_t)node->out_count, 1);
    int64_t excess = node->opset >= FIRST_OPSET_WITH_UNEVEN_PARTS ? count - 1 : 0;
    Ints known;
    if (node_constant_ints(node, length, &known)) {
        Ints sizes = parts_of_size(node, known.items[0], dim_add(known.items[0], excess) / count,
                                   node->out_count);
        return build_ints(node, sizes.items, (size_t)sizes.count);
    }
    IrValue *each = APPLY(node, "divide", APPLY(node, "add", length, build_int(node, excess)),
                          build_int(node, count));
    IrValue *begins = APPLY(node, "multiply", build_iota(node, build_int(node, count)), each);
    IrValue *left = build_with_real(node, "maximum", APPLY(node, "subtract", length, begins), 0);
    return APPLY(node, "minimum", each, left);
}

// No size may pass the axis, or their sum could wrap around to it.
static void require_partition(OnnxNode *node, int axis, IrValue *sizes) {
    IrValue *length = build_dim(node, node->in[0], axis);
    IrValue *counted = build_reshape(node, sizes, INT_LIST((int64_t)node->out_count));
    IrValue *fit = APPLY(node, "logical_and", build_with_real(node, "greater_equal", counted, 0),
                         APPLY(node, "less_equal", counted, length));
    IrValue *adds_up =
        APPLY(node, "equal", build_reduce(node, "sum", counted, (Ints){0}, false), length);
    build_require(node, APPLY(node, "logical_and", fit, adds_up),
                  "expected sizes that add up to the axis");
}

static IrValue *split_dynamically(OnnxNode *node, int axis, IrValue *sizes) {
    require_partition(node, axis, sizes);
    IrValue *begin = build_ints(node, INT_LIST(0));
    for (size_t i = 0; i < node->out_count; i++) {
        IrValue *size = build_slice(node, sizes, 0, (int64_t)i, (int64_t)i + 1);
        IrValue *end = APPLY(node, "add", begin, size);
        node->out[i] = APPLY_WITH(node, "dyn.strided_slice", NAMED({"axes", INTS_VALUE(axis)}),
                                  node->in[0], begin, end, build_ints(node, INT_LIST(1)));
        begin = end;
    }
    return node->out[0];
}

static IrValue *translate_split(OnnxNode *node) {
    IrValue *data = node->in[0];
    int axis = node_axis(node, node_int(node, "axis", 0), rank_of(data));
    int64_t count = node_int(node, "num_outputs", (int64_t)node->out_count);
    if (count != (int64_t)node->out_count) {
        return node_refuse(node, "expected num_outputs to be %zu, but found %" PRId64,
                           node->out_count, count);
    }
    IrValue *sizes = node_input_or_ints(node, 1, "split");
    sizes = sizes ? sizes : even_sizes(node, build_dim(node, data, axis));
    if (dims_differ(dim_of(sizes, 0), (int64_t)node->out_count)) {
        return node_refuse(node, "expected a size for each of its %zu outputs, but found %" PRId64,
                           node->out_count, dim_of(sizes, 0));
    }
    Ints list;
    if (!node_constant_ints(node, sizes, &list)) {
        return split_dynamically(node, axis, of_length(node, sizes, (int64_t)node->out_count));
    }
    IrValue *parts = build_split(node, data, axis, list);
    for (size_t i = 0; i < node->out_count; i++) {
        node->out[i] = build_field(node, parts, i);
    }
    return node->out[0];
}

static IrValue *translate_tile(OnnxNode *node) {
    Ints counts;
    if (dims_differ(dim_of(node->in[1], 0), rank_of(node->in[0]))) {
        return node_refuse(node, "expected a count for each of %d axes, but found %" PRId64,
                           rank_of(node->in[0]), dim_of(node->in[1], 0));
    }
    if (!node_constant_ints(node, node->in[1], &counts)) {
        return APPLY(node, "dyn.tile", node->in[0],
                     of_length(node, node->in[1], rank_of(node->in[0])));
    }
    return APPLY_WITH(node, "tile", NAMED({"reps", LIST_VALUE(counts.items, counts.count)}),
                      node->in[0]);
}

// ONNX lists what comes before each axis, and then what comes after. This gives a pair for each.
static IrValue *pad_pairs(OnnxNode *node) {
    int rank = rank_of(node->in[0]);
    IrValue *axes = node->in[3];
    IrValue *sides = node_input_or_ints(node, 1, "pads");
    sides = build_reshape(node, axes ? sides : of_length(node, sides, 2 * (int64_t)rank),
                          INT_LIST(2, -1));
    if (axes) {
        IrValue *before = build_take(node, sides, build_int(node, 0), 0);
        IrValue *after = build_take(node, sides, build_int(node, 1), 0);
        sides = APPLY(node, "stack",
                      build_tuple(node, IR_VALUES(build_per_axis(node, rank, 0, axes, before),
                                                  build_per_axis(node, rank, 0, axes, after))));
    }
    return build_transpose(node, sides, INT_LIST(1, 0));
}

static IrValue *pad(OnnxNode *node, IrValue *data, IrValue *pairs, IrValue *value,
                    const char *mode) {
    NamedAttr mode_attr = {"pad_mode", STRING_VALUE(mode)};
    Ints widths;
    if (!node_constant_ints(node, pairs, &widths)) {
        return APPLY_WITH(node, "dyn.nn.pad", NAMED(mode_attr), data, pairs, value);
    }
    NamedAttr width = {"pad_width", {ATTR_PAIRS, widths.count, {.ints = widths.items}}};
    return APPLY_WITH(node, "nn.pad", NAMED(width, mode_attr), data, value);
}

// What a negative width crops is not there to be repeated, as it is in Relay.
static IrValue *translate_pad(OnnxNode *node) {
    IrValue *data = node->in[0];
    IrValue *value =
        node->in[2] ? node->in[2] : build_real(node, dtype_of(data), node_real(node, "value", 0));
    IrValue *pairs = pad_pairs(node);
    const char *mode = node_string(node, "mode", "constant");
    if (strcmp(mode, "constant") != 0 && !are_at_least(node, pairs, 0)) {
        data = pad(node, data, build_with_real(node, "minimum", pairs, 0), value, "constant");
        pairs = build_with_real(node, "maximum", pairs, 0);
    }
    return pad(node, data, pairs, value, mode);
}

static IrValue *translate_trilu(OnnxNode *node) {
    IrValue *diagonal = node->in[1] ? node->in[1] : build_int(node, 0);
    return APPLY_WITH(node, "trilu", NAMED({"upper", BOOL_VALUE(node_int(node, "upper", 1) != 0)}),
                      node->in[0], diagonal);
}

static IrValue *translate_reverse_sequence(OnnxNode *node) {
    return APPLY_WITH(node, "reverse_sequence",
                      NAMED({"seq_axis", INT_VALUE(node_int(node, "time_axis", 0))},
                            {"batch_axis", INT_VALUE(node_int(node, "batch_axis", 1))}),
                      node->in[0], node->in[1]);
}

const Translation slicing_translations[] = {
    {"Concat", 4, 1, translate_concat, .precision = MOVES_DATA},
    {"Pad", 2, 1, translate_pad, .precision = MOVES_DATA},
    {"ReverseSequence", 10, 2, translate_reverse_sequence, .precision = MOVES_DATA},
    {"Slice", 1, 1, translate_slice, .precision = MOVES_DATA},
    {"Split", 2, 1, translate_split, .precision = MOVES_DATA},
    {"Tile", 6, 2, translate_tile, .precision = MOVES_DATA},
    {"Trilu", 14, 1, translate_trilu, .precision = MOVES_DATA},
    {0},
};
