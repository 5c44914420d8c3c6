// The machine's limits: nothing but multiply-adds, and nothing but reading memory.
#include "kernels/simd/vector.h"

// Enough independent sums to hide the latency of two pipes, and enough streams to fill the bus.
enum { SUMS = 12, STREAMS = 4 };

ALWAYS_INLINE float total(const Floats *sums, int count) {
    Floats sum = {0};
    for (int i = 0; i < count; i++) {
        sum += sums[i];
    }
    return sum_lanes(sum);
}

static float multiply_and_add(int64_t steps, Floats factor) {
    Floats sums[SUMS];
    for (int i = 0; i < SUMS; i++) {
        sums[i] = splat((float)i);
    }
    for (int64_t step = 0; step < steps; step++) {
        for (int i = 0; i < SUMS; i++) {
            sums[i] = multiply_add(sums[i], factor, factor);
        }
    }
    return total(sums, SUMS);
}

static float read_streams(const float *data, int64_t length, int64_t count) {
    Floats sums[STREAMS] = {0};
    for (int64_t pass = 0; pass < count; pass++) {
        for (int64_t at = 0; at < length; at += LANES) {
            for (int i = 0; i < STREAMS; i++) {
                sums[i] += load(data + (i * length) + at);
            }
        }
    }
    return total(sums, STREAMS);
}

// Both do their work `count` times, within one start of the threads. `totals` has a float for each
// thread, which keeps the compiler from dropping any of it.

int compute(int64_t threads, int64_t flops, int64_t count, const float *data, float *totals) {
    int64_t steps = count * flops / (threads * SUMS * LANES * 2);
#pragma omp parallel for num_threads(threads)
    for (int64_t thread = 0; thread < threads; thread++) {
        totals[thread] = multiply_and_add(steps, splat(data[0]));
    }
    return 0;
}

int stream(int64_t threads, int64_t bytes, int64_t count, const float *data, float *totals) {
    int64_t length = bytes / (threads * STREAMS * (int64_t)sizeof(Floats)) * LANES;
#pragma omp parallel for num_threads(threads)
    for (int64_t thread = 0; thread < threads; thread++) {
        totals[thread] = read_streams(data + (thread * STREAMS * length), length, count);
    }
    return 0;
}
