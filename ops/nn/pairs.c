#include "ops/nn/pairs.h"

#include "kernels/gemm/blocks.h"
#include "kernels/math/quantized_loops.h"

// A centred byte must fit int16.
enum { LARGEST_ZERO = INT16_MAX - UINT8_MAX };

bool can_pair(const OpCall *call, const Factor *factors, DType result) {
    bool can = call->tuned && dtype_in(result, INTEGERS) && dtype_size(result) <= sizeof(int32_t);
    for (const Factor *factor = factors; can && factor < factors + 2; factor++) {
        const int32_t *zeros = factor->zeros.data;
        can = factor->elements.count > 0 &&
              (dtype_in(factor->elements.dtype, 1 << DTYPE_INT8 | 1 << DTYPE_UINT8) ||
               (factor->elements.dtype == DTYPE_INT16 && !factor->zeros.count));
        for (int64_t i = 0; i < factor->zeros.count; i++) {
            can &= zeros[i] >= -LARGEST_ZERO && zeros[i] <= LARGEST_ZERO;
        }
    }
    return can;
}

typedef struct Pairing {
    const Factor *factor;
    int64_t depth;
    int64_t inner;
    int64_t halves;
    const uint8_t *in;
    int64_t size;  // of an element
    int64_t share; // the items that have one zero point
    int16_t *out;
} Pairing;

static Centring centring_of(const Pairing *job, int64_t item) {
    const Tensor *zeros = &job->factor->zeros;
    uint8_t flip = job->factor->elements.dtype == DTYPE_INT8 ? 0x80 : 0;
    int32_t zero =
        zeros->count ? ((const int32_t *)zeros->data)[zeros->count > 1 ? item / job->share : 0] : 0;
    return (Centring){flip, (int16_t)(zero + flip)};
}

// With no inner axis, an item is an outer part.
static void pair_neighbours(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Pairing *job = data;
    const QuantizedLoops *loops = quantized_loops();
    for (int64_t item = begin; item < end; item++) {
        const uint8_t *from = job->in + item * job->depth * job->size;
        int16_t *to = job->out + item * 2 * job->halves;
        to[2 * job->halves - 1] = 0;
        if (job->size == sizeof *to) {
            memcpy(to, from, (size_t)job->depth * sizeof *to);
        } else {
            loops->centre(to, from, job->depth, centring_of(job, item));
        }
    }
}

static void interleave_shorts(int16_t *restrict to, const int16_t *first, const int16_t *second,
                              int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        to[2 * i] = first[i];
        to[2 * i + 1] = second ? second[i] : 0;
    }
}

// Otherwise it is two rows of one.
static void pair_rows(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Pairing *job = data;
    const QuantizedLoops *loops = quantized_loops();
    int64_t row_size = job->inner * job->size;
    int64_t row = begin % job->halves * 2;
    const uint8_t *from = job->in + (begin / job->halves * job->depth + row) * row_size;
    for (int64_t item = begin; item < end; item++) {
        int16_t *to = job->out + item * 2 * job->inner;
        const uint8_t *second = row + 1 < job->depth ? from + row_size : NULL;
        if (job->size == sizeof *to) {
            interleave_shorts(to, (const int16_t *)from, (const int16_t *)second, job->inner);
        } else {
            loops->interleave(to, from, second, job->inner, centring_of(job, item));
        }
        from = (second ? second : from) + row_size;
        row = row + 2 < job->depth ? row + 2 : 0;
    }
}

bool pair_up(const OpCall *call, const Factor *factor, int64_t depth, int64_t inner,
             Tensor *out_pairs) {
    Pairing job = {factor,
                   depth,
                   inner,
                   ceil_divide(depth, 2),
                   factor->elements.data,
                   (int64_t)dtype_size(factor->elements.dtype)};
    int64_t outer = factor->elements.count / depth / inner;
    if (!op_temporary(call, DTYPE_PAIRS, &(Shape){3, {outer, job.halves, inner}}, out_pairs)) {
        return false;
    }
    int64_t items = inner == 1 ? outer : outer * job.halves;
    job.share = items / max_int(factor->zeros.count, 1);
    job.out = out_pairs->data;
    return parallel_for(call->context, items, 20 + 0.5 * (double)out_pairs->count / (double)items,
                        inner == 1 ? pair_neighbours : pair_rows, &job);
}
