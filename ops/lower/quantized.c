#include "ops/lower/quantized.h"

#include <math.h>

#include "kernels/math/byte_loops.h"
#include "ops/elementwise/operation.h"
#include "ops/lower/channels_last.h"

enum { DATA, SCALE, ZERO_POINT };

// How far a search goes: through moves, and through the operators of a function.
enum { MOST_MOVES = 8, MOST_TABLE_STEPS = 64 };

static bool is_scalar_constant(const Wire *wire) {
    return wire->constant && wire->tensor.count == 1;
}

// Such scales can be multiplied and divided by each other with no overflow or underflow.
static bool is_combinable_scale(float scale) { return scale > 0x1p-40F && scale < 0x1p40F; }

bool read_byte_scale(const Node *conversion, ByteScale *out_scale) {
    const Tensor *scale = &conversion->in[SCALE]->tensor;
    const Tensor *zero = &conversion->in[ZERO_POINT]->tensor;
    if (!is_scalar_constant(conversion->in[SCALE]) ||
        !is_scalar_constant(conversion->in[ZERO_POINT]) ||
        max_int(scale->rank, zero->rank) > conversion->in[DATA]->tensor.rank) {
        return false;
    }
    *out_scale = (ByteScale){zero->dtype, *(const float *)scale->data,
                             (int32_t)element_as_int(zero->data, zero->dtype, 0)};
    return dtype_in(zero->dtype, BYTES) && is_combinable_scale(out_scale->scale);
}

// An operator that the lowerings have left as it is, and that only moves one tensor's elements.
static const Node *mover_of(const Wire *wire) {
    const Node *node = wire->producer;
    bool moves = node && node->op && !node->is_faulty && node->op->traits & OP_MOVES_DATA &&
                 !(node->op->operands[0].flags & OPERAND_TUPLE) && node->out_count == 1 &&
                 !node->state;
    return moves ? node : NULL;
}

Wire *find_bytes(Graph *graph, const Wire *wire, ByteScale *out_scale) {
    const Node *moves[MOST_MOVES];
    int count = 0;
    for (; count < MOST_MOVES && mover_of(wire); count++) {
        moves[count] = mover_of(wire);
        wire = moves[count]->in[0];
    }
    const Node *conversion = wire_made_by(wire, OP_DEQUANTIZE);
    Wire *bytes =
        conversion && read_byte_scale(conversion, out_scale) ? conversion->in[DATA] : NULL;
    while (bytes && count-- > 0) {
        bytes = graph_repeat(graph, moves[count], bytes);
    }
    return bytes;
}

Wire *add_dequantize(Graph *graph, Wire *bytes, ByteScale scale) {
    Wire *in[] = {bytes, add_scalar(graph, DTYPE_FLOAT32, scale.scale),
                  add_scalar(graph, scale.dtype, scale.zero)};
    return graph_call(graph, OP_DEQUANTIZE, in, COUNT_OF(in), NULL);
}

bool read_clamp(Graph *graph, const Node *node, float *out_low, float *out_high) {
    if (!node || !node->op || (node->op->id != OP_RELU && node->op->id != OP_CLIP)) {
        return false;
    }
    OpCall call = node_call(graph, node);
    bool is_clip = node->op->id == OP_CLIP;
    *out_low = is_clip ? (float)attr_real(&call, "a_min") : 0;
    *out_high = is_clip ? (float)attr_real(&call, "a_max") : INFINITY;
    return *out_low <= *out_high;
}

void bounds_in_steps(ByteScale scale, float *low, float *high) {
    float lowest = (float)((scale.dtype == DTYPE_INT8 ? INT8_MIN : 0) - scale.zero);
    *low = fminf(fmaxf(*low / scale.scale, lowest), lowest + UINT8_MAX);
    *high = fminf(fmaxf(*high / scale.scale, lowest), lowest + UINT8_MAX);
}

// An elementwise operator of the planner's own, from bytes to bytes.
typedef struct ByteOp {
    Op op;
    ElementKernel kernel;
    DType dtype;
    const Op *original; // which an error names
    union {
        uint8_t table[BYTE_VALUES];
        ByteArithmetic arithmetic;
    };
} ByteOp;

static bool byte_op_shape(OpCall *call) {
    const ByteOp *byte_op = call->op->detail;
    Shape shape = tensor_shape(&call->in[0]);
    OpCall written = *call;
    written.op = byte_op->original;
    return (call->in_count == 1 ||
            op_broadcast(&written, &shape, call->in[1].dims, call->in[1].rank)) &&
           op_yield(call, byte_op->dtype, &shape);
}

static bool choose_byte_op(const OpCall *call, ElementKernel *out_kernel) {
    *out_kernel = ((const ByteOp *)call->op->detail)->kernel;
    return true;
}

static ByteOp *create_byte_op(Graph *graph, const char *name, ElementLoop *loop, DType dtype) {
    static const OperandSpec BYTE_OPERANDS[] = {{"a", BYTES}, {"b", BYTES, OPERAND_OPTIONAL}, {0}};
    ByteOp *byte_op = graph_keep(graph, 1, sizeof *byte_op);
    if (byte_op) {
        *byte_op = (ByteOp){{name, .operands = BYTE_OPERANDS,
                             ELEMENTWISE_WITH(byte_op_shape, choose_byte_op), .detail = byte_op},
                            {loop, .parameters = byte_op->table},
                            dtype};
    }
    return byte_op;
}

// The search for a function of one tensor of bytes.
typedef struct ByteFunction {
    Graph *graph;
    const Wire *source;
    Wire *all_values;
    int steps_left;
} ByteFunction;

static bool is_table(const Node *node) {
    return node && node->op && node->op->shape == byte_op_shape && node->in_count == 1;
}

// Whether the wire depends on nothing but scalars and the one source, element by element.
static bool is_function(ByteFunction *function, const Wire *wire) {
    const Node *node = wire->producer;
    if (is_scalar_constant(wire)) {
        return true;
    }
    if (dtype_in(wire->tensor.dtype, BYTES) && !is_table(node)) {
        function->source = function->source ? function->source : wire;
        return function->source == wire;
    }
    bool is = node && node->is_fusible && !node->is_deferred && function->steps_left-- > 0;
    for (int i = 0; is && i < node->in_count; i++) {
        is = is_function(function, node->in[i]);
    }
    return is;
}

// Adds the node again on all values of the source, which are constant and so are folded.
static Wire *tabulate(ByteFunction *function, const Node *node) {
    Wire *in[MAX_ELEMENT_OPERANDS];
    for (int i = 0; i < node->in_count; i++) {
        Wire *operand = node->in[i];
        in[i] = operand->constant             ? operand
                : operand == function->source ? function->all_values
                                              : tabulate(function, operand->producer);
    }
    return graph_add(function->graph, original_op(node->op), node->attrs, NULL, in, node->in_count);
}

// Any activation between two quantisations becomes a table, and a table that changes nothing goes.
static Wire *as_table(Graph *graph, const Node *quantize, DType dtype) {
    ByteFunction function = {graph, .steps_left = MOST_TABLE_STEPS};
    if (!is_function(&function, quantize->in[DATA]) || !function.source ||
        function.source->constant ||
        function.source->tensor.rank != quantize->out[0]->tensor.rank) {
        return NULL;
    }
    Wire *source = (Wire *)function.source;
    function.all_values = graph_constant(
        graph, tensor_create(graph->context, source->tensor.dtype, 1, (int64_t[]){BYTE_VALUES}));
    if (!function.all_values) {
        return NULL;
    }
    uint8_t *values = function.all_values->tensor.data;
    for (int i = 0; i < BYTE_VALUES; i++) {
        values[i] = (uint8_t)i;
    }
    const Wire *results = tabulate(&function, quantize);
    if (!results || !results->constant) {
        return NULL;
    }
    if (dtype == source->tensor.dtype && memcmp(results->tensor.data, values, BYTE_VALUES) == 0) {
        return source;
    }
    ByteOp *table = create_byte_op(graph, "byte_table", byte_loops()->look_up, dtype);
    if (!table) {
        return NULL;
    }
    memcpy(table->table, results->tensor.data, BYTE_VALUES);
    return graph_add(graph, &table->op, NULL, NULL, &source, 1);
}

// A sum or product of two tensors of bytes, perhaps with a clamp.
static Wire *as_arithmetic(Graph *graph, const Wire *reals, ByteScale result) {
    ByteArithmetic how = {.low = -INFINITY, .high = INFINITY, .zero_point = result.zero};
    if (read_clamp(graph, reals->producer, &how.low, &how.high)) {
        reals = reals->producer->in[0];
    }
    const Node *product = wire_made_by(reals, OP_MULTIPLY);
    const Node *node = product ? product : wire_made_by(reals, OP_ADD);
    Wire *in[2] = {0};
    for (int i = 0; node && i < 2; i++) {
        ByteScale scale = {0};
        in[i] = find_bytes(graph, node->in[i], &scale);
        how.dtypes[i] = scale.dtype;
        how.zeros[i] = scale.zero;
        how.factors[i] = product && i ? scale.scale : scale.scale / result.scale;
    }
    if (!in[0] || !in[1]) {
        return NULL;
    }
    bounds_in_steps(result, &how.low, &how.high);
    const ByteLoops *loops = byte_loops();
    ByteOp *op = create_byte_op(graph, product ? "byte_multiply" : "byte_add",
                                product ? loops->multiply : loops->add, result.dtype);
    if (!op) {
        return NULL;
    }
    op->original = original_op(node->op);
    op->arithmetic = how;
    return graph_add(graph, &op->op, NULL, NULL, in, 2);
}

// Each part is quantised by itself, which leaves it as it is or takes a table.
static Wire *as_concatenation(Graph *graph, const Node *quantize) {
    const Node *node = wire_made_by(quantize->in[DATA], OP_CONCATENATE);
    Wire **parts = node ? graph_keep(graph, (size_t)node->in_count, sizeof(Wire *)) : NULL;
    for (int i = 0; parts && i < node->in_count; i++) {
        parts[i] = graph_repeat(graph, quantize, node->in[i]);
    }
    return parts ? graph_add(graph, node->op, node->attrs, NULL, parts, node->in_count) : NULL;
}

void lower_quantize(Graph *graph, const Node *node, Wire **results) {
    Wire *reals = node->in[DATA];
    ByteScale result;
    if (!read_byte_scale(node, &result)) {
        lower_elementwise(graph, node, results);
        return;
    }
    if (has_channels_last_form(reals)) {
        results[0] =
            to_channels_first(graph, graph_repeat(graph, node, to_channels_last(graph, reals)));
        return;
    }
    ByteScale scale;
    Wire *moved = mover_of(reals) ? find_bytes(graph, reals, &scale) : NULL;
    // The bytes may be channels-last, and then dequantising them ends in a transpose again.
    results[0] = moved ? graph_repeat(graph, node, add_dequantize(graph, moved, scale))
                       : as_table(graph, node, result.dtype);
    results[0] = results[0] ? results[0] : as_arithmetic(graph, reals, result);
    results[0] = results[0] ? results[0] : as_concatenation(graph, node);
}
