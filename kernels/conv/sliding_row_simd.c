#include "kernels/conv/sliding_row.h"

#include <math.h>
#include <stdbool.h>

#include "kernels/gemm/epilogue_lanes.h"

// Neighbouring outputs are computed together, so that they share their loads.
enum { PIXELS = 7, WIDEST_KERNEL = 7 };

ALWAYS_INLINE Floats starting_value(SlidingKind kind) {
    return splat(kind == SLIDING_MAXIMUM ? -INFINITY : 0);
}

ALWAYS_INLINE int64_t row_start(const SlidingRow *row, int64_t y) {
    int64_t start = row->start + y * row->row_step;
    return start < row->ring_size ? start : start - row->ring_size;
}

ALWAYS_INLINE Floats combine(SlidingKind kind, Floats sum, Floats x, Floats weight) {
    if (kind == SLIDING_WEIGHTED) {
        return multiply_add(x, weight, sum);
    }
    return kind == SLIDING_MAXIMUM ? larger(sum, x) : sum + x;
}

ALWAYS_INLINE void deliver(const SlidingRow *row, SlidingKind kind, Floats sum, int64_t x,
                           int64_t channel, int lanes) {
    int64_t at = x * row->channels + channel;
    if (kind == SLIDING_AVERAGE) {
        sum /= row->row_divisor * row->divisors[x];
    } else if (kind == SLIDING_WEIGHTED) {
        sum = apply_epilogue(sum, &row->epilogue, at, channel, lanes);
    }
    store_lanes(row->out + at, sum, lanes);
}

// For each lane, this member of its group.
ALWAYS_INLINE Int32s members_of(const SlidingRow *row, int64_t member) {
    return (lane_numbers() & -(int)row->group) + (int)member;
}

ALWAYS_INLINE Floats weights_at(const SlidingRow *row, SlidingKind kind, int64_t tap,
                                int64_t member, int64_t channel) {
    return kind == SLIDING_WEIGHTED
               ? load(row->weights + (tap * row->group + member) * row->weight_stride + channel)
               : splat(0);
}

// The constants that a common window is compiled for.
typedef struct Common {
    SlidingKind kind;
    int kernel;
    int stride;
    bool has_groups;
} Common;

ALWAYS_INLINE void slide_pixels(const SlidingRow *row, int64_t first, int64_t channel, int lanes,
                                bool is_inside, Common window) {
    int64_t left = first * window.stride - row->pad;
    Floats sums[PIXELS];
    UNROLLED for (int p = 0; p < PIXELS; p++) { sums[p] = starting_value(window.kind); }
    for (int64_t y = 0; y < row->row_count; y++) {
        for (int64_t member = 0; member < row->group; member++) {
            Floats weights[WIDEST_KERNEL] = {0};
            UNROLLED for (int tap = 0; tap < window.kernel; tap++) {
                weights[tap] =
                    weights_at(row, window.kind, y * window.kernel + tap, member, channel);
            }
            int64_t at = row_start(row, y) + left * row->channels + channel;
            UNROLLED for (int column = 0; column < (PIXELS - 1) * window.stride + window.kernel;
                          column++, at += row->channels) {
                if (!is_inside && (uint64_t)(left + column) >= (uint64_t)row->in_width) {
                    continue;
                }
                Floats x = is_inside ? load(row->in + at) : load_lanes(row->in + at, lanes);
                x = window.has_groups ? pick_lanes(x, members_of(row, member)) : x;
                UNROLLED for (int p = 0; p < PIXELS; p++) {
                    int tap = column - p * window.stride;
                    sums[p] = tap >= 0 && tap < window.kernel
                                  ? combine(window.kind, sums[p], x, weights[tap])
                                  : sums[p];
                }
            }
        }
    }
    UNROLLED for (int p = 0; p < PIXELS; p++) {
        if (is_inside || first + p < row->out_width) {
            deliver(row, window.kind, sums[p], first + p, channel, lanes);
        }
    }
}

// The last vector of channels overlaps the one before, if there is one.
ALWAYS_INLINE void slide_common(SlidingRow row, Common window) {
    int lanes = lanes_left(row.channels);
    row.group = window.has_groups ? row.group : 1;
    for (int64_t first = 0; first < row.out_width; first += PIXELS) {
        int64_t left = first * window.stride - row.pad;
        bool is_inside = left >= 0 &&
                         left + (PIXELS - 1) * window.stride + window.kernel <= row.in_width &&
                         first + PIXELS <= row.out_width && lanes == LANES;
        for (int64_t next = 0; next < row.channels; next += LANES) {
            int64_t channel = next + LANES <= row.channels ? next : row.channels - lanes;
            if (is_inside) {
                slide_pixels(&row, first, channel, LANES, true, window);
            } else {
                slide_pixels(&row, first, channel, lanes, false, window);
            }
        }
    }
}

ALWAYS_INLINE void slide_any(SlidingRow row, SlidingKind kind) {
    for (int64_t x = 0; x < row.out_width; x++) {
        int64_t left = x * row.stride - row.pad;
        int64_t first = left < 0 ? (row.dilation - 1 - left) / row.dilation : 0;
        int64_t end = (row.in_width - left + row.dilation - 1) / row.dilation;
        end = end < row.kernel ? end : row.kernel;
        for (int64_t channel = 0; channel < row.channels; channel += LANES) {
            int lanes = lanes_left(row.channels - channel);
            Floats sum = starting_value(kind);
            for (int64_t y = 0; y < row.row_count; y++) {
                for (int64_t tap = first; tap < end; tap++) {
                    int64_t at =
                        row_start(&row, y) + (left + tap * row.dilation) * row.channels + channel;
                    sum = combine(kind, sum, load_lanes(row.in + at, lanes),
                                  weights_at(&row, kind, y * row.kernel + tap, 0, channel));
                }
            }
            deliver(&row, kind, sum, x, channel, lanes);
        }
    }
}

#define COMMON_WINDOW(its_kind, its_kernel, its_stride, has_groups)                                \
    if (row->kind == its_kind && row->kernel == its_kernel && row->stride == its_stride &&         \
        (row->group > 1) == has_groups) {                                                          \
        slide_common(*row, (Common){its_kind, its_kernel, its_stride, has_groups});                \
        return true;                                                                               \
    }

static bool slide_if_common(const SlidingRow *row) {
    COMMON_WINDOW(SLIDING_WEIGHTED, 3, 1, false)
    COMMON_WINDOW(SLIDING_WEIGHTED, 3, 2, false)
    COMMON_WINDOW(SLIDING_WEIGHTED, 5, 1, false)
    COMMON_WINDOW(SLIDING_WEIGHTED, 5, 2, false)
    COMMON_WINDOW(SLIDING_WEIGHTED, 7, 1, false)
    COMMON_WINDOW(SLIDING_WEIGHTED, 3, 1, true)
    COMMON_WINDOW(SLIDING_WEIGHTED, 3, 2, true)
    COMMON_WINDOW(SLIDING_MAXIMUM, 2, 2, false)
    COMMON_WINDOW(SLIDING_MAXIMUM, 3, 1, false)
    COMMON_WINDOW(SLIDING_MAXIMUM, 3, 2, false)
    COMMON_WINDOW(SLIDING_AVERAGE, 3, 1, false)
    return false;
}

static void slide_row(const SlidingRow *row) {
    if (row->dilation == 1 && slide_if_common(row)) {
        return;
    }
    if (row->kind == SLIDING_WEIGHTED) {
        slide_any(*row, SLIDING_WEIGHTED);
    } else if (row->kind == SLIDING_MAXIMUM) {
        slide_any(*row, SLIDING_MAXIMUM);
    } else {
        slide_any(*row, SLIDING_AVERAGE);
    }
}

const SlidingKernels SIMD_SYMBOL(sliding_kernels) = {slide_row};
