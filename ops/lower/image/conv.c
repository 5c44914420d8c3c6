// Tuned float32 convolution: chooses a method, and has the direct one.

#include "ops/lower/image/image.h"
#include "ops/lower/lowerings.h"
#include "ops/lower/matrix/packed_product.h"

// Padding is made real, so its size is bounded. More than this is left to the plain path.
enum { MOST_PADDING = 1024 };

bool is_depthwise(const Conv *conv) {
    return is_sliding(conv) && conv->groups == conv->in_channels;
}

bool is_sliding(const Conv *conv) {
    WindowAxis width = axis_from_end(&conv->window, 1);
    int64_t group = conv->in_channels / conv->groups;
    bool is_narrow = group > 0 && gemm_kernels()->lanes % group == 0 && width.kernel == 3 &&
                     width.stride <= 2 && width.dilation == 1;
    return conv->groups > 1 && conv->in_channels == conv->out_channels && conv->window.rank <= 2 &&
           (group == 1 || is_narrow);
}

// OIHW and OHWI run along the depth, and HWIO along the columns. HWOI is HWIO if it is depthwise.
static bool weights_are_packable(const Conv *conv, const Tensor *weights) {
    const Layout *layout = &conv->weight;
    if (is_channels_first(layout) || (is_in_order(layout, 0) && conv->groups == conv->in_channels &&
                                      layout->axes[AXIS_OUTPUTS] < layout->axes[AXIS_INPUTS])) {
        return true;
    }
    bool is_ordinary = weights->dims[layout->axes[AXIS_OUTPUTS]] == conv->out_channels;
    return is_ordinary &&
           (is_channels_last(layout) ||
            (is_in_order(layout, 0) && layout->axes[AXIS_OUTPUTS] == layout->rank - 1));
}

static Packing packing_of(const Conv *conv, const Tuned *tuned, const Tensor *weights) {
    bool outputs_first = conv->weight.axes[AXIS_OUTPUTS] == 0;
    Packing packing = {weights->data, tuned->scale, is_sliding(conv) ? 1 : conv->groups};
    packing.depth = weights->count / conv->out_channels;
    packing.columns = conv->out_channels / packing.count;
    packing.depth_stride = outputs_first ? 1 : conv->out_channels;
    packing.column_stride = outputs_first ? packing.depth : 1;
    packing.matrix_stride = packing.columns * packing.column_stride;
    packing.taps =
        is_channels_first(&conv->weight) ? packing.depth / (conv->in_channels / conv->groups) : 1;
    packing.panel_width = is_sliding(conv) ? round_up(packing.columns, gemm_kernels()->lanes)
                                           : gemm_kernels()->panel_width;
    return packing;
}

static bool lay_out_patches(const OpCall *call, const Conv *conv, const int64_t *padded,
                            Patches *patches) {
    int64_t strides[PATCH_AXES + 1];
    dims_strides(padded, PATCH_AXES + 1, strides);
    *patches = (Patches){{conv->batch}, {strides[0]}, .tap_count = 1};
    WindowAxis axes[PATCH_AXES];
    for (int i = 1; i < PATCH_AXES; i++) {
        axes[i] = axis_from_end(&conv->window, PATCH_AXES - i);
        patches->counts[i] = axes[i].out;
        patches->strides[i] = axes[i].out > 1 ? axes[i].stride * strides[i] : 0;
        // Neighbouring pixels with all their channels are one run.
        bool merges = i == PATCH_AXES - 1 && conv->groups == 1 && axes[i].dilation == 1;
        axes[i].kernel = merges ? 1 : axes[i].kernel;
        patches->tap_count *= axes[i].kernel;
    }
    int64_t *taps = op_scratch(call, patches->tap_count, sizeof *taps);
    for (int64_t tap = 0; taps && tap < patches->tap_count; tap++) {
        taps[tap] = 0;
        for (int64_t i = PATCH_AXES - 1, rest = tap; i > 0; rest /= axes[i--].kernel) {
            taps[tap] += rest % axes[i].kernel * axes[i].dilation * strides[i];
        }
    }
    patches->taps = taps;
    return taps;
}

bool describe_direct(const OpCall *call, const Conv *conv, const Packing *packing,
                     Patches *out_patches, PackedProduct *out_product) {
    PaddedImage image;
    if (!pad_image(call, conv, &image) || !lay_out_patches(call, conv, image.dims, out_patches)) {
        return false;
    }
    int64_t pixels = dims_product(out_patches->counts, PATCH_AXES);
    bool is_pointwise = pixels == dims_product(image.dims, PATCH_AXES);
    *out_product = (PackedProduct){
        .count = conv->groups,
        .rows = pixels,
        .depth = packing->depth,
        .columns = packing->columns,
        .a = image.data,
        .a_stride = conv->in_channels,
        .a_step = conv->in_channels / conv->groups,
        .patches = is_pointwise ? NULL : out_patches,
        .weights_step = packed_matrix_size(packing),
        .out_stride = conv->out_channels,
        .out_step = packing->columns,
        .bias_step = packing->columns,
    };
    return true;
}

static bool convolve_depthwise(const OpCall *call, Conv conv, const Packing *packing,
                               const float *weights) {
    PaddedImage image = {call->in[0].data};
    // Skipping the padding is only the same as multiplying by 0 if the weights are finite.
    if (!all_finite(weights, packing->depth * packing->panel_width)) {
        if (!pad_image(call, &conv, &image)) {
            return false;
        }
        for (WindowAxis *axis = conv.window.axes; axis < conv.window.axes + conv.window.rank;
             axis++) {
            axis->in += axis->pad_before + axis->pad_after;
            axis->pad_before = 0;
        }
    }
    SlidingJob job = depthwise_job(call, &conv, weights, tuned_finish(call));
    job.first_row.in = image.data;
    return run_sliding(&job);
}

static bool convolve_packed(const OpCall *call, const Conv *conv, const Packing *packing,
                            const void *weights) {
    if (is_sliding(conv)) {
        return convolve_depthwise(call, *conv, packing, weights);
    }
    Patches patches;
    PackedProduct product;
    if (!describe_direct(call, conv, packing, &patches, &product)) {
        return false;
    }
    product.weights = weights;
    product.out = call->out[0].data;
    product.finish = tuned_finish(call);
    // A group's share of each pixel is too short a run for the epilogue.
    product.epilogue = conv->groups == 1 ? tuned_epilogue(call) : NULL;
    return multiply_packed(call->context, &product) &&
           (product.epilogue || tuned_run_epilogue(call));
}

static bool conv_kernel(OpCall *call) {
    const Tuned *tuned = call->state;
    Conv conv;
    if (!tuned_conv_geometry(call, &conv)) {
        return false;
    }
    Packing packing = tuned->packing;
    const void *weights = tuned->packed ? tuned->packed->data : NULL;
    if (packing.winograd.patch) {
        bool finite = false;
        if (!convolve_winograd(call, &conv, &finite) || finite) {
            return finite && tuned_run_epilogue(call);
        }
        weights = NULL;
    }
    if (!weights) {
        packing = packing_of(&conv, tuned, &call->in[1]);
        weights = pack_for_call(call->context, &packing);
    }
    return weights && convolve_packed(call, &conv, &packing, weights);
}

bool is_tuned_conv(const Node *node) { return node->op->kernel == conv_kernel; }

bool pack_conv(Graph *graph, Node *node, const Conv *conv, WinogradMethod method) {
    Packing packing = packing_of(conv, node->state, &node->in[1]->tensor);
    packing.winograd = method;
    // Winograd's method keeps the weights as they are too, for images that are not finite.
    return tuned_pack(graph, node, packing, !method.patch);
}

static bool finish_conv(Graph *graph, Node *node) {
    OpCall call = node_call(graph, node);
    Conv conv;
    return !graph->failed && tuned_conv_geometry(&call, &conv) &&
           (!node->in[1]->constant || pack_conv(graph, node, &conv, choose_winograd(&conv)));
}

static bool suits_tuned_path(const Conv *conv, const Tensor *weights) {
    bool suits = tensor_is_static(weights) && weights->count > 0 &&
                 weights_are_packable(conv, weights) && has_usual_layouts(conv);
    for (int i = 0; i < conv->window.rank; i++) {
        const WindowAxis *axis = &conv->window.axes[i];
        int64_t most = min_int(window_span(axis), MOST_PADDING);
        suits &= axis->pad_before >= 0 && axis->pad_after >= 0 && axis->pad_before <= most &&
                 axis->pad_after <= most;
    }
    return suits;
}

void lower_conv(Graph *graph, const Node *node, Wire **results) {
    static const Tuning TUNING = {absorb_into_conv, finish_conv, true};
    OpCall call = node_call(graph, node);
    Conv conv;
    if (graph->failed || !is_all_float32(node) || !conv_geometry(&call, &conv) ||
        !suits_tuned_path(&conv, &call.in[1])) {
        return;
    }
    results[0] =
        add_channels_last(graph, node, &conv.data, conv.out_channels, conv_kernel, &TUNING);
}
