// The sums are in float64, where no square overflows. They are of distances from the group's first
// element, so that a large mean does not cancel the spread.
#include "kernels/reduce/group_norm.h"

#include <math.h>

#include "vm/core/processor.h"
#include "vm/core/thread_pool.h"
#include "vm/value/scratch.h"

// A block of pixels stays in the cache for the post-ops, and is far larger than its own sums.
enum { BLOCK_ELEMENTS = 8192, FEWEST_BLOCK_PIXELS = 32 };

// So many channels have their sums in registers together.
enum { STRIP = 16 };

// A channel's result is (x - mean) * scale + beta.
typedef struct ExactTerms {
    double mean;
    double scale;
} ExactTerms;

// An item is a block of one image. The vectors have an element for each channel of each image.
typedef struct Job {
    const GroupNorm *norm;
    const float *in;
    float *out;
    int64_t in_stride;
    int64_t out_stride;
    int64_t channels;
    int64_t pixels;
    int64_t block_pixels;
    int64_t blocks;
    float *centres; // a group's first element, and later its mean
    float *scales;
    float *shifts;
    ExactTerms *exact;
    double *sums; // these two are for each block, and not each image
    double *squares;
} Job;

typedef struct Block {
    int64_t first_pixel; // through all images
    int64_t pixels;
    int64_t first_channel; // likewise
} Block;

static Block block_at(const Job *job, int64_t item) {
    int64_t image = item / job->blocks;
    int64_t first = item % job->blocks * job->block_pixels;
    return (Block){image * job->pixels + first, min_int(job->block_pixels, job->pixels - first),
                   image * job->channels};
}

static void choose_centres(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Job *job = data;
    int64_t size = job->channels / job->norm->groups;
    for (int64_t i = begin; i < end; i++) {
        const float *pixel = job->in + i / job->channels * job->pixels * job->in_stride;
        job->centres[i] = pixel[i % job->channels / size * size];
    }
}

ALWAYS_INLINE void sum_strip(const Job *job, int64_t item, int64_t channel, int width) {
    Block block = block_at(job, item);
    const float *in = job->in + block.first_pixel * job->in_stride + channel;
    const float *centres = job->centres + block.first_channel + channel;
    double sums[STRIP] = {0};
    double squares[STRIP] = {0};
    for (int64_t pixel = 0; pixel < block.pixels; pixel++) {
#pragma GCC unroll 1
        for (int i = 0; i < width; i++) {
            double distance = (double)in[pixel * job->in_stride + i] - centres[i];
            sums[i] += distance;
            squares[i] += distance * distance;
        }
    }
    memcpy(job->sums + item * job->channels + channel, sums, (size_t)width * sizeof *sums);
    memcpy(job->squares + item * job->channels + channel, squares, (size_t)width * sizeof *sums);
}

WIDE_LOOP(sum_channels, STRIP, (const Job *job, int64_t item), (job, item)) {
    for (; begin + STRIP <= end; begin += STRIP) {
        sum_strip(job, item, begin, STRIP);
    }
    if (begin < end) {
        sum_strip(job, item, begin, (int)(end - begin));
    }
}

static void sum_blocks(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Job *job = data;
    for (int64_t item = begin; item < end; item++) {
        sum_channels(job, item, job->channels);
    }
}

// An item is a group of one image.
static void find_scales(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Job *job = data;
    const GroupNorm *norm = job->norm;
    int64_t size = job->channels / norm->groups;
    for (int64_t group = begin; group < end; group++) {
        int64_t channel = group % norm->groups * size;
        double sum = 0;
        double squares = 0;
        for (int64_t block = 0; block < job->blocks; block++) {
            int64_t first = (group / norm->groups * job->blocks + block) * job->channels + channel;
            for (int64_t i = first; i < first + size; i++) {
                sum += job->sums[i];
                squares += job->squares[i];
            }
        }
        double offset = sum / (double)(job->pixels * size);
        double variance = squares / (double)(job->pixels * size) - offset * offset;
        double inverse = 1 / sqrt((variance < 0 ? 0 : variance) + norm->epsilon);
        double mean = job->centres[group * size] + offset;
        for (int64_t i = group * size; i < (group + 1) * size; i++, channel++) {
            double scale = norm->gamma ? inverse * norm->gamma[channel] : inverse;
            job->exact[i] = (ExactTerms){mean, scale};
            job->centres[i] = (float)mean;
            job->scales[i] = (float)scale;
            // What rounding left out of the mean matters when that dwarfs the spread.
            job->shifts[i] =
                (float)((norm->beta ? norm->beta[channel] : 0) - (mean - (float)mean) * scale);
        }
    }
}

WIDE_LOOP(standardise_channels, STRIP, (float *restrict out, const Job *job, const Block *block),
          (out, job, block)) {
    const float *in = job->in + block->first_pixel * job->in_stride;
    const float *centres = job->centres + block->first_channel;
    const float *scales = job->scales + block->first_channel;
    const float *shifts = job->shifts + block->first_channel;
    for (int64_t pixel = 0; begin < end && pixel < block->pixels; pixel++) {
        for (int64_t i = begin; i < end; i++) {
            out[pixel * job->out_stride + i] =
                (in[pixel * job->in_stride + i] - centres[i]) * scales[i] + shifts[i];
        }
    }
}

// Computes again, in float64, the channels whose scale is out of float32's range.
static void mend_extreme_channels(const Job *job, const Block *block) {
    for (int64_t i = 0; i < job->channels; i++) {
        ExactTerms terms = job->exact[block->first_channel + i];
        if (terms.scale == 0 || isnormal((float)terms.scale)) {
            continue;
        }
        double beta = job->norm->beta ? job->norm->beta[i] : 0;
        for (int64_t p = block->first_pixel; p < block->first_pixel + block->pixels; p++) {
            job->out[p * job->out_stride + i] =
                (float)((job->in[p * job->in_stride + i] - terms.mean) * terms.scale + beta);
        }
    }
}

static void standardise_blocks(void *data, int64_t begin, int64_t end, int worker) {
    const Job *job = data;
    for (int64_t item = begin; item < end; item++) {
        Block block = block_at(job, item);
        standardise_channels(job->out + block.first_pixel * job->out_stride, job, &block,
                             job->channels);
        mend_extreme_channels(job, &block);
        if (job->norm->post_ops) {
            element_run_range((void *)job->norm->post_ops, block.first_pixel * job->channels,
                              (block.first_pixel + block.pixels) * job->channels, worker);
        }
    }
}

bool group_norm_channels_last(Context *context, const GroupNorm *norm, const Tensor *images,
                              const Tensor *out) {
    int64_t batch = images->dims[0];
    int64_t channels = tensor_width(images);
    Job job = {norm,
               images->data,
               out->data,
               tensor_row_stride(images),
               tensor_row_stride(out),
               channels,
               images->count / batch / channels,
               max_int(BLOCK_ELEMENTS / channels, FEWEST_BLOCK_PIXELS)};
    job.blocks = ceil_divide(job.pixels, job.block_pixels);
    int64_t items = batch * job.blocks;
    if (!(job.centres = scratch_buffer(context, batch * channels, 3 * sizeof(float))) ||
        !(job.exact = scratch_buffer(context, batch * channels, sizeof *job.exact)) ||
        !(job.sums = scratch_buffer(context, items * channels, 2 * sizeof(double)))) {
        return false;
    }
    job.scales = job.centres + batch * channels;
    job.shifts = job.scales + batch * channels;
    job.squares = job.sums + items * channels;
    int64_t size = channels / norm->groups;
    double elements = (double)(min_int(job.block_pixels, job.pixels) * channels);
    double post_cost = norm->post_ops ? norm->post_ops->cost : 0;
    return parallel_for(context, batch * channels, 40, choose_centres, &job) &&
           parallel_for(context, items, 0.4 * elements, sum_blocks, &job) &&
           parallel_for(context, batch * norm->groups, 40 + 4 * (double)(job.blocks * size),
                        find_scales, &job) &&
           parallel_for(context, items, (0.25 + post_cost) * elements, standardise_blocks, &job);
}
