// The tuned kernels for channels-last float32 images.
#pragma once

#include "kernels/conv/sliding.h"
#include "ops/lower/matrix/packed_product.h"
#include "ops/lower/tuned.h"
#include "ops/nn/pooling/pool.h"
#include "ops/nn/window/conv.h"

typedef struct Separable Separable;

// Whether the spatial axes lie in order, from this axis on.
bool is_in_order(const Layout *layout, int first_spatial_axis);

// Whether a layout is NCHW, or NHWC, or their like in another rank.
bool is_channels_first(const Layout *layout);
bool is_channels_last(const Layout *layout);

// Whether the data and the result both have one of those layouts.
bool has_usual_layouts(const Conv *conv);

// `tuned_add` for an operator whose data and result have one of those layouts.
Wire *add_channels_last(Graph *graph, const Node *node, const Layout *layout, int64_t channels,
                        Kernel *kernel, const Tuning *tuning);

bool tuned_conv_geometry(const OpCall *call, Conv *out_conv);

// As (batch, depth, height, width, channels).
typedef struct PaddedImage {
    const float *data;
    int64_t dims[MAX_LOGICAL_RANK];
} PaddedImage;

// The call's data inside its padding, copied to scratch if it has any. A patch is then a few
// contiguous runs, and the microkernel needs no borders.
bool pad_image(const OpCall *call, const Conv *conv, PaddedImage *out_image);

bool is_tuned_conv(const Node *node);
// Whether it is depthwise, or has groups so narrow that they can run as if it were.
bool is_sliding(const Conv *conv);
bool is_depthwise(const Conv *conv);

// Packs the node's constant weights for a method.
bool pack_conv(Graph *graph, Node *node, const Conv *conv, WinogradMethod method);

// The direct method on the call's data as a product, but for its weights, result and finish.
bool describe_direct(const OpCall *call, const Conv *conv, const Packing *packing,
                     Patches *out_patches, PackedProduct *out_product);

// A `Tuning.absorb` that also joins a depthwise convolution with its neighbours.
bool absorb_into_conv(Graph *graph, Node *head, const Node *consumer);

// A depthwise convolution or a pooling, from the call's data to its result.
typedef struct SlidingJob {
    const OpCall *call;
    const Pool *pool; // for an average's divisors
    WindowAxis height;
    SlidingRow first_row;
    const ElementRun *epilogue;
} SlidingJob;

// `weights` is one panel as wide as the channels.
SlidingJob depthwise_job(const OpCall *call, const Conv *conv, const float *weights, Finish finish);

// One row of the result, counted through the batch. If `ring` is set, the input's rows are read
// from there, where they take turns in as many places as the window is high.
SlidingRow sliding_row(const SlidingJob *job, int64_t index, const float *ring);

bool run_sliding(const SlidingJob *job);

// The method that should be fastest for a convolution.
WinogradMethod choose_winograd(const Conv *conv);

// `*out_finite` is false if the result must be computed again by the direct method.
bool convolve_winograd(const OpCall *call, const Conv *original, bool *out_finite);
