// Matrix products of floats or bytes, with packed weights and an epilogue.
#include "ops/nn/product.h"

#include "kernels/gemm/floors.h"
#include "kernels/gemm/sparsity.h"
#include "ops/lower/faint.h"
#include "ops/lower/lowerings.h"

// With one matrix on the right, the whole batch on the left is one tall matrix.
static bool packed_product_kernel(OpCall *call) {
    const Layer *layer = call->state;
    Gemm gemm;
    if (!layer_describe_product(call, &gemm)) {
        return false;
    }
    if (layer->floors) {
        Tensor data = call->in[LAYER_DATA];
        if (!apply_floors(call->context, layer->floors, &data)) {
            return false;
        }
        gemm.a = data.data;
    }
    return layer->has_bytes
               ? gemm_run_bytes(call->context, gemm, &call->in[LAYER_DATA], layer_zero_points(call))
               : gemm_run(call->context, &gemm);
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
    return layer_describe(layer->has_finite_floats ? "gemm, may skip zeros" : "gemm", layer);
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
    Layer *layer = node->state;
    if (!find_floors(graph, layer, &weights, product.depth, false) ||
        !boost_faint_outputs(graph, node, weights)) {
        return false;
    }
    stored = &wire_stored_constant(node->in[LAYER_WEIGHTS])->tensor;
    weights.data = stored->data;
    choose_float_format(graph, &weights, true);
    layer->has_finite_floats = layer->follows_relu && suits_sparse_loop(&weights) &&
                               all_finite(stored->data, stored->dtype, stored->count);
    layer->stand_in.op.kernel = packed_product_kernel;
    layer->stand_in.op.takes_stride = layer_takes_stride;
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

static bool is_rectified(const Wire *data) {
    const Node *producer = data->producer;
    bool is_view = producer && producer->op && producer->op->fusion == FUSION_VIEW;
    return wire_made_by(is_view ? producer->in[0] : data, OP_RELU);
}

static Wire *add_product(Graph *graph, const Node *node, const Product *product,
                         const DequantizedOperands *bytes) {
    static const Tuning TUNING = {layer_absorb, pack_product, true};
    Node draft = *node;
    draft.in = bytes ? (Wire **)bytes->in : node->in;
    Layer *layer = layer_create(graph, &draft, sizeof *layer, product->columns,
                                unpacked_product_kernel, describe_product);
    if (!layer) {
        return NULL;
    }
    if (bytes) {
        layer_dequantize(layer, bytes);
    }
    layer->follows_relu = is_rectified(draft.in[LAYER_DATA]);
    return stand_in_add(graph, &layer->stand_in, draft.in, &TUNING);
}

void lower_product(Graph *graph, const Node *node, Wire **results) {
    OpCall call = node_call(graph, node);
    int rank = node->in[LAYER_WEIGHTS]->tensor.rank;
    Product product;
    if (graph->failed || lower_in_float32(graph, node, results) || rank < 2 ||
        !product_geometry(&call, &product)) {
        return;
    }
    results[0] = product.transpose_a ? NULL : look_up_rows(graph, node, product.transpose_b);
    if (results[0] || graph->failed) {
        return;
    }
    DequantizedOperands bytes;
    if (!product.transpose_a &&
        find_dequantized(graph, node, rank - 1 - product.transpose_b, product.columns, &bytes) &&
        suits_packing(&product, bytes.in[LAYER_WEIGHTS])) {
        results[0] = add_product(graph, node, &product, &bytes);
        return;
    }
    settle_dequantized(graph, node);
    bool packs = suits_packing(&product, node->in[LAYER_WEIGHTS]);
    if (product.transpose_a) {
        bool pays = packs && node->is_static && is_all_float32(node);
        results[0] = pays ? with_data_upright(graph, node) : NULL;
    } else if (multiplies_bytes(node) ? packs : is_all_float32(node)) {
        results[0] = add_product(graph, node, &product, NULL);
    }
}
