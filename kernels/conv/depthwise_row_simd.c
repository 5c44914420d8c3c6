// Rows of a convolution that is depthwise or has narrow groups. Each form of window has its own
// loop for the sums of a tile, and all share the code that finishes them.
#include "kernels/conv/depthwise_row.h"
#include "kernels/conv/window.h"
#include "kernels/gemm/activation_lanes.h"
#include "kernels/simd/bytes.h"

// A tile is one vector of channels at neighbouring outputs, which share their loads.
enum { PIXELS = 8, WIDEST_KERNEL = 7, HAS_SHORT_LOOPS = LANES > 4 };

#define EACH_PIXEL UNROLLED for (int p = 0; p < PIXELS; p++)

// The loops that a form of window has. All but the first test each column. The short ones suit the
// common widths of 7, 14 and 28.
typedef enum Loop {
    LOOP_INSIDE,
    LOOP_EDGE,
    LOOP_FEW_LANES,
    LOOP_SEVEN,
    LOOP_FOUR,
    LOOP_COUNT
} Loop;

// What the tiles of a band share where they lie one above the other.
typedef struct Tile {
    int code;         // its form * LOOP_COUNT + its loop
    int lanes;        // fewer than a vector's only if the image has fewer channels
    int64_t pixels;   // those that the row has
    bool is_whole;    // it has all its lanes and pixels
    uint32_t columns; // a bit for each that the image has, from `left` on
    int64_t left;     // where its first window starts
    int64_t channel;  // its first
    int64_t in;       // its first input in a row, which may be in the padding
    int64_t out;
    size_t in_pitch; // in bytes, from one column to the next
    int64_t out_stride;
    int in_lanes;
    Int32s firsts; // with groups: for each lane, the one that holds its group's first input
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
enum { ANY_FORM = 7, ANY_FORM_WITH_GROUPS };

static bool has_groups(const SlidingRow *row) { return row->group_outputs > 1; }

// A dilated window is an undilated one on every so many pixels, if those are enough to fill tiles.
static int form_of(const SlidingRow *row) {
    bool has_phases =
        row->dilation == 1 || (row->stride == 1 && row->out_width >= row->dilation * PIXELS / 2);
#define RETURN_IF_IT_FITS(index, its_kernel, its_stride, with_groups)                              \
    if (has_phases && row->kernel == its_kernel && row->stride == its_stride &&                    \
        has_groups(row) == with_groups) {                                                          \
        return index;                                                                              \
    }
    EACH_FORM(RETURN_IF_IT_FITS)
    return has_groups(row) ? ANY_FORM_WITH_GROUPS : ANY_FORM;
}

// Goes down a window's rows, by address, since the tile may start in the padding.
typedef struct Descent {
    uintptr_t at;
    uintptr_t ring_end;
} Descent;

ALWAYS_INLINE Descent start_descent(const SlidingRow *row, const Tile *tile) {
    uintptr_t origin = (uintptr_t)row->in + (uintptr_t)tile->in * sizeof(float);
    return (Descent){origin + (uintptr_t)row->start * sizeof(float),
                     origin + (uintptr_t)row->ring_size * sizeof(float)};
}

ALWAYS_INLINE void descend(const SlidingRow *row, Descent *descent) {
    uintptr_t at = descent->at + (uintptr_t)row->row_step * sizeof(float);
    descent->at = at < descent->ring_end ? at : at - (uintptr_t)row->ring_size * sizeof(float);
}

ALWAYS_INLINE Floats load_input(uintptr_t address, const Tile *tile, Loop loop) {
    const float *from = pointer_to(address);
    return loop == LOOP_FEW_LANES ? load_some(from, tile->in_lanes) : load(from);
}

// Each input is loaded once for all the windows that hold it.
ALWAYS_INLINE void sum_form(const SlidingRow *row, const Tile *tile, Floats *sums, Form form,
                            Loop loop) {
    bool is_inside = loop == LOOP_INSIDE;
    int pixels = loop == LOOP_FOUR ? 4 : loop == LOOP_SEVEN ? 7 : PIXELS;
    int64_t group = form.has_groups ? row->group_inputs : 1;
    int64_t tap_stride = group * row->weight_stride;
    size_t pitch = tile->in_pitch;
    const float *row_taps = row->weights + tile->channel;
    Descent descent = start_descent(row, tile);
    for (int64_t y = row->row_count; y > 0; y--, descend(row, &descent)) {
        Int32s members = tile->firsts;
        const float *taps = NULL;
        for (int64_t member = 0; member < group; member++, members += 1) {
            Floats weights[WIDEST_KERNEL] = {0};
            taps = row_taps + member * row->weight_stride;
            UNROLLED for (int tap = 0; tap < form.kernel; tap++) {
                weights[tap] = load(taps);
                taps = as_base(taps + tap_stride);
            }
            uintptr_t at = descent.at;
            uint32_t columns = tile->columns;
            // Otherwise the compiler makes each test in advance, and spills the answers.
            __asm__ volatile("" : "+r"(columns));
            UNROLLED for (int column = 0; column < (pixels - 1) * form.stride + form.kernel;
                          column++, at += pitch) {
                __asm__("" : "+r"(at));
                if (!is_inside && __builtin_expect(!(columns >> column & 1), 0)) {
                    continue;
                }
                Floats x = load_input(at, tile, loop);
                if (form.has_groups) {
                    x = pick_lanes(x, members);
                }
                UNROLLED for (int p = 0; p < pixels; p++) {
                    int tap = column - p * form.stride;
                    sums[p] = tap >= 0 && tap < form.kernel ? multiply_add(x, weights[tap], sums[p])
                                                            : sums[p];
                }
            }
        }
        row_taps = taps - (group - 1) * row->weight_stride;
    }
}

ALWAYS_INLINE void add_tap(const SlidingRow *row, const Tile *tile, Floats *sums, Loop loop,
                           uintptr_t at, int64_t column, Floats weight, const Int32s *members) {
    size_t pixel_pitch = (size_t)row->stride * tile->in_pitch;
    EACH_PIXEL {
        __asm__("" : "+r"(at), "+r"(column));
        if (loop == LOOP_INSIDE ||
            __builtin_expect((uint64_t)column < (uint64_t)row->in_width, 1)) {
            Floats x = load_input(at, tile, loop);
            sums[p] = multiply_add(members ? pick_lanes(x, *members) : x, weight, sums[p]);
        }
        at += pixel_pitch;
        column += row->stride;
    }
}

ALWAYS_INLINE void sum_any(const SlidingRow *row, const Tile *tile, Floats *sums, bool with_groups,
                           Loop loop) {
    int64_t group = with_groups ? row->group_inputs : 1;
    const float *taps = row->weights + tile->channel;
    Descent descent = start_descent(row, tile);
    for (int64_t y = row->row_count; y > 0; y--, descend(row, &descent)) {
        for (int64_t tap = 0; tap < row->kernel; tap++) {
            uintptr_t at = descent.at + (size_t)(tap * row->dilation) * tile->in_pitch;
            for (int member = 0; member < group; member++, taps += row->weight_stride) {
                Int32s members = tile->firsts + member;
                add_tap(row, tile, sums, loop, at, tile->left + tap * row->dilation, load(taps),
                        with_groups ? &members : NULL);
            }
        }
    }
}

// clang-format off
#define CASE(form, loop, statement) \
    case (form) * LOOP_COUNT + (loop): if (HAS_SHORT_LOOPS || (loop) < LOOP_SEVEN) { statement; } break;
#define FORM_CASE(loop, index, ...) CASE(index, loop, sum_form(row, tile, sums, (Form){__VA_ARGS__}, loop))
#define FORM_CASES(...) \
    FORM_CASE(LOOP_INSIDE, __VA_ARGS__) FORM_CASE(LOOP_EDGE, __VA_ARGS__) \
    FORM_CASE(LOOP_FEW_LANES, __VA_ARGS__) FORM_CASE(LOOP_SEVEN, __VA_ARGS__) \
    FORM_CASE(LOOP_FOUR, __VA_ARGS__)
#define ANY_CASES(loop) \
    CASE(ANY_FORM, loop, sum_any(row, tile, sums, false, loop)) \
    CASE(ANY_FORM_WITH_GROUPS, loop, sum_any(row, tile, sums, true, loop))

ALWAYS_INLINE void sum_tile(const SlidingRow *row, const Tile *tile, Floats *sums) {
    switch (tile->code) {
        EACH_FORM(FORM_CASES)
        ANY_CASES(LOOP_INSIDE) ANY_CASES(LOOP_EDGE) ANY_CASES(LOOP_FEW_LANES)
    default:
        break;
    }
}
// clang-format on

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
        const float *residual = epilogue->residual + tile->out;
        EACH_PIXEL if (p < tile->pixels) {
            sums[p] += load_lanes(residual + p * tile->out_stride, tile->lanes);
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
    int64_t stride = tile->out_stride;
    int64_t first = tile->out;
    if (row->epilogue.output == OUTPUT_BYTES) {
        uint8_t *out = (uint8_t *)row->out + first;
        int32_t zero = row->epilogue.zero_point;
        EACH_PIXEL if (p < tile->pixels) {
            store_quantized(out + p * stride, sums[p], zero, tile->lanes);
        }
        return;
    }
    float *out = (float *)row->out + first;
    if (tile->is_whole) {
        EACH_PIXEL { store(out + p * stride, sums[p]); }
    } else {
        EACH_PIXEL if (p < tile->pixels) { store_lanes(out + p * stride, sums[p], tile->lanes); }
    }
}

// Going down the band, most inputs and all weights come from the first-level cache. Inlined, this
// would run out of registers.
__attribute__((noinline)) static void convolve_tiles(const SlidingRow *rows, int count,
                                                     const Tile *tile) {
    for (const SlidingRow *row = rows; row < rows + count; row++) {
        Floats sums[PIXELS];
        EACH_PIXEL { sums[p] = splat(0); }
        sum_tile(row, tile, sums);
        if (__builtin_expect(row->bias || row->epilogue.output == OUTPUT_SUMS, 0)) {
            add_integer_bias(row, tile, sums);
        }
        if (row->epilogue.output != OUTPUT_SUMS) {
            apply_arithmetic(row, tile, sums);
        }
        if (row->epilogue.activation) {
            activate_tile(row->epilogue.activation, tile, sums);
        }
        store_tile(row, tile, sums);
    }
}

// Places a tile whose outputs are `spacing` apart from `x` on. The row has `remaining` of those.
static void place_tile(const SlidingRow *row, int form, int64_t x, int64_t spacing,
                       int64_t remaining, Tile *tile) {
    int64_t reach = (PIXELS - 1) * row->stride * spacing + (row->kernel - 1) * row->dilation;
    int64_t left = x * row->stride - row->pad;
    tile->left = left;
    tile->pixels = remaining == 2 * 7 ? 7 : min_int(PIXELS, remaining);
    tile->is_whole = tile->pixels == PIXELS && tile->lanes == LANES;
    Loop loop = LOOP_EDGE;
    if (tile->in_lanes < LANES) {
        loop = LOOP_FEW_LANES;
    } else if (HAS_SHORT_LOOPS && form < ANY_FORM && tile->pixels < PIXELS) {
        loop = tile->pixels > 4 ? LOOP_SEVEN : LOOP_FOUR;
    } else if (left >= 0 && left + reach < row->in_width) {
        loop = LOOP_INSIDE;
    }
    tile->code = form * LOOP_COUNT + (int)loop;
    if (loop != LOOP_INSIDE) {
        Terms inside = terms_within(left, spacing, 31, row->in_width);
        tile->columns = ((UINT32_C(1) << inside.count) - 1) << inside.first;
    }
}

// Gives the first of the input channels that the tile loads.
static int64_t find_groups(const SlidingRow *row, Tile *tile) {
    int64_t first = tile->channel / row->group_outputs * row->group_inputs;
    int64_t loaded = min_int(first, row->in_channels - tile->in_lanes);
    // Vectors have no division of integers.
    Floats places = __builtin_convertvector(lane_numbers(), Floats) +
                    ((float)(tile->channel % row->group_outputs) + 0.5F);
    Int32s groups = __builtin_convertvector(places / (float)row->group_outputs, Int32s);
    tile->firsts = groups * (int)row->group_inputs + (int)(first - loaded);
    return loaded;
}

// The last vector of channels overlaps the one before, if there is one.
static void slide_rows(const SlidingRow *rows, int count) {
    int form = form_of(rows);
    int64_t spacing = form >= ANY_FORM ? 1 : rows->dilation;
    Tile tile = {.lanes = lanes_left(rows->channels),
                 .in_pitch = (size_t)(spacing * rows->in_stride) * sizeof(float),
                 .out_stride = spacing * rows->out_stride,
                 .in_lanes = lanes_left(rows->in_channels)};
    for (int64_t phase = 0; phase < spacing; phase++) {
        int64_t remaining = ceil_divide(rows->out_width - phase, spacing);
        for (int64_t x = phase; remaining > 0;
             x += tile.pixels * spacing, remaining -= tile.pixels) {
            place_tile(rows, form, x, spacing, remaining, &tile);
            for (int64_t next = 0; next < rows->channels; next += LANES) {
                tile.channel = min_int(next, rows->channels - tile.lanes);
                tile.in = tile.left * rows->in_stride +
                          (has_groups(rows) ? find_groups(rows, &tile) : tile.channel);
                tile.out = x * rows->out_stride + tile.channel;
                convolve_tiles(rows, count, &tile);
            }
        }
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
