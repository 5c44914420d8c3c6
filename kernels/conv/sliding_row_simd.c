#include "kernels/conv/sliding_row.h"

#include <math.h>
#include <stdbool.h>

#include "kernels/simd/bytes.h"
#include "kernels/simd/lanes.h"

// Neighbouring outputs are computed together, so that they share their loads.
enum { PIXELS = 7 };

ALWAYS_INLINE Floats starting_value(SlidingKind kind) {
    return splat(kind == SLIDING_MAXIMUM ? -INFINITY : 0);
}

ALWAYS_INLINE Floats combine(SlidingKind kind, Floats sum, Floats x) {
    return kind == SLIDING_MAXIMUM ? larger(sum, x) : sum + x;
}

// Finishes `count` neighbouring outputs from `x` on, and stores the first `wanted` of them.
ALWAYS_INLINE void deliver(const SlidingRow *row, SlidingKind kind, Floats *sums, int count,
                           int64_t wanted, int64_t x, int64_t channel, int lanes) {
    UNROLLED for (int p = 0; p < count; p++) if (p < wanted) {
        if (kind == SLIDING_AVERAGE) {
            sums[p] /= row->row_divisor * row->divisors[x + p];
        }
        store_lanes((float *)row->out + (x + p) * row->out_stride + channel, sums[p], lanes);
    }
}

// The constants that a common window is compiled for.
typedef struct Common {
    SlidingKind kind;
    int kernel;
    int stride;
} Common;

ALWAYS_INLINE void slide_pixels(const SlidingRow *row, int64_t first, int64_t channel, int lanes,
                                bool is_inside, Common window) {
    int64_t left = first * window.stride - row->pad;
    Floats sums[PIXELS];
    Floats start = starting_value(window.kind);
    UNROLLED for (int p = 0; p < PIXELS; p++) { sums[p] = start; }
    for (int64_t y = 0; y < row->row_count; y++) {
        int64_t at = row->start + y * row->row_step + left * row->in_stride + channel;
        UNROLLED for (int column = 0; column < (PIXELS - 1) * window.stride + window.kernel;
                      column++, at += row->in_stride) {
            if (!is_inside && (uint64_t)(left + column) >= (uint64_t)row->in_width) {
                continue;
            }
            Floats x = is_inside ? load(row->in + at) : load_lanes(row->in + at, lanes);
            UNROLLED for (int p = 0; p < PIXELS; p++) {
                int tap = column - p * window.stride;
                sums[p] =
                    tap >= 0 && tap < window.kernel ? combine(window.kind, sums[p], x) : sums[p];
            }
        }
    }
    deliver(row, window.kind, sums, PIXELS, is_inside ? PIXELS : row->out_width - first, first,
            channel, lanes);
}

// The last vector of channels overlaps the one before, if there is one.
ALWAYS_INLINE void slide_common(SlidingRow row, Common window) {
    int lanes = lanes_left(row.channels);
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
                    int64_t at = row.start + y * row.row_step +
                                 (left + tap * row.dilation) * row.in_stride + channel;
                    sum = combine(kind, sum, load_lanes(row.in + at, lanes));
                }
            }
            deliver(&row, kind, &sum, 1, 1, x, channel, lanes);
        }
    }
}

#define COMMON_WINDOW(its_kind, its_kernel, its_stride)                                            \
    if (row->kind == its_kind && row->kernel == its_kernel && row->stride == its_stride) {         \
        slide_common(*row, (Common){its_kind, its_kernel, its_stride});                            \
        return true;                                                                               \
    }

static bool slide_if_common(const SlidingRow *row) {
    COMMON_WINDOW(SLIDING_MAXIMUM, 2, 2)
    COMMON_WINDOW(SLIDING_MAXIMUM, 3, 1)
    COMMON_WINDOW(SLIDING_MAXIMUM, 3, 2)
    COMMON_WINDOW(SLIDING_AVERAGE, 3, 1)
    return false;
}

static void pool_row(const SlidingRow *row) {
    if (row->dilation == 1 && slide_if_common(row)) {
        return;
    }
    if (row->kind == SLIDING_MAXIMUM) {
        slide_any(*row, SLIDING_MAXIMUM);
    } else {
        slide_any(*row, SLIDING_AVERAGE);
    }
}

static void slide_rows(const SlidingRow *rows, int count) {
    if (rows->kind == SLIDING_WEIGHTED) {
        SIMD_SYMBOL(convolve_depthwise_rows)(rows, count);
        return;
    }
    for (int i = 0; i < count; i++) {
        pool_row(&rows[i]);
    }
}

static void centre_bytes(float *to, const void *from, int64_t count, DType dtype, int32_t zero) {
    int flip = dtype == DTYPE_INT8 ? 0x80 : 0;
    for (int64_t i = 0; i < count; i += LANES) {
        int lanes = lanes_left(count - i);
        Int32s bytes = load_some_uint8s((const uint8_t *)from + i, lanes) ^ flip;
        store_lanes(to + i, __builtin_convertvector(bytes - (zero + flip), Floats), lanes);
    }
}

const SlidingKernels SIMD_SYMBOL(sliding_kernels) = {slide_rows, centre_bytes};
