#include "kernels/conv/depthwise.h"

#include "vm/core/thread_pool.h"
#include "vm/value/broadcast.h"

// In cycles. A longer row is cut into segments, so that a stop is noticed promptly.
static const double LONGEST_SEGMENT_COST = 1e6;

void sliding_set_bands(Sliding *sliding, int64_t most_rows, int threads) {
    int64_t height = sliding->height.out;
    int64_t bands = ceil_divide(height, min_int(max_int(most_rows, 1), TALLEST_BAND));
    sliding->bands = min_int(sliding->batch % threads ? round_up(bands, threads) : bands, height);
    sliding->band_rows = ceil_divide(height, sliding->bands);
}

Terms sliding_band(const Sliding *sliding, int64_t index) {
    int64_t height = sliding->height.out;
    int64_t rows = height / sliding->bands;
    int64_t taller = height % sliding->bands;
    int64_t band = index % sliding->bands;
    return (Terms){index / sliding->bands * height + band * rows + min_int(band, taller),
                   rows + (band < taller)};
}

SlidingRow sliding_row(const Sliding *sliding, int64_t index, const float *ring) {
    const WindowAxis *height = &sliding->height;
    SlidingRow row = sliding->first_row;
    int64_t in_row = row.in_width * row.in_stride;
    int64_t y = index % height->out;
    int64_t top = y * height->stride - height->pad_before;
    Terms taps = terms_within(top, height->dilation, height->kernel, height->in);
    row.row_count = taps.count;
    if (taps.count) {
        int64_t first = index / height->out * height->in + top + taps.first * height->dilation;
        row.in = ring ? ring : row.in;
        row.start = (ring ? first % sliding->ring_rows : first) * in_row;
        row.row_step = taps.count > 1 ? height->dilation * in_row : 0;
        row.ring_size = ring ? sliding->ring_rows * in_row : 0;
    }
    if (row.out) {
        row.out =
            (char *)row.out + index * row.out_width * row.out_stride * output_size(&row.epilogue);
    }
    row.epilogue = epilogue_from(&row.epilogue, index * row.out_width * row.channels, 0);
    row.weights += taps.first * row.kernel * row.group_inputs * row.weight_stride;
    return row;
}

typedef struct SlidingJob {
    const Sliding *sliding;
    int64_t segments; // in a row
    int64_t segment_width;
} SlidingJob;

static void slide_segments(void *data, int64_t begin, int64_t end, int worker) {
    const SlidingJob *job = data;
    const SlidingRow *whole = &job->sliding->first_row;
    for (int64_t item = begin; item < end; item++) {
        Terms band = sliding_band(job->sliding, item / job->segments);
        int64_t x = item % job->segments * job->segment_width;
        int64_t width = min_int(job->segment_width, whole->out_width - x);
        SlidingRow rows[TALLEST_BAND];
        for (SlidingRow *row = rows; row < rows + band.count; row++) {
            *row = sliding_row(job->sliding, band.first + (row - rows), NULL);
            row->out_width = width;
            row->pad -= x * row->stride;
            row->out = (float *)row->out + x * row->out_stride;
            row->epilogue = epilogue_from(&row->epilogue, x * row->channels, 0);
        }
        sliding_kernels()->slide_rows(rows, (int)band.count);
        for (int64_t i = 0; whole->epilogue.post_ops && i < band.count; i++) {
            int64_t first = ((band.first + i) * whole->out_width + x) * whole->channels;
            element_run_range((void *)whole->epilogue.post_ops, first,
                              first + width * whole->channels, worker);
        }
    }
}

static bool sliding_run(Context *context, Sliding *sliding) {
    const SlidingRow *row = &sliding->first_row;
    double taps = (double)min_int(row->kernel, row->in_width) *
                  (double)min_int(sliding->height.kernel, sliding->height.in);
    double pixel_cost =
        (double)max_int(row->channels, 8) * (0.5 + taps * (double)row->group_inputs / 8);
    int64_t width = min_int(row->out_width, (int64_t)(LONGEST_SEGMENT_COST / pixel_cost) + 1);
    SlidingJob job = {sliding, ceil_divide(row->out_width, width), width};
    double cost = (double)width * pixel_cost;
    sliding_set_bands(sliding, (int64_t)(LONGEST_SEGMENT_COST / cost), context->thread_count);
    return parallel_for(context, sliding->batch * sliding->bands * job.segments,
                        cost * (double)sliding->band_rows, slide_segments, &job);
}

bool conv_suits_depthwise(const ConvShape *conv) {
    enum { FEWEST_MULTIPLIED = 8 };
    WindowAxis width = axis_from_end(&conv->window, 1);
    int64_t lanes = microkernel_for(WEIGHTS_FLOAT32)->lanes;
    int64_t inputs = conv->in_channels / conv->groups;
    int64_t outputs = conv->out_channels / conv->groups;
    // A group that fills a vector makes a good product, unless its window shares its loads here.
    bool shares_loads = width.kernel == 3 && width.stride <= 2 && width.dilation == 1;
    bool is_narrow = inputs > 0 && inputs <= outputs && outputs < lanes + shares_loads &&
                     (inputs == 1 || lanes % outputs == 0);
    // A few channels that become many are better spread over pixels.
    bool fills_vectors = inputs == outputs || conv->in_channels >= FEWEST_MULTIPLIED;
    return conv->groups > 1 && conv->window.rank <= 2 && is_narrow && fills_vectors &&
           conv->out_channels < INT32_MAX / 2 &&
           dim_multiply(window_taps(&conv->window), inputs) <= MOST_SLIDING_TAPS;
}

Weights depthwise_weights(const ConvShape *conv, const Tensor *filters, FilterOrder order) {
    Weights weights = conv_weights(conv, filters, order);
    weights_set_format(&weights, WEIGHTS_FLOAT32);
    weights.count = 1;
    weights.columns = conv->out_channels;
    weights.panel_width = (int)round_up(weights.columns, weights.microkernel->lanes);
    return weights;
}

Sliding sliding_depthwise(const ConvLayer *layer, const Tensor *image, void *out) {
    const ConvShape *conv = &layer->shape;
    WindowAxis width = axis_from_end(&conv->window, 1);
    SlidingRow row = {image->data,
                      .channels = conv->out_channels,
                      .in_stride = conv->in_channels,
                      .out_stride = conv_out_stride(layer),
                      .in_width = width.in,
                      .out_width = width.out,
                      .kernel = width.kernel,
                      .stride = width.stride,
                      .dilation = width.dilation,
                      .pad = width.pad_before,
                      .weights = layer->packed,
                      .weight_stride = layer->weights->panel_width,
                      .group_inputs = conv->in_channels / conv->groups,
                      .group_outputs = conv->out_channels / conv->groups,
                      .in_channels = conv->in_channels,
                      .bias = layer->zeros.bias,
                      .out = out,
                      .epilogue = layer->epilogue};
    return (Sliding){image->dims[0], axis_from_end(&conv->window, 2), row};
}

bool conv_depthwise(Context *context, const ConvLayer *layer, const Tensor *image, void *out) {
    if (image->dtype != DTYPE_FLOAT32) {
        return conv_separable(context, (const ConvLayer *[]){NULL, layer, NULL}, image, out);
    }
    const Weights *weights = layer->weights;
    ConvLayer packed = *layer;
    packed.packed = layer->packed ? layer->packed : weights_pack_to_scratch(context, weights);
    if (!packed.packed) {
        return false;
    }
    Tensor padded = *image;
    if (!layer->has_finite_floats &&
        !all_finite(packed.packed, DTYPE_FLOAT32, weights->depth * weights->panel_width)) {
        Window *window = &packed.shape.window;
        if (!window_pad(context, window, image, 1, &(float){0}, &padded)) {
            return false;
        }
        for (WindowAxis *axis = window->axes; axis < window->axes + window->rank; axis++) {
            axis->in += axis->pad_before + axis->pad_after;
            axis->pad_before = 0;
        }
    }
    Sliding sliding = sliding_depthwise(&packed, &padded, out);
    return sliding_run(context, &sliding);
}
