// One row of a convolution that is depthwise or has narrow groups. Each form of window has its own
// loop for the sums of a tile, and all share the code that finishes them.
#include "kernels/conv/sliding_row.h"
#include "kernels/gemm/activation_lanes.h"
#include "kernels/gemm/microkernels/rows.h"
#include "kernels/simd/bytes.h"
#include "vm/core/sizes.h"

// A tile is one vector of channels at neighbouring outputs, which share their loads.
enum { PIXELS = 8, WIDEST_KERNEL = 7 };

#define EACH_PIXEL UNROLLED for (int p = 0; p < PIXELS; p++)

typedef struct Tile {
    int64_t x;
    int64_t left;     // where its first window starts
    int64_t channel;  // its first
    int lanes;        // fewer than a vector's only if the image has fewer channels
    int pixels;       // those that the row has
    bool is_inside;   // it is whole, and no window reaches the padding
    uint32_t columns; // of an undilated window: a bit for each from `left` on that the image has
} Tile;

typedef struct Form {
    int kernel;
    int stride;
    bool has_groups;
} Form;

// clang-format off
#define EACH_FORM(X) X(0, 3, 1, false) X(1, 3, 2, false) X(2, 5, 1, false) X(3, 5, 2, false) \
                     X(4, 7, 1, false) X(5, 3, 1, true) X(6, 3, 2, true)
// clang-format on
enum { ANY_FORM = 7 };

static int form_of(const SlidingRow *row) {
#define RETURN_IF_IT_FITS(index, its_kernel, its_stride, has_groups)                               \
    if (row->kernel == its_kernel && row->stride == its_stride && row->dilation == 1 &&            \
        (row->group > 1) == has_groups) {                                                          \
        return index;                                                                              \
    }
    EACH_FORM(RETURN_IF_IT_FITS)
    return ANY_FORM;
}

// An address, since the tile may start in the padding.
ALWAYS_INLINE uintptr_t first_input(const SlidingRow *row, const Tile *tile, int64_t y) {
    int64_t at = window_row_start(row, y) + tile->left * row->in_stride + tile->channel;
    return (uintptr_t)row->in + (uintptr_t)at * sizeof(float);
}

// With AVX-512, a mask costs less than the test for needing one.
ALWAYS_INLINE Floats load_input(uintptr_t address, const Tile *tile, bool is_inside) {
    const float *from = pointer_to(address);
    if (is_inside) {
        return load(from);
    }
    return LANES == 16 ? load_some(from, tile->lanes) : load_lanes(from, tile->lanes);
}

// Each input is loaded once for all the windows that hold it.
ALWAYS_INLINE void sum_form(const SlidingRow *row, const Tile *tile, Floats *sums, Form form,
                            bool is_inside) {
    int64_t group = form.has_groups ? row->group : 1;
    int64_t tap_stride = group * row->weight_stride;
    size_t pitch = (size_t)row->in_stride * sizeof(float);
    for (int64_t y = 0; y < row->row_count; y++) {
        for (int64_t member = 0; member < group; member++) {
            const float *taps = row->weights + y * form.kernel * tap_stride +
                                member * row->weight_stride + tile->channel;
            Floats weights[WIDEST_KERNEL] = {0};
            UNROLLED for (int tap = 0; tap < form.kernel; tap++) {
                weights[tap] = load(taps);
                taps = as_base(taps + tap_stride);
            }
            uintptr_t at = first_input(row, tile, y);
            uint32_t columns = tile->columns;
            // Otherwise the compiler makes each test in advance, and spills the answers.
            __asm__ volatile("" : "+r"(columns));
            UNROLLED for (int column = 0; column < (PIXELS - 1) * form.stride + form.kernel;
                          column++, at += pitch) {
                __asm__("" : "+r"(at));
                if (!is_inside && __builtin_expect(!(columns >> column & 1), 0)) {
                    continue;
                }
                Floats x = load_input(at, tile, is_inside);
                if (form.has_groups) {
                    x = pick_lanes(x, (lane_numbers() & -(int)group) + (int)member);
                }
                EACH_PIXEL {
                    int tap = column - p * form.stride;
                    sums[p] = tap >= 0 && tap < form.kernel ? multiply_add(x, weights[tap], sums[p])
                                                            : sums[p];
                }
            }
        }
    }
}

ALWAYS_INLINE void sum_any(const SlidingRow *row, const Tile *tile, Floats *sums, bool is_inside) {
    size_t pitch = (size_t)row->in_stride * sizeof(float);
    size_t pixel_pitch = (size_t)row->stride * pitch;
    const float *taps = row->weights + tile->channel;
    for (int64_t y = 0; y < row->row_count; y++) {
        uintptr_t start = first_input(row, tile, y);
        int64_t column = tile->left;
        for (int64_t tap = 0; tap < row->kernel; tap++, taps += row->weight_stride) {
            Floats weight = load(taps);
            int64_t last = column + (PIXELS - 1) * row->stride;
            if (is_inside || (column >= 0 && last < row->in_width)) {
                EACH_PIXEL {
                    sums[p] =
                        multiply_add(load_input(start + (size_t)p * pixel_pitch, tile, is_inside),
                                     weight, sums[p]);
                }
            } else {
                EACH_PIXEL if ((uint64_t)(column + p * row->stride) < (uint64_t)row->in_width) {
                    sums[p] = multiply_add(load_input(start + (size_t)p * pixel_pitch, tile, false),
                                           weight, sums[p]);
                }
            }
            column += row->dilation;
            start += (size_t)row->dilation * pitch;
        }
    }
}

ALWAYS_INLINE void sum_tile(const SlidingRow *row, const Tile *tile, int form, Floats *sums) {
#define SUM_FORM(index, kernel, stride, has_groups)                                                \
    case 2 * index:                                                                                \
        sum_form(row, tile, sums, (Form){kernel, stride, has_groups}, false);                      \
        break;                                                                                     \
    case 2 * index + 1:                                                                            \
        sum_form(row, tile, sums, (Form){kernel, stride, has_groups}, true);                       \
        break;
    switch (2 * form + tile->is_inside) {
        EACH_FORM(SUM_FORM)
    case 2 * ANY_FORM:
        sum_any(row, tile, sums, false);
        break;
    default:
        sum_any(row, tile, sums, true);
    }
}

// A bias can be beyond the integers that float32 holds.
ALWAYS_INLINE void add_integer_bias(const SlidingRow *row, const Tile *tile, Floats *sums) {
    Floats bias =
        row->bias ? load_lanes((const float *)row->bias + tile->channel, tile->lanes) : splat(0);
    EACH_PIXEL {
        Int32s sum = (Int32s)((Uint32s) __builtin_convertvector(sums[p], Int32s) + (Uint32s)bias);
        sums[p] = row->epilogue.output == OUTPUT_SUMS ? (Floats)sum
                                                      : __builtin_convertvector(sum, Floats);
    }
}

ALWAYS_INLINE void apply_arithmetic(const SlidingRow *row, const Tile *tile, Floats *sums) {
    const Epilogue *epilogue = &row->epilogue;
    if (epilogue->scale) {
        Floats scale = load_lanes(epilogue->scale + tile->channel, tile->lanes);
        EACH_PIXEL { sums[p] *= scale; }
    }
    if (epilogue->bias) {
        Floats bias = load_lanes(epilogue->bias + tile->channel, tile->lanes);
        EACH_PIXEL { sums[p] += bias; }
    }
    if (epilogue->residual) {
        const float *residual = epilogue->residual + tile->x * row->out_stride + tile->channel;
        EACH_PIXEL if (p < tile->pixels) {
            sums[p] += load_lanes(residual + p * row->out_stride, tile->lanes);
        }
    }
    if (epilogue->low != -INFINITY) {
        EACH_PIXEL { sums[p] = at_least(sums[p], splat(epilogue->low)); }
    }
    if (epilogue->high != INFINITY) {
        EACH_PIXEL { sums[p] = at_most(sums[p], splat(epilogue->high)); }
    }
}

ALWAYS_INLINE void activate_tile(const FusedActivation *activation, const Tile *tile,
                                 Floats *sums) {
    ChannelTerms terms = load_channel_terms(activation, tile->channel, tile->lanes);
#define APPLY(kind)                                                                                \
    EACH_PIXEL { sums[p] = apply_function(kind, activation, &terms, sums[p]); }
    SWITCH_ON_KIND(activation, APPLY)
    rescale_and_clamp(activation, &terms, sums, PIXELS);
}

ALWAYS_INLINE void store_tile(const SlidingRow *row, const Tile *tile, const Floats *sums) {
    int64_t stride = row->out_stride;
    int64_t first = tile->x * stride + tile->channel;
    if (row->epilogue.output == OUTPUT_BYTES) {
        uint8_t *out = (uint8_t *)row->out + first;
        int32_t zero = row->epilogue.zero_point;
        EACH_PIXEL if (p < tile->pixels) {
            store_quantized(out + p * stride, sums[p], zero, tile->lanes);
        }
        return;
    }
    float *out = (float *)row->out + first;
    if (tile->pixels == PIXELS && tile->lanes == LANES) {
        EACH_PIXEL { store(out + p * stride, sums[p]); }
    } else {
        EACH_PIXEL if (p < tile->pixels) { store_lanes(out + p * stride, sums[p], tile->lanes); }
    }
}

// The bits from `first` up to `end`, of which neither need be among the 32.
ALWAYS_INLINE uint32_t bits_between(int64_t first, int64_t end) {
    uint64_t below_first = (UINT64_C(1) << min_int(max_int(first, 0), 32)) - 1;
    uint64_t below_end = (UINT64_C(1) << min_int(max_int(end, 0), 32)) - 1;
    return (uint32_t)(below_end & ~below_first);
}

// The last vector of channels overlaps the one before, if there is one.
void SIMD_SYMBOL(convolve_depthwise_row)(const SlidingRow *row) {
    int form = form_of(row);
    int64_t reach = (PIXELS - 1) * row->stride + (row->kernel - 1) * row->dilation;
    Tile tile = {.lanes = lanes_left(row->channels)};
    for (; tile.x < row->out_width; tile.x += PIXELS) {
        tile.left = tile.x * row->stride - row->pad;
        tile.pixels = (int)min_int(PIXELS, row->out_width - tile.x);
        tile.is_inside = tile.left >= 0 && tile.left + reach < row->in_width && tile.lanes == LANES;
        tile.columns = bits_between(-tile.left, row->in_width - tile.left);
        for (int64_t next = 0; next < row->channels; next += LANES) {
            tile.channel = min_int(next, row->channels - tile.lanes);
            Floats sums[PIXELS];
            EACH_PIXEL { sums[p] = splat(0); }
            sum_tile(row, &tile, form, sums);
            if (row->bias || row->epilogue.output == OUTPUT_SUMS) {
                add_integer_bias(row, &tile, sums);
            }
            if (row->epilogue.output != OUTPUT_SUMS) {
                apply_arithmetic(row, &tile, sums);
            }
            if (row->epilogue.activation) {
                activate_tile(row->epilogue.activation, &tile, sums);
            }
            store_tile(row, &tile, sums);
        }
    }
}
