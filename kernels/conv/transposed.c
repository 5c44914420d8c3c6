// Transposed convolution of channels-last images: a product gives each input pixel's contribution
// to every tap, and each output pixel then adds up those that reach it (col2im). The two take
// turns, a few slices of the outermost axis at a time, so the contributions stay in cache.
#include "kernels/conv/conv.h"
#include "kernels/conv/overlap.h"
#include "vm/core/thread_pool.h"
#include "vm/value/broadcast.h"
#include "vm/value/scratch.h"

enum { DEPTH, HEIGHT, WIDTH };

// In floats: a thread's contributions in one turn, the outputs of an item, and a run of outputs
// that repays a call of the epilogue.
enum { TURN_SIZE = 48 << 10, ITEM_SIZE = 4 << 10, EPILOGUE_RUN = 512 };

// So many pixels repay reading deep weights, and listing an item's terms.
enum { MOST_NEEDED_ROWS = 192, FEWEST_ITEM_PIXELS = 16 };

// Taps that are `period` apart reach the same output from inputs that are `step` apart.
typedef struct SpreadAxis {
    WindowAxis window;
    int64_t period;
    int64_t step;
} SpreadAxis;

// What reaches one output of an axis: from this tap and input on, the taps rise and inputs fall.
typedef struct Sources {
    int64_t tap;
    int64_t input;
    int64_t count;
    int64_t repeats; // outputs, a stride apart, that have the same taps on the next inputs
} Sources;

typedef struct OverlapJob {
    const ConvLayer *layer;
    float *out;
    SpreadAxis axes[MAX_SPATIAL_RANK];
    int64_t taps;
    int64_t groups; // 1 if it is depthwise
    int64_t group_channels;
    // A ring of input pixels, each (group, tap, channel). If it is depthwise, this is the image.
    const float *ring;
    int64_t ring_pixels;
    int64_t pixel_size;
    const float *factors; // the depthwise filters, or NULL
    Epilogue epilogue;    // with the channels of so many pixels in a row
    int64_t epilogue_pixels;
    int64_t item_pixels;
    int64_t first_pixel; // of the result, in this turn
    int64_t end_pixel;
    const float **terms; // room for an output's, and for their factors, for each worker
} OverlapJob;

bool conv_is_transposed_depthwise(const ConvShape *conv) {
    return conv->is_transposed && conv->groups > 1 && conv->groups == conv->in_channels &&
           conv->groups == conv->out_channels;
}

Weights transposed_weights(const ConvShape *conv, const Tensor *filters) {
    Weights weights =
        weights_of_matrix(filters->data, filters->dtype, conv->in_channels / conv->groups,
                          filters->count / conv->in_channels, false);
    weights.count = conv->groups;
    return weights;
}

static int64_t phase_of(const WindowAxis *axis, int64_t output) {
    int64_t phase = (output + axis->pad_before) % axis->stride;
    return phase < 0 ? phase + axis->stride : phase;
}

static Sources find_sources(const SpreadAxis *spread, int64_t output) {
    const WindowAxis *axis = &spread->window;
    int64_t phase = phase_of(axis, output);
    int64_t tap = axis->dilation == 1 ? phase : 0;
    int64_t first_taps = min_int(spread->period, axis->kernel);
    while (tap < first_taps && tap * axis->dilation % axis->stride != phase) {
        tap++;
    }
    if (tap >= first_taps) {
        return (Sources){.repeats = axis->out};
    }
    int64_t input = (output + axis->pad_before - tap * axis->dilation) / axis->stride;
    int64_t taps = ceil_divide(axis->kernel - tap, spread->period);
    Terms inside = terms_within(axis->in - 1 - input, spread->step, taps, axis->in);
    return (Sources){tap + inside.first * spread->period, input - inside.first * spread->step,
                     inside.count, inside.count == taps ? axis->in - input : 1};
}

// One row of the result, and the worker's room for terms.
typedef struct OutputRow {
    int64_t image;
    Sources depth;
    Sources height;
    float *out;
    const float **terms;
} OutputRow;

// Lists the first group's terms from one line of the image, and stops the runs where one would pass
// the ring's end.
static void list_line(const OverlapJob *job, int64_t line, int64_t tap_line, Sources across,
                      Overlap *overlap) {
    const SpreadAxis *axis = &job->axes[WIDTH];
    int64_t slot = (line * axis->window.in + across.input) % job->ring_pixels;
    int64_t tap = tap_line * axis->window.kernel + across.tap;
    for (int64_t x = 0; x < across.count; x++, slot -= axis->step, tap += axis->period) {
        slot += slot < 0 ? job->ring_pixels : 0;
        const float *term = job->ring + slot * job->pixel_size;
        if (job->factors) {
            overlap->factors[overlap->term_count] = job->factors + tap * job->group_channels;
        } else {
            term += tap * job->group_channels;
        }
        overlap->terms[overlap->term_count++] = term;
        overlap->count = min_int(overlap->count, job->ring_pixels - slot);
    }
}

static void list_terms(const OverlapJob *job, const OutputRow *row, Sources across,
                       Overlap *overlap) {
    const SpreadAxis *depth = &job->axes[DEPTH];
    const SpreadAxis *height = &job->axes[HEIGHT];
    for (int64_t z = 0; across.count && z < row->depth.count; z++) {
        int64_t plane = row->image * depth->window.in + row->depth.input - z * depth->step;
        int64_t line = plane * height->window.in + row->height.input;
        int64_t tap =
            (row->depth.tap + z * depth->period) * height->window.kernel + row->height.tap;
        for (int64_t y = 0; y < row->height.count; y++) {
            list_line(job, line - y * height->step, tap + y * height->period, across, overlap);
        }
    }
}

// `pixels` neighbours from `x` on, and again at each stride before `end`.
static void add_up_phases(const OverlapJob *job, const OutputRow *row, int64_t x, int64_t pixels,
                          int64_t end) {
    int64_t stride = min_int(job->axes[WIDTH].window.stride, end);
    int64_t out_stride = conv_out_stride(job->layer);
    while (x < end) {
        Sources across = find_sources(&job->axes[WIDTH], x);
        pixels = min_int(pixels, end - x);
        Overlap overlap = {row->terms,
                           job->factors ? row->terms + job->taps : NULL,
                           .count = min_int(across.repeats, (end - x - pixels) / stride + 1),
                           .length = pixels * job->group_channels,
                           .term_stride = job->pixel_size,
                           .out_stride = stride * out_stride};
        list_terms(job, row, across, &overlap);
        for (int64_t group = 0; group < job->groups; group++) {
            for (int64_t i = 0; group && i < overlap.term_count; i++) {
                overlap.terms[i] += job->taps * job->group_channels;
            }
            overlap_kernels()->add(&overlap,
                                   row->out + x * out_stride + group * job->group_channels);
        }
        x += overlap.count * stride;
    }
}

// Neighbouring outputs are one run if their terms are neighbouring taps of the same inputs.
static int64_t pixels_in_run(const OverlapJob *job, int64_t x) {
    const WindowAxis *axis = &job->axes[WIDTH].window;
    if (axis->dilation > 1 || job->factors || conv_out_stride(job->layer) != job->group_channels) {
        return 1;
    }
    int64_t phase = phase_of(axis, x);
    int64_t longer_phases = axis->kernel % axis->stride;
    return (phase < longer_phases ? longer_phases : axis->stride) - phase;
}

static void add_up_span(const OverlapJob *job, const OutputRow *row, int64_t begin, int64_t end) {
    int64_t phases = min_int(job->axes[WIDTH].window.stride, end - begin);
    for (int64_t x = begin, pixels; x < begin + phases; x += pixels) {
        pixels = pixels_in_run(job, x);
        add_up_phases(job, row, x, pixels, end);
    }
}

static void add_up_pixels(const OverlapJob *job, int64_t first, int64_t end, int worker) {
    const SpreadAxis *axes = job->axes;
    const WindowAxis *across = &axes[WIDTH].window;
    for (int64_t line = first / across->out; line * across->out < end; line++) {
        int64_t plane = line / axes[HEIGHT].window.out;
        int64_t start = line * across->out;
        OutputRow row = {plane / axes[DEPTH].window.out,
                         find_sources(&axes[DEPTH], plane % axes[DEPTH].window.out),
                         find_sources(&axes[HEIGHT], line % axes[HEIGHT].window.out),
                         job->out + start * conv_out_stride(job->layer),
                         job->terms + worker * 2 * job->taps};
        int64_t left = max_int(first - start, 0);
        int64_t right = min_int(end - start, across->out);
        // Runs are longest from phase 0 on.
        int64_t aligned = left + (across->stride - phase_of(across, left)) % across->stride;
        add_up_span(job, &row, left, min_int(aligned, right));
        add_up_span(job, &row, aligned, right);
    }
}

static void finish_pixels(const OverlapJob *job, int64_t first, int64_t end, int worker) {
    int64_t channels = job->layer->shape.out_channels;
    bool has_arithmetic = epilogue_has_arithmetic(&job->epilogue);
    for (int64_t pixel = first; has_arithmetic && pixel < end; pixel += job->epilogue_pixels) {
        int64_t at = pixel * conv_out_stride(job->layer);
        Epilogue epilogue = epilogue_from(&job->epilogue, at, 0);
        epilogue_kernels()->add_rows(job->out + at, (const float *[]){job->out + at}, 1,
                                     min_int(job->epilogue_pixels, end - pixel) * channels,
                                     &epilogue);
    }
    if (job->epilogue.post_ops) {
        element_run_range((void *)job->epilogue.post_ops, first * channels, end * channels, worker);
    }
}

static void compute_items(void *data, int64_t begin, int64_t end, int worker) {
    const OverlapJob *job = data;
    for (int64_t item = begin; item < end; item++) {
        int64_t first = job->first_pixel + item * job->item_pixels;
        int64_t last = min_int(first + job->item_pixels, job->end_pixel);
        add_up_pixels(job, first, last, worker);
        finish_pixels(job, first, last, worker);
    }
}

// Computes the pixels of the result from the last turn's up to `end`.
static bool compute_up_to(Context *context, OverlapJob *job, int64_t end) {
    job->first_pixel = job->end_pixel;
    job->end_pixel = end;
    double terms = 2;
    for (const SpreadAxis *axis = job->axes; axis < job->axes + MAX_SPATIAL_RANK; axis++) {
        terms *= (double)ceil_divide(axis->window.kernel, axis->period);
    }
    const ElementRun *post_ops = job->epilogue.post_ops;
    double cost = (double)(job->item_pixels * job->layer->shape.out_channels) *
                  (terms / 8 + (post_ops ? post_ops->cost : 0));
    return parallel_for(context, ceil_divide(end - job->first_pixel, job->item_pixels), cost,
                        compute_items, job);
}

static bool repeat_channels(Context *context, const OverlapJob *job, const float **values) {
    size_t size = (size_t)job->layer->shape.out_channels * sizeof(float);
    if (!*values || job->epilogue_pixels == 1) {
        return true;
    }
    char *repeated = scratch_buffer(context, job->epilogue_pixels, size);
    for (int64_t i = 0; repeated && i < job->epilogue_pixels; i++) {
        memcpy(repeated + (size_t)i * size, *values, size);
    }
    *values = (const float *)repeated;
    return repeated;
}

static bool prepare_job(Context *context, OverlapJob *job) {
    const ConvShape *conv = &job->layer->shape;
    for (int i = 0; i < MAX_SPATIAL_RANK; i++) {
        WindowAxis axis = axis_from_end(&conv->window, MAX_SPATIAL_RANK - i);
        int64_t period = window_period(&axis);
        job->axes[i] = (SpreadAxis){axis, period, axis.dilation / (axis.stride / period)};
    }
    job->taps = window_taps(&conv->window);
    job->groups = conv_is_transposed_depthwise(conv) ? 1 : conv->groups;
    job->group_channels = conv->out_channels / job->groups;
    job->item_pixels = max_int(ITEM_SIZE / conv->out_channels, FEWEST_ITEM_PIXELS);
    job->epilogue = job->layer->epilogue;
    bool is_dense = conv_out_stride(job->layer) == conv->out_channels;
    job->epilogue_pixels = is_dense ? ceil_divide(EPILOGUE_RUN, conv->out_channels) : 1;
    job->terms = scratch_buffer(context, context->thread_count * 2 * job->taps, sizeof(float *));
    return job->terms && repeat_channels(context, job, &job->epilogue.scale) &&
           repeat_channels(context, job, &job->epilogue.bias);
}

// No turn has a single pixel unless the image does. That would take the GEMV loop, whose sums have
// another order, and so make the result depend on the thread count.
static int64_t slices_in_turn(const OverlapJob *job, int64_t slices, int64_t slice_pixels,
                              int threads) {
    int64_t needed = min_int(job->layer->weights->depth, MOST_NEEDED_ROWS);
    int64_t pixels = max_int(max_int(TURN_SIZE / job->pixel_size, needed), 2) * threads;
    int64_t turn = ceil_divide(pixels, slice_pixels);
    while (slice_pixels == 1 && slices % turn == 1 && turn < slices) {
        turn++;
    }
    return min_int(turn, slices);
}

// The pixels of the result that no slice from this one on reaches. Slices count through the batch.
static int64_t pixels_before(const ConvShape *conv, int64_t slice) {
    const WindowAxis *axis = &conv->window.axes[0];
    int64_t input = slice % axis->in;
    int64_t outputs =
        input ? min_int(max_int(input * axis->stride - axis->pad_before, 0), axis->out) : 0;
    return (slice / axis->in * axis->out + outputs) * (window_outputs(&conv->window) / axis->out);
}

static bool take_turns(Context *context, OverlapJob *job, const Tensor *image) {
    const ConvShape *conv = &job->layer->shape;
    const Weights *weights = job->layer->weights;
    const WindowAxis *outer = &conv->window.axes[0];
    int64_t slices = conv->batch * outer->in;
    int64_t slice_pixels = window_inputs(&conv->window) / outer->in;
    job->pixel_size = job->taps * conv->out_channels;
    int64_t turn = slices_in_turn(job, slices, slice_pixels, context->thread_count);
    int64_t still_needed = min_int((window_span(outer) - 1) / outer->stride, outer->in - 1);
    job->ring_pixels = min_int(round_up(still_needed, turn) + turn, slices) * slice_pixels;
    float *ring =
        scratch_buffer(context, job->ring_pixels, (size_t)job->pixel_size * sizeof(float));
    job->ring = ring;
    Gemm gemm = {
        .a_stride = conv->in_channels,
        .b = weights,
        .packed =
            job->layer->packed ? job->layer->packed : weights_pack_to_scratch(context, weights),
        .c_stride = job->pixel_size,
        .epilogue = NO_EPILOGUE,
        .batch_rank = conv->groups > 1,
        .batch = &(BatchAxis){conv->groups, 1, 1},
        .a_matrix_stride = weights->depth,
        .c_matrix_stride = weights->columns,
    };
    bool done = ring && gemm.packed;
    for (int64_t first = 0; done && first < slices; first += turn) {
        int64_t end = min_int(first + turn, slices);
        gemm.rows = (end - first) * slice_pixels;
        gemm.a = (const float *)image->data + first * slice_pixels * conv->in_channels;
        gemm.c = ring + first * slice_pixels % job->ring_pixels * job->pixel_size;
        Arena mark = context->scratch;
        done = gemm_run(context, &gemm) && compute_up_to(context, job, pixels_before(conv, end)) &&
               context_poll(context);
        arena_rewind(&context->scratch, mark);
    }
    return done;
}

bool conv_transposed(Context *context, const ConvLayer *layer, const Tensor *image, float *out) {
    const ConvShape *conv = &layer->shape;
    OverlapJob job = {layer, out};
    if (!prepare_job(context, &job)) {
        return false;
    }
    if (image->count && !conv_is_transposed_depthwise(conv)) {
        return take_turns(context, &job, image);
    }
    job.ring = image->data;
    job.ring_pixels = image->count / conv->in_channels;
    job.pixel_size = conv->in_channels;
    job.factors = layer->weights->data;
    return compute_up_to(context, &job, conv->batch * window_outputs(&conv->window));
}
