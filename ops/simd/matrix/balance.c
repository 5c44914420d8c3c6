// Brings the rows and columns of paired products to a length near 1.
#include "ops/simd/math/functions.h"
#include "ops/simd/matrix/lanes.h"
#include "ops/simd/matrix/paired.h"
#include "vm/value/tensor.h"

// The squared lengths that are balanced. Scaling within these can neither overflow nor, from
// SMALLEST_KEPT on, lose a bit.
static const float SHORTEST = 0x1p-80F;
static const float LONGEST = 0x1p40F;
static const float SMALLEST_KEPT = 0x1p-100F;

// Fewer columns could all have small sums by chance.
enum { FEWEST_COLUMNS = 8 };

// The power of two nearest to a square root.
ALWAYS_INLINE float size_from(float squares) {
    uint32_t exponent = (float_to_bits(squares) >> FRACTION_BITS) + EXPONENT_BIAS + 1;
    return float_from_bits(exponent / 2 << FRACTION_BITS);
}

// Whether a weight is no whole number of 256ths.
ALWAYS_INLINE Int32s is_fine(Floats weights) {
    Floats steps = at_most(magnitude_of(weights) * 256, splat(0x1p22F));
    return (steps + ROUNDER) - ROUNDER != steps;
}

typedef struct Census {
    int64_t nonzero;
    bool any_fine;
} Census;

// Fills in the table for one vector of columns, and adds their weights to the census.
static bool survey_vector(const PanelSurvey *survey, int column, Census *census) {
    int64_t width = round_up(survey->columns, LANES);
    const float *weights = survey->panel + column;
    float *own_products = survey->table + column;
    Floats squares = {0};
    Int32s counts = {0};
    Int32s is_tiny = {0};
    Int32s fine = {0};
    int stretches = 0;
    for (int64_t first = 0; first < survey->depth; first += survey->stretch, stretches++) {
        int64_t end = min_int(first + survey->stretch, survey->depth);
        Floats own = {0};
        for (int64_t k = first; k < end; k += 3) {
            Floats x[3];
            UNROLLED for (int i = 0; i < 3; i++) {
                x[i] = k + i < end ? load(weights + (k + i) * width) : splat(0);
                counts -= x[i] != 0;
                fine |= is_fine(x[i]);
                is_tiny |= (x[i] != 0) & (magnitude_of(x[i]) < SMALLEST_KEPT);
            }
            squares += multiply_add(x[0], x[0], multiply_add(x[1], x[1], x[2] * x[2]));
            own = k + 3 <= end ? multiply_add(x[0], x[1], own) : own;
        }
        store(own_products += survey->table_stride, own);
    }
    squares = at_least(squares / (float)stretches, splat(SHORTEST));
    for (int lane = 0; lane < LANES; lane++) {
        survey->table[column + lane] = counts[lane] ? size_from(squares[lane]) : 0;
        census->nonzero += counts[lane];
    }
    census->any_fine |= lane_bits(fine) != 0;
    return !lane_bits(~(squares <= LONGEST) | (is_tiny & (squares > 1)));
}

// A column of zeros has size 0, so that its results are exact.
ALWAYS_INLINE Floats factors_from(Floats sizes) { return choose(sizes == 0, splat(1), 1 / sizes); }

// Mostly empty weights select and copy, and round ones count, which the ordinary way does exactly.
static void survey_panel(const PanelSurvey *survey) {
    Census census = {0};
    bool suits = survey->columns >= FEWEST_COLUMNS;
    for (int column = 0; column < survey->columns; column += LANES) {
        suits &= survey_vector(survey, column, &census);
    }
    suits &= census.any_fine && 4 * census.nonzero > survey->depth * survey->columns;
    for (int column = 0; column < survey->columns; column += LANES) {
        float *row = survey->table + column;
        store(row, suits ? load(row) : splat(1));
        Floats factors = factors_from(load(row));
        for (int64_t k = 0; k < survey->depth; k += survey->stretch) {
            row += survey->table_stride;
            store(row, suits ? load(row) * factors * factors : splat(NAN));
        }
    }
}

static void balance_panel(float *panel, int64_t depth, int columns, const float *sizes) {
    int64_t width = round_up(columns, LANES);
    for (int column = 0; column < columns; column += LANES) {
        Floats factors = factors_from(load(sizes + column));
        for (float *at = panel + column; at < panel + depth * width; at += width) {
            store(at, load(at) * factors);
        }
    }
}

// Where the row's elements lie together: in the data, or else copied to its place in `out`.
ALWAYS_INLINE const float *gather_row(const PanelProduct *rows, int r, int64_t tap, int64_t start,
                                      int64_t length, float *out) {
    const float *row = rows->a + (rows->row_offsets ? rows->row_offsets[r] : r * rows->row_stride);
    if (start + length <= rows->run) {
        return row + rows->taps[tap] + start;
    }
    for (int64_t done = 0; done < length; tap++, start = 0) {
        const float *from = row + rows->taps[tap] + start;
        int64_t count = min_int(rows->run - start, length - done);
        for (int64_t i = 0; i < count; i += LANES) {
            int lanes = lanes_left(count - i);
            store_lanes(out + done + i, load_lanes(from + i, lanes), lanes);
        }
        done += count;
    }
    return out;
}

ALWAYS_INLINE Floats load_before(const float *row, int64_t at, int64_t end) {
    return at < end ? load_lanes(row + at, lanes_left(end - at)) : splat(0);
}

// Gives the terms of the row's facts: its squares, and its own products. Every element is
// multiplied by the next, since over three vectors the pairs fall in fixed lanes.
ALWAYS_INLINE void survey_row(const float *row, int64_t length, Floats out_terms[2]) {
    Floats squares[3] = {0};
    Floats neighbours[3] = {0};
    int64_t k = 0;
    for (; k + 3 * LANES <= length; k += 3 * LANES) {
        UNROLLED for (int i = 0; i < 3; i++) {
            Floats x = load(row + k + i * LANES);
            const float *after = row + k + i * LANES + 1;
            squares[i] = multiply_add(x, x, squares[i]);
            neighbours[i] =
                multiply_add(x, i < 2 ? load(after) : load_some(after, LANES - 1), neighbours[i]);
        }
    }
    Floats own = {0};
    UNROLLED for (int i = 0; i < 3; i++) {
        int64_t at = k + i * LANES;
        if (at < length) {
            Floats x = load_before(row, at, length);
            squares[i] = multiply_add(x, x, squares[i]);
            neighbours[i] =
                multiply_add(x, load_before(row, at + 1, length / 3 * 3), neighbours[i]);
        }
        own = choose((lane_numbers() + i * LANES) % 3 == 0, neighbours[i], own);
    }
    out_terms[0] = squares[0] + squares[1] + squares[2];
    out_terms[1] = own;
}

static bool is_all_zero(const float *row, int64_t length) {
    Int32s nonzero = {0};
    for (int64_t k = 0; k < length; k += LANES) {
        nonzero |= load_before(row, k, length) != 0;
    }
    return !lane_bits(nonzero);
}

// Of a power of two. That of 0 is finite.
ALWAYS_INLINE float inverse_of(float size) {
    return float_from_bits((2 * EXPONENT_BIAS << FRACTION_BITS) - float_to_bits(size));
}

// A row that is too short or too long is multiplied in the ordinary way. If it is near an end of
// the range of floats, it moves far enough in that its sums with balanced columns stay within it.
ALWAYS_INLINE RowFacts judge_row(const float *row, int64_t length, float squares,
                                 float own_products) {
    if (squares >= SHORTEST && squares <= LONGEST) {
        float size = size_from(squares);
        return (RowFacts){size, own_products * inverse_of(size) * inverse_of(size)};
    }
    if (squares < SHORTEST) {
        return is_all_zero(row, length) ? (RowFacts){0} : (RowFacts){0x1p-40F, NAN};
    }
    return (RowFacts){squares < INFINITY ? 1 : 0x1p10F, NAN};
}

ALWAYS_INLINE void balance_row(float *out, const float *row, int64_t length, RowFacts facts) {
    float factor = inverse_of(facts.size);
    int64_t k = 0;
    for (; k + LANES <= length; k += LANES) {
        store(out + k, load(row + k) * factor);
    }
    if (k < length) {
        store(out + k, load_some(row + k, (int)(length - k)) * factor);
    }
    memcpy(out + length, &facts, sizeof facts);
}

// Each stage takes several rows, so that their chains of latencies overlap.
static void balance_rows(const PanelProduct *given, int64_t first, int64_t length, float *out,
                         int64_t out_stride) {
    enum { GROUP = LANES / 2 };
    const PanelProduct rows = *given; // which the stores cannot alias
    int64_t tap = first / rows.run;
    int64_t start = first % rows.run;
    for (int row = 0; row < rows.row_count; row += GROUP, out += GROUP * out_stride) {
        int count = (int)min_int(GROUP, rows.row_count - row);
        const float *gathered[GROUP] = {0};
        Floats terms[LANES];
        for (int i = 0; i < count; i++) {
            gathered[i] = gather_row(&rows, row + i, tap, start, length, out + i * out_stride);
        }
        for (int i = 0; i < GROUP; i++) {
            survey_row(gathered[i], i < count ? length : 0, terms + 2 * i);
        }
        Floats sums = sum_each(terms);

        for (int i = 0; i < count; i++) {
            balance_row(out + i * out_stride, gathered[i], length,
                        judge_row(gathered[i], length, sums[2 * i], sums[2 * i + 1]));
        }
    }
}

const BalanceKernels SIMD_SYMBOL(balance_kernels) = {survey_panel, balance_panel, balance_rows};
