#include "kernels/conv/winograd/transforms.h"

#include "kernels/gemm/epilogue_lanes.h"

enum { PATCH = 6, MOST_TAPS = 5 };

// Patch 6 interpolates at 0, +-A, +-B and infinity. Points on either side of 1 lose less precision
// than the usual +-1 and +-2, and these are exact in binary. Patch 4 uses 0, +-1 and infinity.
static const float A = 0.625F;
static const float B = 1.5F;

ALWAYS_INLINE Floats scale_add(float factor, Floats x, Floats y) {
    return multiply_add(splat(factor), x, y);
}

// Evaluates the filter at each point, and divides by that point's product of distances to the rest.
ALWAYS_INLINE void weights_1d(int patch, int taps, const Floats *g, Floats *out) {
    out[patch - 1] = g[taps - 1];
    if (patch == 4) {
        out[0] = g[0];
        out[1] = (g[0] + g[2] + g[1]) * 0.5F;
        out[2] = (g[0] + g[2] - g[1]) * 0.5F;
        return;
    }
    out[0] = g[0] * (1 / (A * A * B * B));
    UNROLLED for (int i = 1; i <= 4; i++) {
        float point = (i <= 2 ? A : B) * (i % 2 ? 1.0F : -1.0F);
        float other = i <= 2 ? B : A;
        Floats value = g[taps - 1];
        for (int tap = taps - 2; tap >= 0; tap--) {
            value = scale_add(point, value, g[tap]);
        }
        out[i] = value * (1 / (2 * point * point * (point * point - other * other)));
    }
}

ALWAYS_INLINE void input_1d(int patch, const Floats *d, Floats *out) {
    if (patch == 4) {
        out[0] = d[0] - d[2];
        out[1] = d[1] + d[2];
        out[2] = d[2] - d[1];
        out[3] = d[3] - d[1];
        return;
    }
    Floats even_a = scale_add(-B * B, d[2], d[4]);
    Floats odd_a = scale_add(-B * B, d[1], d[3]);
    Floats even_b = scale_add(-A * A, d[2], d[4]);
    Floats odd_b = scale_add(-A * A, d[1], d[3]);
    out[0] = scale_add(-A * A, scale_add(-B * B, d[0], d[2]), even_a);
    out[1] = scale_add(A, odd_a, even_a);
    out[2] = scale_add(-A, odd_a, even_a);
    out[3] = scale_add(B, odd_b, even_b);
    out[4] = scale_add(-B, odd_b, even_b);
    out[5] = scale_add(-A * A, odd_a, scale_add(-B * B, d[3], d[5]));
}

ALWAYS_INLINE void output_1d(int patch, int size, const Floats *m, Floats *out) {
    Floats even_a = m[1] + m[2];
    Floats odd_a = m[1] - m[2];
    if (patch == 4) {
        out[0] = m[0] + even_a;
        out[1] = odd_a + m[3];
        return;
    }
    Floats even_b = m[3] + m[4];
    Floats odd_b = m[3] - m[4];
    out[0] = m[0] + even_a + even_b;
    float a = A;
    float b = B;
    UNROLLED for (int i = 1; i < size; i++, a *= A, b *= B) {
        Floats pair_b = i % 2 ? odd_b : even_b;
        out[i] = scale_add(a, i % 2 ? odd_a : even_a,
                           i == size - 1 ? scale_add(b, pair_b, m[5]) : pair_b * b);
    }
}

// Each 2-D transform is the 1-D one along rows, stored transposed, and then along those.
ALWAYS_INLINE void weights_2d(WinogradMethod method, int phase, const float *filter, int64_t count,
                              float *out, int patch, int taps) {
    int64_t position_stride = count * method.stride * method.stride;
    Floats columns[PATCH][MOST_TAPS];
    Floats line[PATCH];
    UNROLLED for (int y = 0; y < taps; y++) {
        Floats row[MOST_TAPS];
        UNROLLED for (int x = 0; x < taps; x++) {
            int down = y * method.stride + phase / 2;
            int across = x * method.stride + phase % 2;
            bool exists = down < method.kernel && across < method.kernel;
            row[x] = exists ? load(filter + (down * method.kernel + across) * count) : splat(0);
        }
        weights_1d(patch, taps, row, line);
        UNROLLED for (int x = 0; x < patch; x++) { columns[x][y] = line[x]; }
    }
    UNROLLED for (int x = 0; x < patch; x++) {
        weights_1d(patch, taps, columns[x], line);
        UNROLLED for (int y = 0; y < patch; y++) {
            store(out + (x * patch + y) * position_stride, line[y]);
        }
    }
}

ALWAYS_INLINE void input_2d(int patch, WinogradTile tile, const float *image, float *out,
                            int64_t channel, int lanes, bool is_inside) {
    Floats columns[PATCH][PATCH];
    Floats line[PATCH];
    UNROLLED for (int y = 0; y < patch; y++) {
        Floats pixels[PATCH];
        UNROLLED for (int x = 0; x < patch; x++) {
            bool exists = is_inside || patch_holds(&tile, y, x);
            int64_t pixel = (tile.top + y) * tile.width + tile.left + x;
            pixels[x] =
                exists ? load_lanes(image + pixel * tile.pixel_stride + channel, lanes) : splat(0);
        }
        input_1d(patch, pixels, line);
        UNROLLED for (int x = 0; x < patch; x++) { columns[x][y] = line[x]; }
    }
    out += channel;
    UNROLLED for (int x = 0; x < patch; x++) {
        input_1d(patch, columns[x], line);
        UNROLLED for (int y = 0; y < patch; y++) {
            store(out, line[y]);
            out += tile.position_stride;
        }
    }
}

ALWAYS_INLINE void input_tile(int patch, WinogradTile tile, const float *image, float *out) {
    bool is_inside = tile.top >= 0 && tile.left >= 0 && tile.top + patch <= tile.height &&
                     tile.left + patch <= tile.width;
    int64_t channel = 0;
    for (; is_inside && channel + LANES <= tile.channels; channel += LANES) {
        input_2d(patch, tile, image, out, channel, LANES, true);
    }
    for (; channel < tile.channels; channel += LANES) {
        input_2d(patch, tile, image, out, channel, lanes_left(tile.channels - channel), false);
    }
}

// Gives 0 in each lane whose results are all finite, and NaN in the others.
ALWAYS_INLINE Floats output_2d(int patch, int size, WinogradTile tile, const float *sums,
                               const Epilogue *epilogue, float *image, int64_t channel, int lanes,
                               bool is_inside) {
    Floats rows[PATCH][PATCH];
    Floats line[PATCH];
    Floats total = {0};
    sums += channel;
    UNROLLED for (int x = 0; x < patch; x++) {
        Floats column[PATCH];
        UNROLLED for (int y = 0; y < patch; y++) {
            column[y] = load(sums);
            sums += tile.position_stride;
        }
        output_1d(patch, size, column, line);
        UNROLLED for (int y = 0; y < size; y++) { rows[y][x] = line[y]; }
    }
    UNROLLED for (int y = 0; y < size; y++) {
        output_1d(patch, size, rows[y], line);
        UNROLLED for (int x = 0; x < size; x++) {
            if (is_inside || (tile.top + y < tile.height && tile.left + x < tile.width)) {
                int64_t at =
                    ((tile.top + y) * tile.width + tile.left + x) * tile.pixel_stride + channel;
                total += line[x];
                store_lanes(image + at, apply_epilogue(line[x], epilogue, at, channel, lanes),
                            lanes);
            }
        }
    }
    return total - total;
}

ALWAYS_INLINE bool output_tile(int patch, int size, WinogradTile tile, const float *sums,
                               Epilogue epilogue, float *image) {
    bool is_inside = tile.top + size <= tile.height && tile.left + size <= tile.width;
    Floats faults = {0};
    int64_t channel = 0;
    for (; is_inside && channel + LANES <= tile.channels; channel += LANES) {
        faults += output_2d(patch, size, tile, sums, &epilogue, image, channel, LANES, true);
    }
    for (; channel < tile.channels; channel += LANES) {
        faults += output_2d(patch, size, tile, sums, &epilogue, image, channel,
                            lanes_left(tile.channels - channel), false);
    }
    return sum_lanes(faults) == 0;
}

static void transform_weights(WinogradMethod method, const float *taps, int64_t count, float *out) {
    for (int phase = 0; phase < method.stride * method.stride; phase++, out += count) {
        for (int64_t at = 0; at < count; at += LANES) {
            if (method.patch == 4) {
                weights_2d(method, phase, taps + at, count, out + at, 4, 3);
            } else if (method.tile == 4) {
                weights_2d(method, phase, taps + at, count, out + at, 6, 3);
            } else if (method.tile == 3) {
                weights_2d(method, phase, taps + at, count, out + at, 6, 4);
            } else {
                weights_2d(method, phase, taps + at, count, out + at, 6, 5);
            }
        }
    }
}

static void transform_input(const WinogradTile *tile, const void *image, float *out) {
    if (tile->method.patch == 4) {
        input_tile(4, *tile, image, out);
    } else {
        input_tile(6, *tile, image, out);
    }
}

static bool transform_output(const WinogradTile *tile, const float *sums, const Epilogue *epilogue,
                             void *image) {
    if (tile->method.patch == 4) {
        return output_tile(4, 2, *tile, sums, *epilogue, image);
    }
    switch (tile->method.tile) {
    case 2:
        return output_tile(6, 2, *tile, sums, *epilogue, image);
    case 3:
        return output_tile(6, 3, *tile, sums, *epilogue, image);
    default:
        return output_tile(6, 4, *tile, sums, *epilogue, image);
    }
}

const WinogradKernels SIMD_SYMBOL(winograd_kernels) = {transform_weights,
                                                       {transform_input, transform_output}};
