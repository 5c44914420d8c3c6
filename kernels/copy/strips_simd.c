#include "kernels/copy/strips.h"

#include "kernels/simd/lanes.h"

// A vector is treated as groups of four lanes, since shuffles within a group are the cheap ones.
// PICK applies one choice of lanes to every group: 0 to 3 are x's lanes, and 4 to 7 are y's.
#define LANE(lane, group) ((lane) % 4 + 4 * (group) + (lane) / 4 * LANES)
#define GROUP(group, a, b, c, d) LANE(a, group), LANE(b, group), LANE(c, group), LANE(d, group)
#if defined(__AVX512F__)
#define GROUPS(...)                                                                                \
    GROUP(0, __VA_ARGS__), GROUP(1, __VA_ARGS__), GROUP(2, __VA_ARGS__), GROUP(3, __VA_ARGS__)
#elif defined(__AVX2__)
#define GROUPS(...) GROUP(0, __VA_ARGS__), GROUP(1, __VA_ARGS__)
#else
#define GROUPS(...) GROUP(0, __VA_ARGS__)
#endif
#define PICK(x, y, ...) __builtin_shufflevector(x, y, GROUPS(__VA_ARGS__))

// Four elements from every `step` bytes.
ALWAYS_INLINE Floats load_groups(const char *from, int64_t step) {
#if defined(__AVX512F__)
    __m512 vector = _mm512_castps128_ps512(_mm_loadu_ps((const float *)from));
    vector = _mm512_insertf32x4(vector, _mm_loadu_ps((const float *)(from + step)), 1);
    vector = _mm512_insertf32x4(vector, _mm_loadu_ps((const float *)(from + 2 * step)), 2);
    return _mm512_insertf32x4(vector, _mm_loadu_ps((const float *)(from + 3 * step)), 3);
#elif defined(__AVX2__)
    return _mm256_loadu2_m128((const float *)(from + step), (const float *)from);
#else
    (void)step;
    return load((const float *)from);
#endif
}

// Writes four rows of LANES columns.
ALWAYS_INLINE void transpose_strip(char *to, int64_t to_pitch, const char *from,
                                   int64_t from_pitch) {
    Floats a = load_groups(from, 4 * from_pitch);
    Floats b = load_groups(from + from_pitch, 4 * from_pitch);
    Floats c = load_groups(from + 2 * from_pitch, 4 * from_pitch);
    Floats d = load_groups(from + 3 * from_pitch, 4 * from_pitch);
    Floats ab_low = PICK(a, b, 0, 4, 1, 5);
    Floats ab_high = PICK(a, b, 2, 6, 3, 7);
    Floats cd_low = PICK(c, d, 0, 4, 1, 5);
    Floats cd_high = PICK(c, d, 2, 6, 3, 7);
    store((float *)to, PICK(ab_low, cd_low, 0, 1, 4, 5));
    store((float *)(to + to_pitch), PICK(ab_low, cd_low, 2, 3, 6, 7));
    store((float *)(to + 2 * to_pitch), PICK(ab_high, cd_high, 0, 1, 4, 5));
    store((float *)(to + 3 * to_pitch), PICK(ab_high, cd_high, 2, 3, 6, 7));
}

// The processor does not foresee stores to so many rows, and waits longest for those that straddle
// two cache lines.
ALWAYS_INLINE void fetch_later_lines(const char *to, int64_t to_pitch) {
    enum { BYTES_AHEAD = 128 };
    UNROLLED for (int row = 0; row < 4; row++) {
        __builtin_prefetch(pointer_to((uintptr_t)(to + row * to_pitch) + BYTES_AHEAD), 1);
    }
}

// The last strip in each direction moves back to overlap its neighbour, so there are no tails.
static void transpose(char *to, int64_t to_pitch, const char *from, int64_t from_pitch,
                      int64_t rows, int64_t columns) {
    for (int64_t next_column = 0; next_column < columns; next_column += LANES) {
        int64_t column = next_column + LANES <= columns ? next_column : columns - LANES;
        for (int64_t next_row = 0; next_row < rows; next_row += 4) {
            int64_t row = next_row + 4 <= rows ? next_row : rows - 4;
            char *strip = to + row * to_pitch + column * sizeof(float);
            fetch_later_lines(strip, to_pitch);
            transpose_strip(strip, to_pitch, from + column * from_pitch + row * sizeof(float),
                            from_pitch);
        }
    }
}

ALWAYS_INLINE void interleave_columns(float *to, const char *from, int64_t from_pitch, int64_t rows,
                                      int columns) {
    for (int64_t next_row = 0; next_row < rows; next_row += LANES) {
        int64_t row = next_row + LANES <= rows ? next_row : rows - LANES;
        UNROLLED for (int part = 0; part < columns; part++) {
            Int32s places = lane_numbers() + part * LANES;
            Floats woven = {0};
            UNROLLED for (int column = 0; column < columns; column++) {
                Floats source = load((const float *)(from + column * from_pitch) + row);
                woven =
                    choose(places % columns == column, pick_lanes(source, places / columns), woven);
            }
            store(to + row * columns + part * LANES, woven);
        }
    }
}

static void interleave(char *to, const char *from, int64_t from_pitch, int64_t rows, int columns) {
    columns == 2 ? interleave_columns((float *)to, from, from_pitch, rows, 2)
                 : interleave_columns((float *)to, from, from_pitch, rows, 3);
}

const TransposeKernel SIMD_SYMBOL(transpose_kernel) = {LANES, transpose, interleave};
