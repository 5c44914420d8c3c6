// Resizing of float32 images that are channels-last.
#include "kernels/copy/strided.h"
#include "ops/lower/channels_last.h"
#include "ops/lower/lowerings.h"

typedef struct LoweredResize {
    StandIn stand_in;
    const Attr *moved_attrs;
    // The transpose back to channels-first, once that is absorbed. It is then applied to the
    // smaller of the operand and the result.
    int order[MAX_RANK];
} LoweredResize;

static bool gives_channels_first(const LoweredResize *resize) {
    return !resize->stand_in.result_axes;
}

static bool resize_channels_last(const OpCall *call, Tensor *result,
                                 const struct ElementRun *post_ops) {
    const LoweredResize *resize = call->state;
    OpCall moved = *call;
    moved.op = resize->stand_in.original;
    moved.attrs = resize->moved_attrs;
    moved.out = result;
    moved.epilogue = post_ops;
    return moved.op->kernel(&moved);
}

static bool transpose_then_resize(OpCall *call) {
    const LoweredResize *resize = call->state;
    OpCall original;
    if (!stand_in_original(call, &original)) {
        return false;
    }
    Tensor *planes = (Tensor *)&original.in[0];
    planes->data = op_scratch(call, planes->count, sizeof(float));
    return planes->data &&
           copy_transposed(call->context, planes->data, &call->in[0], resize->order) &&
           original.op->kernel(&original);
}

static bool resize_then_transpose(OpCall *call) {
    const LoweredResize *resize = call->state;
    Shape shape = {call->out[0].rank};
    for (int i = 0; i < shape.rank; i++) {
        shape.dims[resize->order[i]] = call->out[0].dims[i];
    }
    Tensor resized;
    return op_temporary(call, DTYPE_FLOAT32, &shape, &resized) &&
           resize_channels_last(call, &resized, NULL) &&
           copy_transposed(call->context, call->out[0].data, &resized, resize->order);
}

static bool resize_kernel(OpCall *call) {
    if (!gives_channels_first(call->state)) {
        Tensor result = call->out[0];
        result.dtype = DTYPE_FLOAT32; // the epilogue may give another of that size
        return resize_channels_last(call, &result, call->epilogue);
    }
    return call->in[0].count <= call->out[0].count ? transpose_then_resize(call)
                                                   : resize_then_transpose(call);
}

static bool takes_stride(const OpCall *call, int index) {
    return index == call->in_count && !gives_channels_first(call->state);
}

static bool absorb_transpose(Graph *graph, Node *head, const Node *consumer) {
    (void)graph;
    LoweredResize *resize = head->state;
    if (consumer->op->id != OP_TRANSPOSE || !has_channels_last_form(consumer->out[0])) {
        return false;
    }
    Shape order = permutation_of(consumer);
    for (int i = 0; i < order.rank; i++) {
        resize->order[i] = (int)order.dims[i];
    }
    resize->stand_in.result_axes = NULL;
    head->tuning = NULL;
    return true;
}

void lower_resize(Graph *graph, const Node *node, Wire **results) {
    static const Tuning TUNING = {absorb_transpose, .takes_epilogue = true};
    const Tensor *image = &node->in[0]->tensor;
    OpCall call = node_call(graph, node);
    // A crop fills in its borders last of all.
    if (!has_channels_last_form(node->in[0]) || image->dtype != DTYPE_FLOAT32 ||
        node->out[0]->tensor.dtype != DTYPE_FLOAT32 ||
        attr_is(&call, "coordinate_transformation_mode", "tf_crop_and_resize")) {
        lower_by_axes(graph, node, results);
        return;
    }
    const Attr *attrs = attrs_for_channels_last(graph, node);
    LoweredResize *resize = attrs ? stand_in_create(graph, node, sizeof *resize) : NULL;
    if (resize) {
        resize->moved_attrs = attrs;
        resize->stand_in.op.kernel = resize_kernel;
        resize->stand_in.op.takes_stride = takes_stride;
        results[0] = add_between_transposes(graph, node, &resize->stand_in, &TUNING);
    }
}
