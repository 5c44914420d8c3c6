// Pooling of images that are channels-last.
#include "ops/nn/pooling/pool.h"

#include "ops/lower/channels_last.h"
#include "ops/lower/lowerings.h"

static bool sliding_pool_kernel(OpCall *call) {
    OpCall original;
    Pool pool;
    return stand_in_original(call, &original) && pool_geometry(&original, 0, &pool) &&
           pool_sliding(call->context, &pool, &call->in[0], call->epilogue, call->out[0].data);
}

static Label describe_pool(const OpCall *call) {
    (void)call;
    return (Label){"sliding, channels last"};
}

void lower_pool(Graph *graph, const Node *node, Wire **results) {
    static const Tuning TUNING = {.takes_epilogue = true};
    OpCall call = node_call(graph, node);
    Pool pool;
    if (graph->failed || !pool_geometry(&call, 0, &pool)) {
        return;
    }
    bool is_last = is_channels_last(&pool.layout) ||
                   (is_channels_first(&pool.layout) && has_channels_last_form(node->in[0]));
    bool may_vary = node->op->variant & POOL_ADAPTIVE && !node->is_static;
    if (!is_last || may_vary || !is_all_float32(node) || !pool_suits_sliding(&pool)) {
        lower_by_axes(graph, node, results);
        return;
    }
    StandIn *stand_in = stand_in_create(graph, node, sizeof *stand_in);
    if (stand_in) {
        stand_in->op.kernel = sliding_pool_kernel;
        stand_in->op.describe = describe_pool;
        results[0] = add_channels_last(graph, node, stand_in, &pool.layout, &TUNING);
    }
}
