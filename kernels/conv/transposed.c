// Transposed convolution of channels-last images: one product gives each input pixel's contribution
// to every tap, and each output pixel then adds up those that reach it (col2im).
#include "kernels/conv/conv.h"
#include "vm/core/thread_pool.h"
#include "vm/value/scratch.h"

// For each output of an axis, the contributions that reach it.
typedef struct Sources {
    int64_t outputs;
    int64_t *starts; // of each output's offsets, and their end
    int64_t *offsets;
} Sources;

typedef struct OverlapJob {
    const Epilogue *epilogue;
    float *out;
    Sources down;
    Sources across;
    int64_t channels;
    int64_t out_stride;
    int64_t taps;
    int64_t image_size;
    const float *contributions; // (batch, y, x, tap down, tap across, channel)
    const float **terms;        // room for a pixel's, for each worker
} OverlapJob;

static bool find_sources(Context *context, WindowAxis axis, int64_t input_stride,
                         int64_t tap_stride, Sources *out_sources) {
    int64_t *starts = scratch_buffer(context, axis.out + 1, sizeof *starts);
    int64_t *offsets =
        starts ? scratch_buffer(context, axis.in * axis.kernel, sizeof *offsets) : NULL;
    if (!offsets) {
        return false;
    }
    *out_sources = (Sources){axis.out, starts, offsets};
    starts[0] = 0;
    for (int64_t output = 0, count = 0; output < axis.out; starts[++output] = count) {
        for (int64_t tap = 0; tap < axis.kernel; tap++) {
            int64_t distance = output + axis.pad_before - tap * axis.dilation;
            if (distance >= 0 && distance % axis.stride == 0 && distance / axis.stride < axis.in) {
                offsets[count++] = distance / axis.stride * input_stride + tap * tap_stride;
            }
        }
        if (output % 256 == 0 && !context_poll(context)) {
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
    const EpilogueKernels *kernels = epilogue_kernels();
    const float **terms = job->terms + worker * job->taps;
    for (int64_t row = begin; row < end; row++) {
        const float *image = job->contributions + row / job->down.outputs * job->image_size;
        int64_t y = row % job->down.outputs;
        for (int64_t x = 0; x < job->across.outputs; x++) {
            int64_t at = (row * job->across.outputs + x) * job->out_stride;
            Epilogue epilogue = epilogue_from(job->epilogue, at, 0);
            kernels->add_rows(job->out + at, terms, find_terms(job, image, y, x, terms),
                              job->channels, &epilogue);
        }
    }
}

static bool add_up_contributions(Context *context, const ConvLayer *layer,
                                 const float *contributions, float *out) {
    const ConvShape *conv = &layer->shape;
    WindowAxis height = axis_from_end(&conv->window, 2);
    WindowAxis width = axis_from_end(&conv->window, 1);
    OverlapJob job = {&layer->epilogue,
                      out,
                      .channels = conv->out_channels,
                      .out_stride = conv_out_stride(layer),
                      .taps = height.kernel * width.kernel,
                      .contributions = contributions};
    int64_t pixel_size = job.taps * job.channels;
    int64_t row_size = dim_multiply(width.in, pixel_size);
    job.image_size = dim_multiply(height.in, row_size);
    job.terms = scratch_buffer(context, context->thread_count * job.taps, sizeof(float *));
    double cost = (double)width.out * (double)job.taps * (4 + (double)job.channels / 16);
    return job.terms &&
           find_sources(context, height, row_size, width.kernel * job.channels, &job.down) &&
           find_sources(context, width, pixel_size, job.channels, &job.across) &&
           parallel_for(context, conv->batch * height.out, cost, add_up_rows, &job);
}

bool conv_transposed(Context *context, const ConvLayer *layer, const Tensor *image, float *out) {
    const Weights *weights = layer->weights;
    Gemm gemm = {
        .rows = image->count / weights->depth,
        .a = image->data,
        .a_stride = weights->depth,
        .b = weights,
        .packed = layer->packed,
        .c_stride = weights->columns,
        .epilogue = NO_EPILOGUE,
    };
    gemm.c = scratch_buffer(context, gemm.rows, (size_t)weights->columns * sizeof(float));
    return gemm.c && (!gemm.rows || gemm_run(context, &gemm)) &&
           add_up_contributions(context, layer, gemm.c, out) && conv_run_post_ops(context, layer);
}
