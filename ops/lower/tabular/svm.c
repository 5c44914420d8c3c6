// Support vector machines whose vectors are constants, and are packed as the GEMM's weights.
#include "ops/tabular/svm.h"

#include "ops/lower/lowerings.h"
#include "ops/lower/stand_in.h"

typedef struct LoweredSvm {
    StandIn stand_in;
    Weights vectors;
    const PackedWeights *packed;
} LoweredSvm;

static bool packed_svm_kernel(OpCall *call) {
    const LoweredSvm *lowered = call->state;
    OpCall original;
    return stand_in_original(call, &original) && run_svm(&original, lowered->packed->data);
}

static Label describe_svm(const OpCall *call) {
    const LoweredSvm *lowered = call->state;
    return describe_weights("gemm", &lowered->vectors);
}

static bool pack_vectors(Graph *graph, Node *node) {
    LoweredSvm *lowered = node->state;
    lowered->vectors = svm_vectors(&node->in[SVM_VECTORS]->tensor);
    lowered->packed = pack_for_plan(graph, node->in[SVM_VECTORS], &lowered->vectors);
    return lowered->packed && stand_in_drop(graph, node, SVM_VECTORS);
}

void lower_svm(Graph *graph, const Node *node, Wire **results) {
    static const Tuning TUNING = {.finish = pack_vectors};
    LoweredSvm *lowered =
        node->in[SVM_VECTORS]->constant ? stand_in_create(graph, node, sizeof *lowered) : NULL;
    if (!lowered) {
        return;
    }
    lowered->stand_in.op.kernel = packed_svm_kernel;
    lowered->stand_in.op.describe = describe_svm;
    const Wire *scores = stand_in_add(graph, &lowered->stand_in, node->in, &TUNING);
    if (scores) {
        memcpy(results, scores->producer->out, (size_t)node->out_count * sizeof(Wire *));
    }
}
