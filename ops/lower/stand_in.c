#include "ops/lower/stand_in.h"

#include "kernels/gemm/blocks.h"

bool stand_in_original(const OpCall *call, OpCall *out_original) {
    const StandIn *stand_in = (const StandIn *)call->op;
    Tensor *in = op_scratch(call, stand_in->operand_count, sizeof *in);
    for (int i = 0, passed = 0; in && i < stand_in->operand_count; i++) {
        const StandInOperand *operand = &stand_in->operands[i];
        in[i] = operand->is_packed ? operand->type : call->in[passed++];
        int64_t *dims = operand->axes ? op_scratch(call, in[i].rank, sizeof *dims) : NULL;
        if (operand->axes && !dims) {
            return false;
        }
        for (int axis = 0; dims && axis < in[i].rank; axis++) {
            dims[operand->axes[axis]] = in[i].dims[axis];
        }
        in[i].dims = dims ? dims : in[i].dims;
    }
    *out_original = *call;
    out_original->op = stand_in->original;
    out_original->attrs = stand_in->attrs;
    out_original->in = in;
    out_original->in_count = stand_in->operand_count;
    return in;
}

static bool stand_in_shape(OpCall *call) {
    const StandIn *stand_in = (const StandIn *)call->op;
    OpCall original;
    if (!stand_in_original(call, &original)) {
        return false;
    }
    if (!op_infer(&original)) {
        // The error lists these.
        call->in = original.in;
        call->in_count = original.in_count;
        return false;
    }
    call->yields_tuple = original.yields_tuple;
    call->lacks_values = original.lacks_values;
    bool yielded = true;
    for (const Tensor *result = original.out; yielded && result < original.out + original.out_count;
         result++) {
        Shape shape = {result->rank};
        for (int i = 0; i < shape.rank; i++) {
            shape.dims[i] = result->dims[stand_in->result_axes ? stand_in->result_axes[i] : i];
        }
        yielded = op_yield(call, stand_in->changes_dtype ? stand_in->dtype : result->dtype, &shape);
    }
    return yielded;
}

const Op *original_op(const Op *op) {
    return op->shape == stand_in_shape ? ((const StandIn *)op)->original : op;
}

static double stand_in_flops(const OpCall *call) {
    OpCall original;
    return stand_in_original(call, &original) ? op_flops(&original) : 0;
}

void *stand_in_create(Graph *graph, const Node *node, size_t size) {
    StandIn *stand_in = graph_keep(graph, 1, size);
    StandInOperand *operands = graph_keep(graph, (size_t)node->in_count, sizeof *operands);
    if (graph->failed) {
        return NULL;
    }
    *stand_in = (StandIn){*node->op, node->op, node->attrs, node->in_count, operands};
    stand_in->op.shape = stand_in_shape;
    stand_in->op.flops = stand_in_flops;
    return stand_in;
}

Wire *stand_in_add(Graph *graph, StandIn *stand_in, Wire *const *in, const Tuning *tuning) {
    Wire *result =
        graph_add(graph, &stand_in->op, stand_in->attrs, stand_in, in, stand_in->operand_count);
    if (result) {
        result->producer->tuning = tuning;
    }
    return result;
}

bool stand_in_drop(Graph *graph, Node *node, int operand) {
    StandIn *stand_in = node->state;
    int index = operand;
    for (int i = 0; i < operand; i++) {
        index -= stand_in->operands[i].is_packed;
    }
    const Tensor *type = &node->in[index]->tensor;
    const int64_t *dims = arena_copy(graph->kept, type->dims, (size_t)type->rank, sizeof *dims);
    if (!dims) {
        return false;
    }
    stand_in->operands[operand] =
        (StandInOperand){.is_packed = true, tensor_view(type->dtype, type->rank, dims, NULL)};
    graph_drop_operand(node, index);
    return true;
}

void choose_float_format(Graph *graph, Weights *weights, bool may_narrow) {
    enum { FEW_WEIGHTS = 1 << 16 };
    int64_t count = weights->count * weights->depth * weights->columns;
    bool is_small = count < FEW_WEIGHTS;
    if (dtype_in(weights->microkernel->b_dtype, HALVES) && is_small &&
        graph_may_widen(graph, (size_t)count * sizeof(uint16_t))) {
        weights_set_format(weights, WEIGHTS_FLOAT32);
    } else if (weights->dtype == DTYPE_FLOAT32 && !is_small && may_narrow) {
        // Checkpoints of 16 bits are often exported as float32. This halves what a decoder reads.
        weights_set_format(weights, narrowest_format(weights->data, count));
    }
}

static bool pack(Context *context, const void *weights, void *packed) {
    return weights_pack(context, weights, packed);
}

static void unpack(const void *weights, const void *packed, void *elements) {
    if (((const Weights *)weights)->coding.bits) {
        blocks_unpack(weights, packed, PART_CODES, elements);
    } else {
        weights_unpack(weights, packed, elements);
    }
}

const PackedWeights *pack_for_plan(Graph *graph, const Wire *wire, const Weights *weights) {
    static const Packer PACKER = {pack, unpack};
    static const Packer LOSSY_PACKER = {pack};
    const Wire *stored = wire_stored_constant(wire);
    // Widening and narrowing again might change a NaN's bits.
    bool is_lossy = dtype_in(weights->dtype, HALVES) &&
                    weights->microkernel->b_dtype != weights->dtype &&
                    !all_finite(weights->data, weights->dtype, stored->tensor.count);
    return graph_pack(graph, stored, is_lossy ? &LOSSY_PACKER : &PACKER, weights, sizeof *weights,
                      (size_t)(weights->count * packed_matrix_size(weights)));
}

Label describe_weights(const char *kernel, const Weights *weights) {
    Label label = {""};
    const Microkernel *microkernel = weights ? weights->microkernel : NULL;
    label_append(&label, "%s, weights %s", kernel,
                 microkernel ? dtype_name(microkernel->b_dtype) : "unpacked");
    if (microkernel) {
        label_append(&label, "%s on %s", microkernel->format == WEIGHTS_NARROW ? " by depth" : "",
                     microkernel->name);
    }
    return label;
}
