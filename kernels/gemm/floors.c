#include "kernels/gemm/floors.h"

#include <math.h>

#include "vm/core/thread_pool.h"
#include "vm/value/scratch.h"

typedef struct FlooringJob {
    const float *floors;
    const float *in;
    float *out;
    int64_t channels;
} FlooringJob;

static void floor_pixels(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const FlooringJob *job = data;
    int64_t width = job->channels;
    prologue_kernel()->apply((Prologue){.floors = job->floors}, job->out + begin * width, width,
                             job->in + begin * width, width, end - begin, width);
}

// A dead channel is much the same everywhere, and often 0, so one pixel tells if a copy would pay.
static bool has_any_under(const float *floors, const float *pixel, int64_t channels) {
    bool has = false;
    for (int64_t i = 0; i < channels; i++) {
        has |= (pixel[i] != 0) & (fabsf(pixel[i]) < floors[i]);
    }
    return has;
}

bool apply_floors(Context *context, const float *floors, Tensor *data) {
    if (!floors || !data->count) {
        return true;
    }
    FlooringJob job = {floors, data->data, NULL, tensor_width(data)};
    int64_t pixels = data->count / job.channels;
    if (!has_any_under(floors, job.in + pixels / 2 * job.channels, job.channels)) {
        return true;
    }
    data->data = job.out = scratch_buffer(context, data->count, sizeof(float));
    return job.out && parallel_for(context, pixels, (double)job.channels / 4, floor_pixels, &job);
}
