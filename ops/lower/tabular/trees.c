// Tree ensembles whose tables are constants, which are then checked and packed once.
#include "ops/tabular/trees.h"

#include "kernels/trees/packing.h"
#include "ops/lower/lowerings.h"

// It takes only the rows.
typedef struct LoweredForest {
    Op op;
    Forest forest;
    int64_t feature_count;
} LoweredForest;

static bool packed_forest_shape(OpCall *call) {
    const LoweredForest *lowered = (const LoweredForest *)call->op;
    return yield_forest_results(call, lowered->feature_count, lowered->forest.target_count,
                                lowered->forest.labels);
}

static bool packed_forest_kernel(OpCall *call) {
    return run_forest(call, &((const LoweredForest *)call->op)->forest);
}

static Label describe_forest(const OpCall *call) {
    const Forest *forest = &((const LoweredForest *)call->op)->forest;
    uint32_t depth = 0;
    for (int64_t i = 0; i < forest->tree_count; i++) {
        depth = (uint32_t)max_int(depth, forest->packed->trees[i].depth);
    }
    Label label = {""};
    label_append(&label, "%" PRId64 " packed trees, %" PRIu32 " deep, with %s in their leaves",
                 forest->tree_count, depth,
                 forest->packed->leaves_hold_weights ? "weights" : "lists of votes");
    return label;
}

void lower_tree_ensemble(Graph *graph, const Node *node, Wire **results) {
    for (int i = 1; i < node->in_count; i++) {
        if (!node->in[i]->constant) {
            return;
        }
    }
    OpCall call = node_call(graph, node);
    LoweredForest *lowered = graph_keep(graph, 1, sizeof *lowered);
    if (graph->failed) {
        return;
    }
    Forest forest = forest_of_call(&call);
    *lowered = (LoweredForest){*node->op, .feature_count = forest_feature_count(&forest)};
    lowered->op.shape = packed_forest_shape;
    lowered->op.kernel = packed_forest_kernel;
    lowered->op.describe = describe_forest;
    graph->failed = !forest_pack(graph->kept, &forest, &lowered->forest);
    const Wire *scores = graph_add(graph, &lowered->op, node->attrs, lowered, node->in, 1);
    if (scores) {
        memcpy(results, scores->producer->out, (size_t)node->out_count * sizeof(Wire *));
    }
}
