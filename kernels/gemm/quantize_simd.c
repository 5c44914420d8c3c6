#include "kernels/gemm/quantize.h"

#include <float.h>

#include "kernels/simd/bytes.h"
#include "kernels/simd/lanes.h"

enum { LARGEST_CODE = 127 };

// The bits of magnitudes are in the same order as they are, with NaN above all.
ALWAYS_INLINE Floats larger_bits(Floats a, Floats b) { return choose((Int32s)a > (Int32s)b, a, b); }

ALWAYS_INLINE Floats load_within(const float *row, int64_t at, int64_t depth) {
    return at < depth ? load_lanes(row + at, lanes_left(depth - at)) : splat(0);
}

ALWAYS_INLINE void quantize_group(char *to, const float *from, int64_t depth, int group) {
    Floats peaks = {0};
    for (int at = 0; at < group; at += LANES) {
        peaks = larger_bits(peaks, (Floats)((Int32s)load_within(from, at, depth) & INT32_MAX));
    }
    float peak = fold_lanes(peaks, larger_bits);
    // A scale that is not finite makes the products so, whatever the codes are.
    bool is_finite = peak < INFINITY;
    float scale = peak > LARGEST_CODE * FLT_MIN || !is_finite ? peak / LARGEST_CODE : FLT_MIN;
    Floats factor = splat(1 / scale);
    Floats sums = {0};
    for (int at = 0; at < group; at += LANES) {
        Floats steps = is_finite ? load_within(from, at, depth) * factor : splat(0);
        sums += round_small(steps);
        store_quantized(to + at, steps, 0, LANES);
    }
    GroupSummary summary = {scale, -(int32_t)sum_lanes(sums)};
    memcpy(to + group, &summary, sizeof summary);
}

static void quantize_groups(void *to, const float *row, int64_t depth, int64_t groups, int group) {
    char *next = to;
    for (int64_t first = 0; first < groups * group; first += group) {
        if (first + group > depth) {
            quantize_group(next, row + (first < depth ? first : 0), depth - first, group);
        } else if (group == 32) {
            quantize_group(next, row + first, INT64_MAX, 32);
        } else {
            quantize_group(next, row + first, INT64_MAX, group);
        }
        next += group + sizeof(GroupSummary);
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
