// Group and instance normalisation of float32 images that are channels-last.
#include "kernels/reduce/group_norm.h"

#include "ops/lower/channels_last.h"
#include "ops/lower/lowerings.h"
#include "ops/transform/views.h"

enum { DATA, GAMMA, BETA };

static bool group_norm_kernel(OpCall *call) {
    const Tensor *image = &call->in[DATA];
    GroupNorm norm = {
        .groups =
            attr_is_set(call, "num_groups") ? attr_int(call, "num_groups") : tensor_width(image),
        .epsilon = attr_real(call, "epsilon"),
        .gamma = attr_bool(call, "scale") ? call->in[GAMMA].data : NULL,
        .beta = attr_bool(call, "center") ? call->in[BETA].data : NULL,
        .post_ops = call->epilogue,
    };
    return group_norm_channels_last(call->context, &norm, image, &call->out[0]);
}

static Label describe_group_norm(const OpCall *call) {
    (void)call;
    return (Label){"channels last"};
}

void lower_group_norm(Graph *graph, const Node *node, Wire **results) {
    static const Tuning TUNING = {.takes_epilogue = true};
    bool suits = has_channels_last_form(node->in[DATA]) && is_all_float32(node) &&
                 acts_on_channels(graph, node);
    StandIn *stand_in = suits ? stand_in_create(graph, node, sizeof *stand_in) : NULL;
    if (stand_in) {
        stand_in->op.kernel = group_norm_kernel;
        stand_in->op.describe = describe_group_norm;
        stand_in->op.takes_stride = takes_any_stride;
        results[0] = add_between_transposes(graph, node, stand_in, &TUNING);
    }
}
