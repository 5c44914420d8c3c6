#include "kernels/gemm/quantize.h"

#include <float.h>

#include "kernels/simd/bytes.h"
#include "kernels/simd/lanes.h"

enum { LARGEST_CODE = 127 };

// The bits of magnitudes are in the same order as they are, with NaN above all.
ALWAYS_INLINE Floats larger_bits(Floats a, Floats b) {
#if defined(__AVX2__)
    return (Floats)INTRINSIC(max_epi32)((NativeIntegers)a, (NativeIntegers)b);
#else
    return choose((Int32s)a > (Int32s)b, a, b);
#endif
}

ALWAYS_INLINE Floats load_within(const float *row, int64_t at, int64_t depth) {
    return at < depth ? load_lanes(row + at, lanes_left(depth - at)) : splat(0);
}

// A lane for each of `count` groups, so that they share their folding and their divisions.
ALWAYS_INLINE void quantize_some(char *to, const float *from, int64_t depth, int count, int group) {
    Floats each[LANES];
    for (int g = 0; g < LANES; g++) {
        each[g] = splat(0);
        for (int at = g * group; g < count && at < (g + 1) * group; at += LANES) {
            each[g] =
                larger_bits(each[g], (Floats)((Int32s)load_within(from, at, depth) & INT32_MAX));
        }
    }
    // A scale that is not finite makes the products so, whatever the codes are.
    Floats scales = at_least(fold_each(each, larger_bits) / LARGEST_CODE, splat(FLT_MIN));
    float factors[LANES];
    store(factors, 1 / scales);
    for (int g = 0; g < count; g++) {
        each[g] = splat(0);
        for (int at = 0; at < group; at += LANES) {
            Floats steps = load_within(from, g * group + at, depth) * factors[g];
            each[g] -= round_small(steps);
            store_quantized(to + g * (group + sizeof(GroupSummary)) + at, steps, 0, LANES);
        }
    }
    Floats negated_sums = fold_each(each, plus);
    Int32s integers = (Int32s)(negated_sums + ROUNDER) - (Int32s)splat(ROUNDER);
    for (int g = 0; g < count; g++) {
        GroupSummary summary = {scales[g], integers[g]};
        memcpy(to + g * (group + sizeof summary) + group, &summary, sizeof summary);
    }
}

static void quantize_groups(void *to, const float *row, int64_t depth, int64_t groups, int group) {
    for (int64_t done = 0; done < groups; done += LANES) {
        char *next = (char *)to + done * (group + (int64_t)sizeof(GroupSummary));
        int64_t first = done * group;
        int count = lanes_left(groups - done);
        if (first + (int64_t)count * group > depth) {
            quantize_some(next, row + (first < depth ? first : 0), depth - first, count, group);
        } else if (group == 32) {
            quantize_some(next, row + first, INT64_MAX, count, 32);
        } else {
            quantize_some(next, row + first, INT64_MAX, count, group);
        }
    }
}

ALWAYS_INLINE void interleave(ByteRows job, int kr) {
    typedef uint16_t Pairs __attribute__((vector_size(2 * LANES)));
    for (int64_t n = 0; n < job.columns; n += LANES) {
        int lanes = lanes_left(job.columns - n);
        Int32s flip = (lane_numbers() < lanes) & job.flip;
        Int32s sums = (Int32s)load((const float *)job.sums + n);
        for (int64_t i = 0; i < job.rows; i++) {
            Int32s bytes = load_some_uint8s(job.from + i * job.pitch + n, lanes) ^ flip;
            sums = (Int32s)((Uint32s)sums + (Uint32s)((bytes ^ 0x80) - 0x80));
            uint64_t place = (uint64_t)job.places[i];
            Uint32s shifted = (Uint32s)bytes << (int)(place % (unsigned)kr * 8);
            char *to = job.panel + ((int64_t)(place / (unsigned)kr) * job.width + n) * kr;
            if (kr == 4) {
                store((float *)to, (Floats)((Uint32s)load((const float *)to) | shifted));
            } else {
                Pairs pairs;
                memcpy(&pairs, to, sizeof pairs);
                pairs |= __builtin_convertvector(shifted, Pairs);
                memcpy(to, &pairs, sizeof pairs);
            }
        }
        store((float *)job.sums + n, (Floats)sums);
    }
}

static void interleave_bytes(const ByteRows *rows) {
    if (rows->kr == 4) {
        interleave(*rows, 4);
    } else {
        interleave(*rows, 2);
    }
}

const QuantizeKernels SIMD_SYMBOL(quantize_kernels) = {quantize_groups, interleave_bytes};
