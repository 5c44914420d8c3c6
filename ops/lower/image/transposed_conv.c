// Tuned float32 transposed convolution: one product gives each input pixel's contribution to every
// tap, and each output pixel then adds up those that reach it.
#include "kernels/conv/sliding.h"
#include "ops/lower/channels_last.h"
#include "ops/lower/image/image.h"
#include "ops/lower/lowerings.h"
#include "ops/lower/matrix/packed_product.h"

// The contributions take this many times the result's memory at most.
enum { MOST_OVERLAP = 25 };

// For each output of an axis, the contributions that land on it.
typedef struct Landings {
    int64_t outputs;
    int64_t *starts; // of each output's offsets, and their end
    int64_t *offsets;
} Landings;

typedef struct OverlapJob {
    const OpCall *call;
    Landings down;
    Landings across;
    int64_t channels;
    int64_t taps;
    int64_t image_size;
    const float *contributions; // (batch, y, x, tap down, tap across, channel)
    const float **terms;        // room for a pixel's, for each worker
} OverlapJob;

static bool find_landings(const OpCall *call, WindowAxis axis, int64_t input_stride,
                          int64_t tap_stride, Landings *out_landings) {
    int64_t *starts = op_scratch(call, axis.out + 1, sizeof *starts);
    int64_t *offsets = starts ? op_scratch(call, axis.in * axis.kernel, sizeof *offsets) : NULL;
    if (!offsets) {
        return false;
    }
    *out_landings = (Landings){axis.out, starts, offsets};
    starts[0] = 0;
    for (int64_t output = 0, count = 0; output < axis.out; starts[++output] = count) {
        for (int64_t tap = 0; tap < axis.kernel; tap++) {
            int64_t distance = output + axis.pad_before - tap * axis.dilation;
            if (distance >= 0 && distance % axis.stride == 0 && distance / axis.stride < axis.in) {
                offsets[count++] = distance / axis.stride * input_stride + tap * tap_stride;
            }
        }
        if (output % 256 == 0 && !context_poll(call->context)) {
            return false;
        }
    }
    return true;
}

static int64_t find_terms(const OverlapJob *job, const float *image, int64_t y, int64_t x,
                          const float **terms) {
    int64_t count = 0;
    for (int64_t i = job->down.starts[y]; i < job->down.starts[y + 1]; i++) {
        for (int64_t j = job->across.starts[x]; j < job->across.starts[x + 1]; j++) {
            terms[count++] = image + job->down.offsets[i] + job->across.offsets[j];
        }
    }
    return count;
}

static void add_up_rows(void *data, int64_t begin, int64_t end, int worker) {
    const OverlapJob *job = data;
    const SlidingKernels *kernels = sliding_kernels();
    const float **terms = job->terms + worker * job->taps;
    Finish whole = tuned_finish(job->call);
    for (int64_t row = begin; row < end; row++) {
        const float *image = job->contributions + row / job->down.outputs * job->image_size;
        int64_t y = row % job->down.outputs;
        for (int64_t x = 0; x < job->across.outputs; x++) {
            int64_t at = (row * job->across.outputs + x) * job->channels;
            Finish finish = finish_from(&whole, at, 0);
            kernels->add_up((float *)job->call->out[0].data + at, terms,
                            find_terms(job, image, y, x, terms), job->channels, &finish);
        }
    }
}

static bool add_up_contributions(const OpCall *call, const Conv *conv, const float *contributions) {
    WindowAxis height = axis_from_end(&conv->window, 2);
    WindowAxis width = axis_from_end(&conv->window, 1);
    OverlapJob job = {call, .channels = conv->out_channels, .taps = height.kernel * width.kernel,
                      .contributions = contributions};
    int64_t pixel_size = job.taps * job.channels;
    int64_t row_size = dim_multiply(width.in, pixel_size);
    job.image_size = dim_multiply(height.in, row_size);
    job.terms = op_scratch(call, call->context->thread_count * job.taps, sizeof(float *));
    double cost = (double)width.out * (double)job.taps * (4 + (double)job.channels / 16);
    return job.terms &&
           find_landings(call, height, row_size, width.kernel * job.channels, &job.down) &&
           find_landings(call, width, pixel_size, job.channels, &job.across) &&
           parallel_for(call->context, conv->batch * height.out, cost, add_up_rows, &job);
}

static Packing packing_of(const Tensor *weights) {
    int64_t columns = weights->count / weights->dims[0];
    return (Packing){weights->data,      NULL,      1,
                     weights->dims[0],   columns,   .depth_stride = columns,
                     .column_stride = 1, .taps = 1, gemm_kernels()->panel_width};
}

static bool transposed_conv_kernel(OpCall *call) {
    const Tuned *tuned = call->state;
    Conv conv;
    if (!tuned_conv_geometry(call, &conv)) {
        return false;
    }
    Packing packing = tuned->packed ? tuned->packing : packing_of(&call->in[1]);
    PackedProduct product = {1,
                             call->in[0].count / packing.depth,
                             packing.depth,
                             packing.columns,
                             call->in[0].data,
                             packing.depth,
                             .out_stride = packing.columns,
                             .finish = NO_FINISH};
    product.weights = tuned->packed ? tuned->packed->data : pack_for_call(call->context, &packing);
    product.out = op_scratch(call, product.rows, (size_t)product.columns * sizeof(float));
    return product.weights && product.out &&
           (!product.rows || multiply_packed(call->context, &product)) &&
           add_up_contributions(call, &conv, product.out) && tuned_run_epilogue(call);
}

static bool finish_transposed_conv(Graph *graph, Node *node) {
    return !node->in[1]->constant ||
           tuned_pack(graph, node, packing_of(&node->in[1]->tensor), true);
}

// The same node, with its weights as (inputs, taps..., outputs).
static bool rearrange_weights(Graph *graph, const Conv *conv, Node *node) {
    Shape axes = {1, {conv->weight.axes[AXIS_INPUTS]}};
    for (int i = 0; i < conv->window.rank; i++) {
        shape_push(&axes, conv->weight.axes[AXIS_SPATIAL + i]);
    }
    shape_push(&axes, conv->weight.axes[AXIS_OUTPUTS]);
    node->in[1] = graph_call(graph, "transpose", &node->in[1], 1,
                             NAMED({"axes", LIST_VALUE(axes.dims, axes.rank)}));
    Attr *attrs = graph_copy_attrs(graph, node);
    if (attrs) {
        attrs[schema_find(node->op->attrs, "kernel_layout")].string =
            conv->window.rank == 1 ? "IWO" : "IHWO";
    }
    node->attrs = attrs;
    return attrs && node->in[1];
}

void lower_transposed_conv(Graph *graph, const Node *node, Wire **results) {
    static const Tuning TUNING = {tuned_absorb, finish_transposed_conv, true};
    OpCall call = node_call(graph, node);
    Conv conv;
    if (graph->failed || !is_all_float32(node) || !conv_geometry(&call, &conv) ||
        !has_usual_layouts(&conv) || conv.groups != 1 || layout_is_blocked(&conv.weight) ||
        call.in[1].count <= 0) {
        return;
    }
    WindowAxis height = axis_from_end(&conv.window, 2);
    WindowAxis width = axis_from_end(&conv.window, 1);
    Wire *in[] = {node->in[0], node->in[1]};
    Node rearranged = *node;
    rearranged.in = in;
    if (height.kernel * width.kernel / height.stride / width.stride <= MOST_OVERLAP &&
        rearrange_weights(graph, &conv, &rearranged)) {
        results[0] = add_channels_last(graph, &rearranged, &conv.data, conv.out_channels,
                                       transposed_conv_kernel, &TUNING);
    }
}
