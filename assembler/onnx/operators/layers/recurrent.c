// RNN, GRU and LSTM. One product applies the input weights to every step, ahead of the recurrence.
#include <strings.h>

#include "assembler/onnx/operators/quantized/integer.h"

enum { DATA, WEIGHTS, RECURRENT_WEIGHTS, BIAS, LENGTHS, HIDDEN, MEMORY, PEEPHOLES };
enum { SCALE = PEEPHOLES + 1, ZERO, RECURRENT_SCALE, RECURRENT_ZERO }; // of quantised weights
enum { FORWARD, REVERSE, BIDIRECTIONAL };

// A row's `variant`, which is also how many activations the cell has.
enum { RNN = 1, GRU, LSTM };

typedef struct ActivationKind {
    const char *name;
    int parameters;
    double defaults[2];
} ActivationKind;

static const ActivationKind ACTIVATIONS[] = {
    {"Sigmoid"},
    {"Tanh"},
    {"Relu"},
    {"Affine", 2, {1, 0}},
    {"LeakyRelu", 1, {0.01F}},
    {"ThresholdedRelu", 1, {1}},
    {"ScaledTanh", 2, {1, 1}},
    {"HardSigmoid", 2, {0.2F, 0.5}},
    {"Elu", 1, {1}},
    {"Softsign"},
    {"Softplus"},
    {0},
};

// Of both directions, one after the other.
typedef struct Activations {
    int count;
    const char *names[2 * LSTM];
    double parameters[2][2 * LSTM]; // the alphas and the betas
} Activations;

static const ActivationKind *find_activation(OnnxNode *node, const char *name) {
    for (const ActivationKind *kind = ACTIVATIONS; kind->name; kind++) {
        if (strcasecmp(kind->name, name) == 0) {
            return kind;
        }
    }
    node_refuse(node, "has no activation \"%s\"", name);
    return ACTIVATIONS;
}

// Each activation takes the next alpha and beta, if it has a use for them.
static Activations read_activations(OnnxNode *node, int directions) {
    const AttributeProto *names = node_attribute(node, "activations", ATTRIBUTE_STRINGS);
    const AttributeProto *lists[] = {node_attribute(node, "activation_alpha", ATTRIBUTE_FLOATS),
                                     node_attribute(node, "activation_beta", ATTRIBUTE_FLOATS)};
    Activations found = {names ? directions * node->translation->variant : 0};
    if (names && names->strings.count < (size_t)found.count) {
        node_refuse(node, "expected %d activations, but found %zu", found.count,
                    names->strings.count);
        return (Activations){0};
    }
    size_t taken[2] = {0};
    for (int i = 0; i < found.count; i++) {
        const ActivationKind *kind = find_activation(node, names->strings.items[i]);
        found.names[i] = kind->name;
        for (int p = 0; p < (int)COUNT_OF(lists) && p < kind->parameters; p++) {
            bool is_given = lists[p] && taken[p] < lists[p]->reals.count;
            found.parameters[p][i] =
                is_given ? lists[p]->reals.items[taken[p]++] : kind->defaults[p];
        }
    }
    return found;
}

typedef struct Layer {
    OnnxNode *node;
    int direction;
    int directions;
    bool is_batch_first;
    bool is_quantized;
    Activations activations;
    IrValue *data; // steps first
} Layer;

typedef struct CellAttrs {
    NamedAttr items[LSTM + 6];
} CellAttrs;

static CellAttrs cell_attrs(const Layer *layer, int pass) {
    static const char *const ROLES[] = {"f", "g", "h"};
    OnnxNode *node = layer->node;
    const Activations *activations = &layer->activations;
    int cell = node->translation->variant;
    CellAttrs attrs = {{{"reverse", BOOL_VALUE(pass || layer->direction == REVERSE)}}};
    NamedAttr *next = attrs.items + 1;
    for (int i = 0; activations->count && i < cell; i++) {
        *next++ = (NamedAttr){ROLES[i], STRING_VALUE(activations->names[pass * cell + i])};
    }
    for (int p = 0; activations->count && p < 2; p++) {
        *next++ =
            (NamedAttr){p ? "betas" : "alphas",
                        {ATTR_REALS, cell, .reals = activations->parameters[p] + pass * cell}};
    }
    if (node_has(node, "clip")) {
        *next++ = (NamedAttr){"clip", REAL_VALUE(node_real(node, "clip", 0))};
    }
    if (cell != RNN) {
        const char *option = cell == GRU ? "linear_before_reset" : "input_forget";
        *next = (NamedAttr){option, BOOL_VALUE(node_int(node, option, 0) != 0)};
    }
    return attrs;
}

// One direction's part of an input, or NULL if that is left out.
static IrValue *part_of(const Layer *layer, int input, int pass) {
    OnnxNode *node = layer->node;
    IrValue *whole = node->in[input];
    int axis = layer->is_batch_first && (input == HIDDEN || input == MEMORY);
    if (dims_differ(dim_of(whole, axis), layer->directions)) {
        return node_refuse(node, "expected input %d to have %d direction%s, but found %" PRId64,
                           input, layer->directions, layer->directions == 1 ? "" : "s",
                           dim_of(whole, axis));
    }
    if (whole && layer->directions == 1) {
        return build_squeeze(node, whole, axis);
    }
    return whole ? build_take(node, whole, build_int(node, pass), axis) : NULL;
}

static IrValue *initial_state(const Layer *layer, int input, int pass) {
    OnnxNode *node = layer->node;
    return node->in[input]
               ? part_of(layer, input, pass)
               : build_filled(node, build_real(node, dtype_of(layer->data), 0),
                              IR_VALUES(build_dim(node, layer->data, 1),
                                        build_dim(node, node->in[RECURRENT_WEIGHTS], 2)));
}

static IrValue *input_product(const Layer *layer, int pass) {
    OnnxNode *node = layer->node;
    IrValue *weights = part_of(layer, WEIGHTS, pass);
    if (!layer->is_quantized) {
        return APPLY_WITH(node, "matmul", NAMED({"transpose_b", BOOL_VALUE(true)}), layer->data,
                          weights);
    }
    Quantized bytes = {weights, part_of(layer, SCALE, pass), part_of(layer, ZERO, pass)};
    return build_dynamic_product(node, layer->data, bytes, NULL);
}

// Gives the tuple of the pass's results.
static IrValue *run_pass(const Layer *layer, int pass) {
    OnnxNode *node = layer->node;
    int cell = node->translation->variant;
    IrValue *inputs = input_product(layer, pass);
    IrValue *recurrent_bias = NULL;
    if (node->in[BIAS]) {
        IrValue *halves = APPLY_WITH(node, "split", NAMED({"indices_or_sections", INT_VALUE(2)}),
                                     part_of(layer, BIAS, pass));
        IrValue *bias = build_field(node, halves, 0);
        recurrent_bias = build_field(node, halves, 1);
        inputs = APPLY(node, "add", inputs,
                       cell == GRU ? bias : APPLY(node, "add", bias, recurrent_bias));
    } else if (cell == GRU) {
        recurrent_bias = build_filled(node, build_real(node, dtype_of(inputs), 0),
                                      IR_VALUES(build_dim(node, inputs, 2)));
    }
    IrValue *operands[PEEPHOLES] = {inputs, part_of(layer, RECURRENT_WEIGHTS, pass),
                                    initial_state(layer, HIDDEN, pass)};
    size_t count = 3;
    if (cell != RNN) {
        operands[count++] = cell == GRU ? recurrent_bias : initial_state(layer, MEMORY, pass);
    }
    bool has_peepholes = cell == LSTM && node->in[PEEPHOLES];
    if (node->in[LENGTHS]) {
        operands[count++] = node->in[LENGTHS];
    } else if (has_peepholes) {
        operands[count++] =
            build_filled(node, build_dim(node, inputs, 0), IR_VALUES(build_dim(node, inputs, 1)));
    }
    if (has_peepholes) {
        operands[count++] = part_of(layer, PEEPHOLES, pass);
    }
    CellAttrs attrs = cell_attrs(layer, pass);
    return node_apply(node, node->translation->op, attrs.items, operands, count);
}

// As in ONNX Runtime, a sequence of length 0 ends with zeros, and not with its initial state.
static IrValue *pass_result(const Layer *layer, IrValue *pass, size_t output) {
    OnnxNode *node = layer->node;
    IrValue *result = build_field(node, pass, output);
    IrValue *lengths = node->in[LENGTHS];
    if (output == 0 || !node->in[HIDDEN + output - 1] || (!lengths && dim_of(layer->data, 0) > 0)) {
        return result;
    }
    lengths = lengths ? build_unsqueeze(node, lengths, 1, 1) : build_dim(node, layer->data, 0);
    return APPLY(node, "where", build_with_real(node, "equal", lengths, 0),
                 build_real(node, dtype_of(result), 0), result);
}

// Output 0 has every step; the others have only the last.
static IrValue *join_passes(const Layer *layer, IrValue *const *passes, size_t output) {
    OnnxNode *node = layer->node;
    int axis = output == 0;
    IrValue *first = pass_result(layer, passes[0], output);
    IrValue *joined =
        layer->directions == 1
            ? build_unsqueeze(node, first, axis, 1)
            : APPLY_WITH(
                  node, "stack", NAMED({"axis", INT_VALUE(axis)}),
                  build_tuple(node, IR_VALUES(first, pass_result(layer, passes[1], output))));
    return layer->is_batch_first ? build_move_axis(node, joined, axis + 1, 0) : joined;
}

static IrValue *build_layer(OnnxNode *node, bool is_quantized) {
    Layer layer = {node,
                   node_choice(node, "direction", CHOICES("forward", "reverse", "bidirectional"))};
    layer.directions = layer.direction == BIDIRECTIONAL ? 2 : 1;
    layer.is_quantized = is_quantized;
    layer.is_batch_first = node_int(node, "layout", 0);
    layer.activations = read_activations(node, layer.directions);
    layer.data = build_move_axis(node, node->in[DATA], layer.is_batch_first, 0);
    int64_t units = dim_of(node->in[RECURRENT_WEIGHTS], 2);
    if (dims_differ(node_int(node, "hidden_size", units), units)) {
        return node_refuse(node, "expected hidden_size to be the weights', which is %" PRId64,
                           units);
    }
    IrValue *passes[2] = {run_pass(&layer, 0), layer.directions > 1 ? run_pass(&layer, 1) : NULL};
    for (size_t i = 1; i <= (node->translation->variant == LSTM ? 2 : 1); i++) {
        node->out[i] = node_wants(node, i) ? join_passes(&layer, passes, i) : NULL;
    }
    return join_passes(&layer, passes, 0);
}

static IrValue *translate_recurrent(OnnxNode *node) { return build_layer(node, false); }

// From bytes whose last axis has the gates. There is a scale for each direction, or for each gate
// of each.
static IrValue *widened_weights(OnnxNode *node, IrValue *bytes, IrValue *scale, IrValue *zero) {
    int missing_axes = rank_of(scale) == 1 ? 2 : 1;
    zero = build_unsqueeze(node, build_cast(node, zero, DTYPE_FLOAT32), 1, missing_axes);
    IrValue *steps = APPLY(node, "subtract", build_cast(node, bytes, DTYPE_FLOAT32), zero);
    IrValue *weights =
        APPLY(node, "multiply", steps, build_unsqueeze(node, scale, 1, missing_axes));
    return build_transpose(node, weights, INT_LIST(0, 2, 1));
}

// What ONNX Runtime's quantiser makes of an LSTM. Only the state stays in floats here.
static IrValue *translate_dynamic_quantize_lstm(OnnxNode *node) {
    IrValue **in = node->in;
    in[RECURRENT_WEIGHTS] =
        widened_weights(node, in[RECURRENT_WEIGHTS], in[RECURRENT_SCALE], in[RECURRENT_ZERO]);
    return build_layer(node, true);
}

const Translation recurrent_translations[] = {
    {"GRU", 7, 3, translate_recurrent, "nn.gru", GRU},
    {"LSTM", 7, 3, translate_recurrent, "nn.lstm", LSTM},
    {"RNN", 7, 3, translate_recurrent, "nn.rnn", RNN},
    {"com.microsoft.DynamicQuantizeLSTM", 0, 3, translate_dynamic_quantize_lstm, "nn.lstm", LSTM},
    {0},
};
