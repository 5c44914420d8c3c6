// Operators that run subgraphs.
#include "assembler/onnx/graph/graph.h"
#include "assembler/onnx/graph/questions.h"
#include "assembler/onnx/unions.h"

typedef struct Scalar {
    DType dtype;
    const char *what;
} Scalar;

static const Scalar CONDITION = {DTYPE_BOOL, "the condition"};
static const Scalar TRIP_COUNT = {DTYPE_INT64, "the trip count"};

static void expect_dtype(OnnxNode *node, const IrValue *value, const Scalar *scalar) {
    if (value->type->kind != TYPE_TENSOR || dtype_of(value) != scalar->dtype) {
        node_refuse(node, "expected %s to be one %s, but found %s", scalar->what,
                    dtype_name(scalar->dtype), type_label(value->type).text);
    }
}

static IrValue *as_scalar(OnnxNode *node, IrValue *value, const void *scalar) {
    expect_dtype(node, value, scalar);
    return build_scalar(node, value);
}

static IrValue *scalar_of(OnnxNode *node, IrValue *value, const Scalar *scalar) {
    return value ? build_match(node, value, as_scalar, scalar) : NULL;
}

// A branch that shapes rule out is never translated, since it need not make sense for them.
static IrValue *translate_if(OnnxNode *node) {
    const GraphProto *if_true = node_subgraph(node, "then_branch", node->out_count);
    const GraphProto *if_false = node_subgraph(node, "else_branch", node->out_count);
    expect_dtype(node, node->in[0], &CONDITION);
    const GraphProto *branch = ask_truth(node, node->in[0]) ? if_true : if_false;
    IrValue **results = node->failed ? NULL : translate_subgraph(node, branch, NULL, 0);
    for (size_t i = 0; results && i < node->out_count; i++) {
        node->out[i] = node_check(node, results[i]);
    }
    return node->out[0];
}

// Every input has gone into the loop.
static IrValue *deliver(OnnxNode *node, IrValue *const *results) {
    for (size_t i = 0; i < node->in_count; i++) {
        note_read(node->in[i]);
    }
    for (size_t i = 0; results && i < node->out_count; i++) {
        node->out[i] = results[i];
    }
    return node->out[0];
}

// Some exporters declare the index and the condition as vectors of one element.
static IrValue *as_declared(OnnxNode *node, const GraphProto *body, size_t input, IrValue *scalar) {
    bool is_vector = input < body->inputs.count && body->inputs.items[input].dims.count == 1;
    return build_unsqueeze(node, scalar, 0, is_vector);
}

static IrValue **loop_step(const Loop *loop, IrValue *index, IrValue *const *carried) {
    OnnxNode *node = loop->node;
    const GraphProto *body = loop->state;
    IrValue **inputs = node_allocate(node, loop->carried_count + 2, sizeof(IrValue *));
    if (!inputs) {
        return NULL;
    }
    inputs[0] = as_declared(node, body, 0, index);
    inputs[1] = as_declared(node, body, 1, build_real(node, DTYPE_BOOL, true));
    memcpy(inputs + 2, carried, loop->carried_count * sizeof(IrValue *));
    IrValue **results = translate_subgraph(node, body, inputs, loop->carried_count + 2);
    if (results) {
        results[0] = scalar_of(node, results[0], &CONDITION);
    }
    return node->failed ? NULL : results;
}

static void expect_state(OnnxNode *node, size_t first, size_t count) {
    if (node->out_count < count) {
        node_refuse(node, "expected an output for each of %zu carried values, but found %zu", count,
                    node->out_count);
    }
    for (size_t i = first; i < node->in_count; i++) {
        node_check(node, node->in[i]);
    }
}

// The scanned values are the body's last outputs.
static IrValue **run_body(Loop *loop) {
    const GraphProto *body = loop->state;
    if (loop->node->failed || !body) {
        return NULL;
    }
    if (loop->scanned_count) {
        loop->declared = &body->outputs.items[body->outputs.count - loop->scanned_count];
    }
    return build_model_loop(loop);
}

static IrValue *translate_loop(OnnxNode *node) {
    size_t carried_count = node->in_count > 2 ? node->in_count - 2 : 0;
    expect_state(node, 2, carried_count);
    Loop loop = {node,
                 loop_step,
                 node_subgraph(node, "body", node->out_count + 1),
                 scalar_of(node, node->in[0], &TRIP_COUNT),
                 node->in[1] ? scalar_of(node, node->in[1], &CONDITION)
                             : build_real(node, DTYPE_BOOL, true),
                 node->in + 2,
                 carried_count,
                 node->out_count - carried_count};
    return deliver(node, run_body(&loop));
}

// One item of an attribute that has one for each scanned input or output, and defaults to zeros.
static int64_t setting(OnnxNode *node, const char *name, size_t index) {
    Ints list = node_ints(node, name);
    return index < (size_t)list.count ? list.items[index] : 0;
}

static int input_axis(OnnxNode *node, const IrValue *input, size_t index) {
    return node_axis(node, setting(node, "scan_input_axes", index), rank_of(input));
}

static IrValue **scan_step(const Loop *loop, IrValue *index, IrValue *const *carried) {
    OnnxNode *node = loop->node;
    IrValue **inputs = node_allocate(node, node->in_count, sizeof(IrValue *));
    if (!inputs) {
        return NULL;
    }
    memcpy(inputs, carried, loop->carried_count * sizeof(IrValue *));
    for (size_t i = loop->carried_count, scanned = 0; i < node->in_count; i++, scanned++) {
        IrValue *position = setting(node, "scan_input_directions", scanned)
                                ? APPLY(node, "subtract", build_int(node, -1), index)
                                : index;
        inputs[i] = build_take(node, node->in[i], position, input_axis(node, node->in[i], scanned));
    }
    IrValue **outputs = translate_subgraph(node, loop->state, inputs, node->in_count);
    return unconditional_step(node, outputs, node->out_count);
}

// The longest, so that reading an input that is shorter fails.
static IrValue *scan_length(OnnxNode *node, size_t first) {
    IrValue *longest = NULL;
    for (size_t i = first; i < node->in_count; i++) {
        IrValue *length = build_dim(node, node->in[i], input_axis(node, node->in[i], i - first));
        longest = longest ? APPLY(node, "maximum", longest, length) : length;
    }
    return longest;
}

static IrValue *arrange_stack(OnnxNode *node, IrValue *stack, const void *state) {
    size_t index = *(const size_t *)state;
    if (setting(node, "scan_output_directions", index)) {
        stack = APPLY_WITH(node, "reverse", NAMED({"axis", INT_VALUE(0)}), stack);
    }
    int axis = node_axis(node, setting(node, "scan_output_axes", index), rank_of(stack));
    return build_move_axis(node, stack, 0, axis);
}

static IrValue *translate_scan(OnnxNode *node) {
    int64_t scanned_inputs = node_int(node, "num_scan_inputs", 0);
    if (scanned_inputs < 1 || (uint64_t)scanned_inputs > node->in_count) {
        return node_refuse(node, "expected num_scan_inputs to be from 1 to %zu, but found %" PRId64,
                           node->in_count, scanned_inputs);
    }
    size_t carried_count = node->in_count - (size_t)scanned_inputs;
    expect_state(node, 0, carried_count);
    Loop loop = {node,
                 scan_step,
                 node_subgraph(node, "body", node->out_count),
                 scan_length(node, carried_count),
                 build_real(node, DTYPE_BOOL, true),
                 node->in,
                 carried_count,
                 node->out_count - carried_count};
    if (!loop.scanned_count) {
        node_ignore(node, "scan_output_axes");
        node_ignore(node, "scan_output_directions");
    }
    IrValue **results = run_body(&loop);
    for (size_t i = 0; results && i < loop.scanned_count; i++) {
        results[carried_count + i] =
            build_match(node, results[carried_count + i], arrange_stack, &i);
    }
    return deliver(node, results);
}

const Translation control_translations[] = {
    {"If", 1, 1, translate_if, .precision = AS_STORED},
    {"Loop", 1, 0, translate_loop, .takes_sequences = true, .precision = AS_STORED,
     .takes_unions = true},
    {"Scan", 9, 1, translate_scan, .precision = AS_STORED},
    {0},
};
