// Pooling of channels-last images of quantised bytes.
#include "kernels/math/byte_loops.h"
#include "kernels/pool/pool.h"
#include "vm/core/thread_pool.h"

enum { CHUNK = 16, MEAN_CHANNELS = 64, SEGMENT = 256 };

typedef struct MaxJob {
    WindowAxis height;
    WindowAxis width;
    int64_t channels;
    uint8_t flip; // makes int8 sort as uint8
    const uint8_t *in;
    uint8_t *out;
} MaxJob;

ALWAYS_INLINE void find_maxima(const MaxJob *job, const uint8_t *corner, int64_t rows,
                               int64_t columns, uint8_t *out, int64_t count) {
    uint8_t maxima[CHUNK] = {0};
    for (int64_t y = 0; y < rows; y++) {
        for (int64_t x = 0; x < columns; x++) {
            const uint8_t *pixel = corner + (y * job->width.in + x) * job->channels;
#pragma omp simd
            for (int64_t i = 0; i < count; i++) {
                uint8_t byte = pixel[i] ^ job->flip;
                maxima[i] = byte > maxima[i] ? byte : maxima[i];
            }
        }
    }
    for (int64_t i = 0; i < count; i++) {
        out[i] = maxima[i] ^ job->flip;
    }
}

static Terms inputs_of(const WindowAxis *axis, int64_t output) {
    int64_t start = output * axis->stride - axis->pad_before;
    int64_t first = max_int(start, 0);
    return (Terms){first, min_int(start + axis->kernel, axis->in) - first};
}

// An item is a segment of a row of the result.
static void pool_segments(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const MaxJob job = *(const MaxJob *)data;
    int64_t segments = ceil_divide(job.width.out, SEGMENT);
    for (int64_t item = begin; item < end; item++) {
        int64_t row = item / segments;
        Terms down = inputs_of(&job.height, row % job.height.out);
        int64_t top = row / job.height.out * job.height.in + down.first;
        int64_t first = item % segments * SEGMENT;
        for (int64_t x = first; x < min_int(first + SEGMENT, job.width.out); x++) {
            Terms across = inputs_of(&job.width, x);
            const uint8_t *corner = job.in + (top * job.width.in + across.first) * job.channels;
            uint8_t *out = job.out + (row * job.width.out + x) * job.channels;
            int64_t c = 0;
            for (; c + CHUNK <= job.channels; c += CHUNK) {
                find_maxima(&job, corner + c, down.count, across.count, out + c, CHUNK);
            }
            if (c < job.channels) {
                find_maxima(&job, corner + c, down.count, across.count, out + c, job.channels - c);
            }
        }
    }
}

bool pool_max_of_bytes(Context *context, const Pool *pool, const Tensor *image, void *out) {
    MaxJob job = {axis_from_end(&pool->window, 2),
                  axis_from_end(&pool->window, 1),
                  pool->channels,
                  image->dtype == DTYPE_INT8 ? 0x80 : 0,
                  image->data,
                  out};
    double cost = (double)min_int(job.width.out, SEGMENT) * (double)window_taps(&pool->window) *
                  (double)ceil_divide(job.channels, CHUNK);
    return parallel_for(context, pool->batch * job.height.out * ceil_divide(job.width.out, SEGMENT),
                        cost, pool_segments, &job);
}

typedef struct MeanJob {
    ByteMatrix image; // the first
    int32_t zero;
    float scale;
    float *out;
} MeanJob;

static void average_channels(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const MeanJob *job = data;
    int64_t channels = job->image.width;
    int64_t parts = ceil_divide(channels, MEAN_CHANNELS);
    for (int64_t item = begin; item < end; item++) {
        int64_t first = item % parts * MEAN_CHANNELS;
        ByteMatrix part = job->image;
        part.data += item / parts * part.rows * channels + first;
        part.width = min_int(MEAN_CHANNELS, channels - first);
        byte_loops()->sum_rows(job->out + item / parts * channels + first, &part,
                               job->zero * (int32_t)part.rows, job->scale / (float)part.rows);
    }
}

bool pool_means_of_bytes(Context *context, const Tensor *image, float scale, int32_t zero,
                         float *out) {
    int64_t channels = image->dims[image->rank - 1];
    int64_t pixels = image->count / image->dims[0] / channels;
    MeanJob job = {{image->data, image->dtype, pixels, channels, channels}, zero, scale, out};
    return parallel_for(context, image->dims[0] * ceil_divide(channels, MEAN_CHANNELS),
                        4 * (double)pixels, average_channels, &job);
}
