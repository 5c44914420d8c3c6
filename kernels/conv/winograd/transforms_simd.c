#include "kernels/conv/winograd/transforms.h"

#include "kernels/gemm/epilogue_lanes.h"

enum { LARGEST_SQUARE = 6, MOST_PAIRS = LARGEST_PATCH / 2 - 1 };

// A patch interpolates at 0, at pairs of opposite points, and at infinity. For two pairs, points on
// either side of 1 lose less precision than the usual 1 and 2. All are exact in binary.
static const float POINTS[MOST_PAIRS][MOST_PAIRS] = {{1}, {0.625F, 1.5F}, {1, 0.5F, 2}};

ALWAYS_INLINE int pairs_in(int patch) { return patch / 2 - 1; }
ALWAYS_INLINE float point_of(int patch, int pair) { return POINTS[pairs_in(patch) - 1][pair]; }

// The factor is a constant.
ALWAYS_INLINE Floats scale_add(float factor, Floats x, Floats y) {
    return factor == 1 ? y + x : factor == -1 ? y - x : multiply_add(splat(factor), x, y);
}

// The reciprocal of a point's product of distances to the other finite points.
ALWAYS_INLINE double point_factor(int patch, double point) {
    double product = point == 0 ? 1 : 2 * point * point;
    UNROLLED for (int pair = 0; pair < pairs_in(patch); pair++) {
        double other = point_of(patch, pair);
        product *= other == point ? 1 : point * point - other * other;
    }
    return 1 / product;
}

// Evaluates the filter at each point, times that factor.
ALWAYS_INLINE void weights_1d(int patch, int taps, const Floats *g, Floats *out) {
    out[0] = g[0] * (float)point_factor(patch, 0);
    UNROLLED for (int pair = 0; pair < pairs_in(patch); pair++) {
        float point = point_of(patch, pair);
        Floats even = g[(taps - 1) / 2 * 2];
        Floats odd = taps > 3 ? scale_add(point * point, g[3], g[1]) : g[1];
        UNROLLED for (int tap = (taps - 3) / 2 * 2; tap >= 0; tap -= 2) {
            even = scale_add(point * point, even, g[tap]);
        }
        float factor = (float)point_factor(patch, point);
        out[1 + 2 * pair] = scale_add(point, odd, even) * factor;
        out[2 + 2 * pair] = scale_add(-point, odd, even) * factor;
    }
    out[patch - 1] = g[taps - 1];
}

// A point's row of the transform is the polynomial whose roots are all the other points.
ALWAYS_INLINE void input_1d(int patch, const Floats *d, Floats *out) {
    UNROLLED for (int pair = 0; pair < pairs_in(patch); pair++) {
        Floats rest[LARGEST_PATCH];
        UNROLLED for (int i = 0; i < patch; i++) { rest[i] = d[i]; }
        UNROLLED for (int other = 1; other < pairs_in(patch); other++) {
            float root = point_of(patch, other <= pair ? other - 1 : other);
            UNROLLED for (int i = 0; i < patch - 2; i++) {
                rest[i] = scale_add(-root * root, rest[i], rest[i + 2]);
            }
        }
        float point = point_of(patch, pair);
        out[1 + 2 * pair] = scale_add(point, rest[1], rest[2]);
        out[2 + 2 * pair] = scale_add(-point, rest[1], rest[2]);
        if (pair == 0) {
            out[0] = scale_add(-point * point, rest[0], rest[2]);
            out[patch - 1] = scale_add(-point * point, rest[1], rest[3]);
        }
    }
}

ALWAYS_INLINE void output_1d(int patch, int size, const Floats *m, Floats *out) {
    out[0] = m[0];
    out[size - 1] = m[patch - 1];
    UNROLLED for (int pair = 0; pair < pairs_in(patch); pair++) {
        Floats even = m[1 + 2 * pair] + m[2 + 2 * pair];
        Floats odd = m[1 + 2 * pair] - m[2 + 2 * pair];
        float power = 1;
        UNROLLED for (int i = 0; i < size; i++, power *= point_of(patch, pair)) {
            Floats term = i % 2 ? odd : even;
            out[i] =
                pair || i == 0 || i == size - 1 ? scale_add(power, term, out[i]) : term * power;
        }
    }
}

// Each 2-D transform is the 1-D one along rows, stored transposed, and then along those.
ALWAYS_INLINE void weights_slice(int patch, int taps, bool is_square, const FilterSlice *slice,
                                 float *out, int64_t position_stride) {
    int rows = is_square ? taps : 1;
    int height = is_square ? patch : 1;
    for (int64_t at = 0, end = slice->steps * slice->width; at < end; at += LANES) {
        Floats columns[LARGEST_PATCH][MOST_TAPS];
        Floats line[LARGEST_PATCH];
        UNROLLED for (int y = 0; y < rows; y++) {
            Floats row[MOST_TAPS];
            UNROLLED for (int x = 0; x < taps; x++) {
                const float *tap = slice->taps[y * taps + x];
                row[x] = __builtin_expect(tap != NULL, 1) ? load(tap + at) : splat(0);
            }
            weights_1d(patch, taps, row, line);
            UNROLLED for (int x = 0; x < patch; x++) { columns[x][y] = line[x]; }
        }
        float *to = out + at;
        UNROLLED for (int x = 0; x < patch; x++) {
            line[0] = columns[x][0];
            if (is_square) {
                weights_1d(patch, taps, columns[x], line);
            }
            UNROLLED for (int y = 0; y < height; y++) {
                store(to, line[y]);
                to = as_base(to + position_stride);
            }
        }
    }
}

// `height` is the patch's, which is 1 or `patch`.
ALWAYS_INLINE void input_vector(int patch, int height, const float *const *pixels, int64_t channel,
                                int lanes, bool is_partial, float *out, int64_t position_stride) {
    Floats columns[LARGEST_PATCH][LARGEST_SQUARE];
    Floats line[LARGEST_PATCH];
    UNROLLED for (int y = 0; y < height; y++) {
        Floats row[LARGEST_PATCH];
        UNROLLED for (int x = 0; x < patch; x++) {
            const float *from = pixels[y * patch + x] + channel;
            row[x] = is_partial ? load_some(from, lanes) : load(from);
        }
        input_1d(patch, row, line);
        UNROLLED for (int x = 0; x < patch; x++) { columns[x][y] = line[x]; }
    }
    out += channel;
    UNROLLED for (int x = 0; x < patch; x++) {
        line[0] = columns[x][0];
        if (height > 1) {
            input_1d(patch, columns[x], line);
        }
        UNROLLED for (int y = 0; y < height; y++) {
            store(out, line[y]);
            out = as_base(out + position_stride);
        }
    }
}

ALWAYS_INLINE void input_tile(int patch, int height, WinogradTile tile, const float *image,
                              float *out) {
    const float *pixels[LARGEST_SQUARE * LARGEST_SQUARE];
    if (tile_is_whole(&tile, height, patch)) {
        UNROLLED for (int y = 0; y < height; y++) {
            const float *pixel = image + tile_pixel(&tile, y, 0) * tile.pixel_stride;
            UNROLLED for (int x = 0; x < patch; x++) {
                pixels[y * patch + x] = as_base(pixel + x * tile.column_step * tile.pixel_stride);
            }
        }
    } else {
        for (int y = 0; y < height; y++) {
            UNROLLED for (int x = 0; x < patch; x++) {
                pixels[y * patch + x] = tile_holds(&tile, y, x)
                                            ? image + tile_pixel(&tile, y, x) * tile.pixel_stride
                                            : tile.padding;
            }
        }
    }
    int64_t channel = 0;
    for (; channel + LANES <= tile.channels; channel += LANES) {
        input_vector(patch, height, pixels, channel, LANES, false, out, tile.position_stride);
    }
    if (channel < tile.channels) {
        input_vector(patch, height, pixels, channel, (int)(tile.channels - channel), true, out,
                     tile.position_stride);
    }
}

// Gives 0 in each lane whose results are all finite, and NaN in the others.
ALWAYS_INLINE Floats output_vector(int patch, int size, bool is_square, WinogradTile tile,
                                   const float *sums, const Epilogue *epilogue, float *image,
                                   int64_t channel, int lanes, bool is_whole) {
    int patch_height = is_square ? patch : 1;
    int height = is_square ? size : 1;
    Floats rows[LARGEST_SQUARE][LARGEST_PATCH];
    Floats line[LARGEST_PATCH];
    Floats total = {0};
    sums += channel;
    UNROLLED for (int x = 0; x < patch; x++) {
        Floats column[LARGEST_SQUARE];
        UNROLLED for (int y = 0; y < patch_height; y++) {
            column[y] = load(sums);
            sums = as_base(sums + tile.position_stride);
        }
        line[0] = column[0];
        if (is_square) {
            output_1d(patch, size, column, line);
        }
        UNROLLED for (int y = 0; y < height; y++) { rows[y][x] = line[y]; }
    }
    UNROLLED for (int y = 0; y < height; y++) {
        output_1d(patch, size, rows[y], line);
        UNROLLED for (int x = 0; x < size; x++) {
            if (is_whole || tile_holds(&tile, y, x)) {
                int64_t at = tile_pixel(&tile, y, x) * tile.pixel_stride + channel;
                total += line[x];
                store_lanes(image + at, apply_epilogue(line[x], epilogue, at, channel, lanes),
                            lanes);
            }
        }
    }
    return total - total;
}

ALWAYS_INLINE bool output_tile(int patch, int size, bool is_square, WinogradTile tile,
                               const float *sums, Epilogue epilogue, float *image) {
    bool is_whole = tile_is_whole(&tile, is_square ? size : 1, size);
    Floats faults = {0};
    int64_t channel = 0;
    for (; is_whole && channel + LANES <= tile.channels; channel += LANES) {
        faults += output_vector(patch, size, is_square, tile, sums, &epilogue, image, channel,
                                LANES, true);
    }
    for (; channel < tile.channels; channel += LANES) {
        faults += output_vector(patch, size, is_square, tile, sums, &epilogue, image, channel,
                                lanes_left(tile.channels - channel), false);
    }
    return !lane_bits(faults != 0);
}

// Calls `X(patch, tile, is_square)` with the method's constants.
#define SWITCH_ON_METHOD(method, X)                                                                \
    if ((method).patch == 4) {                                                                     \
        X(4, 2, true);                                                                             \
    } else if ((method).patch == 8 && (method).tile == 4) {                                        \
        X(8, 4, false);                                                                            \
    } else if ((method).patch == 8) {                                                              \
        X(8, 5, false);                                                                            \
    } else if ((method).line) {                                                                    \
        X(6, 4, false);                                                                            \
    } else if ((method).tile == 4) {                                                               \
        X(6, 4, true);                                                                             \
    } else if ((method).tile == 3) {                                                               \
        X(6, 3, true);                                                                             \
    } else {                                                                                       \
        X(6, 2, true);                                                                             \
    }

static void transform_weights(WinogradMethod method, const FilterSlice *slice, float *out,
                              int64_t position_stride) {
#define WEIGHTS(patch, size, is_square)                                                            \
    weights_slice(patch, (patch) - (size) + 1, is_square, slice, out, position_stride)
    SWITCH_ON_METHOD(method, WEIGHTS)
}

static void transform_input(const WinogradTile *tile, const void *image, float *out) {
    WinogradMethod method = tile->method;
    if (method.patch == 8) {
        input_tile(8, 1, *tile, image, out);
    } else if (method.line) {
        input_tile(6, 1, *tile, image, out);
    } else if (method.patch == 6) {
        input_tile(6, 6, *tile, image, out);
    } else {
        input_tile(4, 4, *tile, image, out);
    }
}

static bool transform_output(const WinogradTile *tile, const float *sums, const Epilogue *epilogue,
                             void *image) {
#define OUTPUT(patch, size, is_square)                                                             \
    return output_tile(patch, size, is_square, *tile, sums, *epilogue, image)
    SWITCH_ON_METHOD(tile->method, OUTPUT)
}

const WinogradKernels SIMD_SYMBOL(winograd_kernels) = {transform_weights,
                                                       {transform_input, transform_output}};
