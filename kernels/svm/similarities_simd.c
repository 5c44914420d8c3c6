#include "kernels/svm/similarities.h"

#include "kernels/math/transcendental.h"
#include "kernels/simd/lanes.h"
#include "vm/core/sizes.h"

// Long sums are made in blocks, which keeps their error small.
enum { TILE_ROWS = 4, TILE_VECTORS = 2, DEPTH_BLOCK = 256 };

ALWAYS_INLINE void distance_tile(const PanelDistances *job, int64_t row, int64_t column, int rows,
                                 int vectors) {
    const float *x = job->rows + row * job->depth;
    for (int64_t first = 0; first == 0 || first < job->depth; first += DEPTH_BLOCK) {
        Floats sums[TILE_ROWS][TILE_VECTORS] = {0};
        for (int64_t k = first, end = min_int(first + DEPTH_BLOCK, job->depth); k < end; k++) {
            UNROLLED for (int i = 0; i < rows * vectors; i++) {
                Floats difference =
                    load(job->panel + k * job->width + column + (int64_t)(i % vectors) * LANES) -
                    x[i / vectors * job->depth + k];
                Floats *sum = &sums[i / vectors][i % vectors];
                *sum = multiply_add(difference, difference, *sum);
            }
        }
        UNROLLED for (int i = 0; i < rows * vectors; i++) {
            float *out = job->out + (row + i / vectors) * job->out_stride + column +
                         (int64_t)(i % vectors) * LANES;
            Floats sum = sums[i / vectors][i % vectors];
            store(out, first ? load(out) + sum : sum);
        }
    }
}

ALWAYS_INLINE void distance_rows(const PanelDistances *job, int64_t row, int rows) {
    int64_t column = 0;
    for (; column + (int64_t)TILE_VECTORS * LANES <= job->width;
         column += (int64_t)TILE_VECTORS * LANES) {
        distance_tile(job, row, column, rows, TILE_VECTORS);
    }
    if (column < job->width) {
        distance_tile(job, row, column, rows, 1);
    }
}

static void squared_distances(const PanelDistances *job) {
    int64_t row = 0;
    for (; row + TILE_ROWS <= job->row_count; row += TILE_ROWS) {
        distance_rows(job, row, TILE_ROWS);
    }
    for (; row < job->row_count; row++) {
        distance_rows(job, row, 1);
    }
}

ALWAYS_INLINE Floats raise_to(Floats base, float degree) {
    Floats power = splat(1);
    if (degree >= 0 && degree <= INT16_MAX && degree == (float)(int)degree) {
        for (int bits = (int)degree; bits; bits >>= 1, base *= base) {
            power = bits & 1 ? power * base : power;
        }
        return power;
    }
    for (int i = 0; i < LANES; i++) {
        power[i] = powf(base[i], degree);
    }
    return power;
}

ALWAYS_INLINE void apply_kind(SvmKernel kernel, SvmKernelKind kind, float *values, int64_t count) {
    for (int64_t i = 0; i < count; i += LANES) {
        int lanes = lanes_left(count - i);
        Floats x = load_lanes(values + i, lanes) * kernel.gamma;
        store_lanes(values + i,
                    kind == KERNEL_RBF       ? vector_exp(-x)
                    : kind == KERNEL_SIGMOID ? vector_tanh(x + kernel.coef0)
                                             : raise_to(x + kernel.coef0, kernel.degree),
                    lanes);
    }
}

static void apply_kernel(const SvmKernel *kernel, float *values, int64_t count) {
    if (kernel->kind == KERNEL_RBF) {
        apply_kind(*kernel, KERNEL_RBF, values, count);
    } else if (kernel->kind == KERNEL_SIGMOID) {
        apply_kind(*kernel, KERNEL_SIGMOID, values, count);
    } else {
        apply_kind(*kernel, KERNEL_POLYNOMIAL, values, count);
    }
}

static void add_products(const float *values, int64_t count, const float *coefficients,
                         int64_t stride, int64_t rows, double *sums) {
    int64_t whole = count & -LANES;
    Floats last = load_some(values + whole, (int)(count - whole));
    for (int64_t row = 0; row < rows; row++, coefficients += stride) {
        Floats sum = last * load_some(coefficients + whole, (int)(count - whole));
        for (int64_t i = 0; i < whole; i += LANES) {
            sum = multiply_add(load(values + i), load(coefficients + i), sum);
        }
        sums[row] += sum_lanes(sum);
    }
}

const SimilarityLoops SIMD_SYMBOL(similarity_loops) = {squared_distances, apply_kernel,
                                                       add_products};
