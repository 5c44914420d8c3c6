// Global averages of channels-last images of quantised bytes.
#include "kernels/math/byte_loops.h"
#include "kernels/pool/pool.h"
#include "vm/core/thread_pool.h"

enum { MEAN_CHANNELS = 64 };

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
