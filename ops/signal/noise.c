// Random numbers. Each depends on where its draw starts and on its position, and not on threads.
#include <errno.h>

#include "vm/op/arguments.h"

enum { NOISE_COST = 6 };

typedef struct Noise {
    uint64_t start;
    double *out;
} Noise;

// SplitMix64's output for one value of its counter.
static uint64_t scramble(uint64_t counter) {
    uint64_t bits = counter * 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

static void draw_range(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Noise *noise = data;
    for (int64_t i = begin; i < end; i++) {
        noise->out[i] = ((double)(scramble(noise->start + (uint64_t)i + 1) >> 12) + 0.5) * 0x1p-52;
    }
}

static bool noise_shape(OpCall *call) {
    Shape shape;
    return read_shape(call, "shape", 0, &shape) && op_yield(call, DTYPE_FLOAT64, &shape);
}

static bool draw_from(OpCall *call, uint64_t key) {
    Noise noise = {scramble(key), call->out[0].data};
    return parallel_for(call->context, call->out[0].count, NOISE_COST, draw_range, &noise);
}

static bool noise_kernel(OpCall *call) { return draw_from(call, (uint64_t)attr_int(call, "seed")); }

// Entropy is fetched for each draw, so that a forked child has no state in common with its parent.
static bool random_kernel(OpCall *call) {
    Randomness *randomness = &call->context->randomness;
    uint64_t key;
    if (attr_is_set(call, "seed")) {
        uint64_t draw = atomic_fetch_add((_Atomic uint64_t *)call->state, 1);
        key = (uint64_t)attr_int(call, "seed") ^ (draw << 32 | draw >> 32);
    } else if (randomness->seed >= 0) {
        key = scramble((uint64_t)randomness->seed + 1) + randomness->draws++;
    } else if (!system_entropy(&key, sizeof key)) {
        return op_fail(call, "cannot get entropy from the system: %s", strerror(errno));
    }
    return draw_from(call, key);
}

const Op noise_ops[] = {
    {"noise",
     "Float64 numbers, uniform between 0 and 1, that depend only on the seed and position.",
     OPERANDS({"shape", INTEGERS}), ATTRS(INT_ATTR("seed", ATTR_WIDE, 0)), noise_shape,
     noise_kernel, .traits = OP_IS_INTERNAL},
    {"random",
     "Float64 numbers, uniform between 0 and 1, that are drawn afresh each time; with a seed, from "
     "a repeatable sequence, in which each `stream` keeps its own place.",
     OPERANDS({"shape", INTEGERS}),
     ATTRS(OPTIONAL_ATTR("seed", ATTR_INT, ATTR_WIDE), INT_ATTR("stream", ATTR_WIDE, 0)),
     noise_shape, random_kernel, .traits = OP_IS_INTERNAL | OP_IS_RANDOM},
    {0},
};
