#include "kernels/conv/winograd/transforms.h"

#include "kernels/gemm/epilogue_lanes.h"

// The first is a patch's, and the second a tile's, if two axes are transformed.
enum { LARGEST_SQUARE = 6, LARGEST_SIDE = 4 };
enum { LARGEST_TILE = 5 };

// A patch interpolates at 0, at pairs of opposite points, and at infinity.
ALWAYS_INLINE int pairs_in(int patch) { return patch / 2 - 1; }

// For two pairs, points on either side of 1 lose less precision than the usual 1 and 2. All are
// exact in binary.
ALWAYS_INLINE float point_of(int patch, int pair) {
    if (pairs_in(patch) == 2) {
        return pair ? 1.5F : 0.625F;
    }
    return pair == 0 ? 1 : pair == 1 ? 0.5F : 2;
}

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

// One vector of channels of a tile, before the epilogue.
typedef struct TileSums {
    Floats pixels[LARGEST_SIDE][LARGEST_TILE];
} TileSums;

ALWAYS_INLINE void output_vector(int patch, int size, bool is_square, const float *sums,
                                 int64_t position_stride, TileSums *out) {
    int patch_height = is_square ? patch : 1;
    int height = is_square ? size : 1;
    Floats rows[LARGEST_SIDE][LARGEST_PATCH];
    UNROLLED for (int x = 0; x < patch; x++) {
        Floats column[LARGEST_SQUARE];
        UNROLLED for (int y = 0; y < patch_height; y++) {
            column[y] = load(sums);
            sums = as_base(sums + position_stride);
        }
        Floats line[LARGEST_TILE] = {column[0]};
        if (is_square) {
            output_1d(patch, size, column, line);
        }
        UNROLLED for (int y = 0; y < height; y++) { rows[y][x] = line[y]; }
    }
    UNROLLED for (int y = 0; y < height; y++) { output_1d(patch, size, rows[y], out->pixels[y]); }
}

// Gives the sum back.
ALWAYS_INLINE Floats store_pixel(const WinogradTile *tile, const TileSums *sums, int y, int x,
                                 const Epilogue *epilogue, float *image, int64_t channel,
                                 int lanes) {
    int64_t at = tile_pixel(tile, y, x) * tile->pixel_stride + channel;
    store_lanes(image + at, apply_epilogue(sums->pixels[y][x], epilogue, at, channel, lanes),
                lanes);
    return sums->pixels[y][x];
}

// For a tile that passes an edge of the image, or the last channel. Gives the total of its sums.
__attribute__((noinline)) static Floats store_part(const WinogradTile *given, const TileSums *sums,
                                                   const Epilogue *shared, float *image,
                                                   int64_t channel) {
    const WinogradTile tile = *given;
    const Epilogue epilogue = *shared;
    int lanes = lanes_left(tile.channels - channel);
    Floats total = {0};
    for (int y = 0; tile.rows >> y; y++) {
        for (int x = 0; tile.columns >> x; x++) {
            total += store_pixel(&tile, sums, y, x, &epilogue, image, channel, lanes);
        }
    }
    return total;
}

// A total less itself is 0 if all its terms are finite, and otherwise NaN.
ALWAYS_INLINE bool output_tile(int patch, int size, bool is_square, const WinogradTile *given,
                               const float *sums, const Epilogue *shared, float *image) {
    const WinogradTile tile = *given;
    const Epilogue epilogue = *shared;
    int height = is_square ? size : 1;
    Floats faults = {0};
    int64_t channel = 0;
    for (; tile_is_whole(&tile, height, size) && channel + LANES <= tile.channels;
         channel += LANES) {
        TileSums results;
        output_vector(patch, size, is_square, sums + channel, tile.position_stride, &results);
        Floats total = {0};
        UNROLLED for (int y = 0; y < height; y++) {
            UNROLLED for (int x = 0; x < size; x++) {
                total += store_pixel(&tile, &results, y, x, &epilogue, image, channel, LANES);
            }
        }
        faults += total - total;
    }
    for (; channel < tile.channels; channel += LANES) {
        TileSums results;
        output_vector(patch, size, is_square, sums + channel, tile.position_stride, &results);
        Floats total = store_part(given, &results, shared, image, channel);
        faults += total - total;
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
    bool is_finite;
#define OUTPUT(patch, size, is_square)                                                             \
    is_finite = output_tile(patch, size, is_square, tile, sums, epilogue, image)
    SWITCH_ON_METHOD(tile->method, OUTPUT)
    return is_finite;
}

const WinogradKernels SIMD_SYMBOL(winograd_kernels) = {transform_weights,
                                                       {transform_input, transform_output}};
