#include "ops/nn/pairs.h"

#include "ops/simd/layers/blocks.h"
#include "ops/simd/quantized/loops.h"

// A centred byte must fit int16.
enum { LARGEST_ZERO = INT16_MAX - UINT8_MAX };

bool can_pair(const OpCall *call, const Factor *factors, DType result) {
    bool can = call->tuned && dtype_in(result, INTEGERS) && dtype_size(result) <= sizeof(int32_t);
    for (const Factor *factor = factors; can && factor < factors + 2; factor++) {
        const int32_t *zeros = factor->zeros.data;
        can = dtype_in(factor->bytes.dtype, 1 << DTYPE_INT8 | 1 << DTYPE_UINT8) &&
              factor->bytes.count > 0;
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
    int64_t share; // the items that have one zero point
    int16_t *out;
} Pairing;

static Centring centring_of(const Pairing *job, int64_t item) {
    const Tensor *zeros = &job->factor->zeros;
    uint8_t flip = job->factor->bytes.dtype == DTYPE_INT8 ? 0x80 : 0;
    int32_t zero =
        zeros->count ? ((const int32_t *)zeros->data)[zeros->count > 1 ? item / job->share : 0] : 0;
    return (Centring){flip, (int16_t)(zero + flip)};
}

// With no inner axis, an item is an outer part.
static void pair_neighbours(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Pairing *job = data;
    const uint8_t *bytes = job->factor->bytes.data;
    for (int64_t item = begin; item < end; item++) {
        int16_t *to = job->out + item * 2 * job->halves;
        to[2 * job->halves - 1] = 0;
        quantized_loops()->centre(to, bytes + item * job->depth, job->depth,
                                  centring_of(job, item));
    }
}

// Otherwise it is two rows of one.
static void pair_rows(void *data, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Pairing *job = data;
    const QuantizedLoops *loops = quantized_loops();
    int64_t row = begin % job->halves * 2;
    const uint8_t *from = (const uint8_t *)job->factor->bytes.data +
                          (begin / job->halves * job->depth + row) * job->inner;
    for (int64_t item = begin; item < end; item++) {
        int64_t rows = min_int(2, job->depth - row);
        loops->interleave(job->out + item * 2 * job->inner, from,
                          rows == 2 ? from + job->inner : NULL, job->inner, centring_of(job, item));
        from += rows * job->inner;
        row = row + 2 < job->depth ? row + 2 : 0;
    }
}

bool pair_up(const OpCall *call, const Factor *factor, int64_t depth, int64_t inner,
             Tensor *out_pairs) {
    Pairing job = {factor, depth, inner, ceil_divide(depth, 2)};
    int64_t outer = factor->bytes.count / depth / inner;
    if (!op_temporary(call, DTYPE_PAIRS, &(Shape){3, {outer, job.halves, inner}}, out_pairs)) {
        return false;
    }
    int64_t items = inner == 1 ? outer : outer * job.halves;
    job.share = items / max_int(factor->zeros.count, 1);
    job.out = out_pairs->data;
    return parallel_for(call->context, items, 20 + 0.5 * (double)out_pairs->count / (double)items,
                        inner == 1 ? pair_neighbours : pair_rows, &job);
}
