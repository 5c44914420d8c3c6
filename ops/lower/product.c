// Matrix products of floats or bytes, with packed weights and an epilogue.
#include "ops/nn/product.h"

#include "ops/lower/layer.h"
#include "ops/lower/lowerings.h"

// With one matrix on the right, the whole batch on the left is one tall matrix.
static bool packed_product_kernel(OpCall *call) {
    const Layer *layer = call->state;
    const Weights *weights = &layer->weights;
    Gemm gemm = {
        .rows = call->out[0].count == weights->columns ? 1 : call->out[0].count / weights->columns,
        .a = call->in[LAYER_DATA].data,
        .a_stride = weights->depth,
        .b = weights,
        .packed = layer->packed->data,
        .c = call->out[0].data,
        .c_stride = weights->columns,
    };
    return layer_epilogue(call, &gemm.epilogue) &&
           (layer->has_bytes
                ? gemm_run_bytes(call->context, gemm, &call->in[LAYER_DATA], layer_zero_points(call))
                : gemm_run(call->context, &gemm));
}

static bool unpacked_product_kernel(OpCall *call) {
    OpCall original;
    Product product;
    ProductGemm described;
    if (!stand_in_original(call, &original) || !product_geometry(&original, &product)) {
        return false;
    }
    product_describe(&product, &call->in[LAYER_DATA], &call->in[LAYER_WEIGHTS], call->out[0].data,
                     &described);
    return layer_epilogue(call, &described.gemm.epilogue) &&
           gemm_run(call->context, &described.gemm);
}

static Label describe_product(const OpCall *call) {
    const Layer *layer = call->state;
    return describe_weights("gemm", layer->packed ? &layer->weights : NULL);
}

// Packing is wasted on one column of floats.
static bool suits_packing(const Product *product, const Wire *weights) {
    const Wire *stored = wire_stored_constant(weights);
    return stored && stored->tensor.count > 0 &&
           stored->tensor.count == dim_multiply(product->depth, product->columns) &&
           (product->columns > 1 || dtype_in(stored->tensor.dtype, BYTES));
}

static bool pack_product(Graph *graph, Node *node) {
    OpCall call = node_call(graph, node);
    Product product;
    if (graph->failed || !product_geometry(&call, &product)) {
        return false;
    }
    if (!suits_packing(&product, node->in[LAYER_WEIGHTS])) {
        return true;
    }
    const Tensor *stored = &wire_stored_constant(node->in[LAYER_WEIGHTS])->tensor;
    Weights weights = weights_of_matrix(stored->data, stored->dtype, product.depth, product.columns,
                                        product.transpose_b);
    if (dtype_in(stored->dtype, FLOATS) && !keeps_narrow(stored)) {
        weights_set_format(&weights, WEIGHTS_FLOAT32);
    } else if (stored->dtype == DTYPE_FLOAT32) {
        // Checkpoints of 16 bits are often exported as float32. This halves what a decoder reads.
        weights_set_format(&weights, narrowest_format(stored->data, stored->count));
    }
    ((Layer *)node->state)->stand_in.op.kernel = packed_product_kernel;
    return layer_pack(graph, node, weights);
}

static Wire *with_data_upright(Graph *graph, const Node *node) {
    Shape axes = {0};
    for (int i = 0, rank = node->in[LAYER_DATA]->tensor.rank; i < rank; i++) {
        shape_push(&axes, i < rank - 2 ? i : 2 * rank - 3 - i);
    }
    Wire *in[] = {add_transpose(graph, node->in[LAYER_DATA], axes.dims), node->in[LAYER_WEIGHTS]};
    return add_like(graph, node->op, node, "transpose_a", in, COUNT_OF(in));
}

void lower_product(Graph *graph, const Node *node, Wire **results) {
    static const Tuning TUNING = {layer_absorb, pack_product, true};
    OpCall call = node_call(graph, node);
    Product product;
    if (graph->failed || lower_in_float32(graph, node, results) ||
        !product_geometry(&call, &product) || call.in[LAYER_WEIGHTS].rank < 2) {
        return;
    }
    bool packs = suits_packing(&product, node->in[LAYER_WEIGHTS]);
    if (product.transpose_a) {
        bool pays = packs && node->is_static && is_all_float32(node);
        results[0] = pays ? with_data_upright(graph, node) : NULL;
    } else if (multiplies_bytes(node) ? packs : is_all_float32(node)) {
        Layer *layer = layer_create(graph, node, sizeof *layer, product.columns,
                                    unpacked_product_kernel, describe_product);
        results[0] = layer ? stand_in_add(graph, &layer->stand_in, node->in, &TUNING) : NULL;
    }
}
