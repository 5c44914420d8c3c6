#include "kernels/math/linear_quantization.h"

#include "vm/core/thread_pool.h"

static const double RANGE_COST = 0.125;

static RealRange widen_range(RealRange range, const float *reals, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        range.low = reals[i] < range.low ? reals[i] : range.low;
        range.high = reals[i] > range.high || isnan(reals[i]) ? reals[i] : range.high;
    }
    return range;
}

typedef struct RangeSearch {
    RealRange (*widen)(RealRange range, const float *reals, int64_t count);
    const float *reals;
    RealRange *ranges; // one for each worker
} RangeSearch;

static void search_range(void *data, int64_t begin, int64_t end, int worker) {
    const RangeSearch *job = data;
    job->ranges[worker] = job->widen(job->ranges[worker], job->reals + begin, end - begin);
}

bool choose_byte_quantization(Context *context, bool tuned, const float *reals, int64_t count,
                              ByteQuantization *out_quantization) {
    RangeSearch job = {
        tuned ? linear_quantization_loops()->widen_range : widen_range, reals,
        arena_new(&context->scratch, (size_t)context->thread_count, sizeof(RealRange))};
    if (!job.ranges || !parallel_for(context, count, RANGE_COST, search_range, &job)) {
        return false;
    }
    RealRange range = {0};
    for (int i = 0; i < context->thread_count; i++) {
        range = widen_range(range, (float[]){job.ranges[i].low, job.ranges[i].high}, 2);
    }
    float scale = range.low == range.high ? 1 : (range.high - range.low) / UINT8_MAX;
    *out_quantization =
        (ByteQuantization){scale, (uint8_t)quantize_real(-range.low, scale, 0, 0, UINT8_MAX)};
    return true;
}
